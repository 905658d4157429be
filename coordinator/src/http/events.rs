//! CloudEvents out, as pages or as server-sent events.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use axum::response::sse::Event;
use godwit_events::api::{FeedPage, Operation, ReadFeed};
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;
use serde_json::json;

use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::problem::Problem;
use super::routes::GET;
use super::streams::{self, EVENT_STREAM, Follower, LAST_EVENT_ID, LAST_EVENT_ID_MEANS};

pub(super) fn add_to(api: &mut Api) {
    let page = api.schema::<FeedPage>();
    let messages = json!({"description": "Each message is a CloudEvent, under its own id."});
    for (path, name, summary) in [
        ("/v1/events", ReadFeed::NAME, "Read or follow the feed of events"),
        ("/v1/jobs/{job}/events", "job-feed", "Read or follow one job's events"),
    ] {
        api.custom(GET, path, name, summary, read)
            .header(LAST_EVENT_ID, LAST_EVENT_ID_MEANS)
            .json(page.clone())
            .gives(EVENT_STREAM, messages.clone());
    }
}

async fn read(call: Call, mut request: ReadFeed, _: Body) -> Outcome {
    let resumed = streams::resumed_at(&call, None)?;
    if let Some((field, id)) = resumed {
        request.after = Some(id.parse().map_err(|why: String| Problem::invalid(field, why))?);
    }
    let is_stream = call.accepts(EVENT_STREAM);
    let wait = if is_stream { Span::ZERO } else { request.wait.min(MAX_POLL) };
    let first = call.ask(&ReadFeed { wait, ..request.clone() }).await;
    let first = first.map_err(|problem| match (problem.field.as_deref(), resumed) {
        (Some("after"), Some((field, _))) => problem.at(field),
        _ => problem,
    })?;
    if !is_stream {
        return Ok(Json(first).into_response());
    }
    let mut told = None;
    let messages = move |FeedPage { events, next, .. }| {
        let message = |event: &_| streams::with_json(Event::default(), event);
        let mut all: Vec<_> = events.iter().map(|it| message(it).id(it.id.to_string())).collect();
        // An id alone moves the client's cursor. Without one, a client that began at `now` and has
        // had no event would begin there again, and miss what happened while it was away.
        if told.replace(next) != Some(next) && events.last().is_none_or(|last| last.id != next) {
            all.push(Event::default().id(next.to_string()));
        }
        all
    };
    let rest = ReadFeed { after: Some(first.next), wait: MAX_POLL, ..request };
    Ok(streams::server_sent(streams::pages(call, first, rest), messages))
}

impl Follower for ReadFeed {
    type Page = FeedPage;

    async fn next(&mut self, call: &Call) -> Result<Option<FeedPage>, Problem> {
        let page = call.ask(&*self).await?;
        self.after = Some(page.next);
        Ok(Some(page))
    }
}
