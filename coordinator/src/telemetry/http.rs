//! Counts the HTTP API's answers. The leader never hears of one that a token or a limit refused.

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use godwit_telemetry::Metrics;

pub(crate) fn count_responses(routes: Router, metrics: &Metrics) -> Router {
    let responses = metrics.counter("godwit_http_responses_total", "Answers of the HTTP API.");
    for status in ["200", "401", "429", "500", "503"] {
        responses.add(0, &[("status", status)]);
    }
    routes.layer(map_response(move |response: Response| {
        responses.add(1, &[("status", response.status().as_str())]);
        std::future::ready(response)
    }))
}
