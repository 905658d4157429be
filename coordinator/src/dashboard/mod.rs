//! The dashboard: static files that hold no data, and so need no token. In the browser they call
//! the same HTTP API as any other client, which is what keeps tenants apart.

mod files;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Nothing from elsewhere, nothing inline, no framing, and no way to turn a string into markup.
/// The `data:` images are the tenants' shapes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/", get(async || serve("index.html")))
        .route("/static/{*path}", get(async |Path(path): Path<String>| serve(&path)))
}

fn serve(path: &str) -> Response {
    let Some((media_type, text)) = files::find(path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // After an upgrade, old modules must not be mixed with new ones.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
