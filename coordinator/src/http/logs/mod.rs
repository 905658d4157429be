//! A job's output, as pages of JSON, as server-sent events, or as plain text.

mod cursor;
mod reader;

use std::io;

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use axum::response::sse::Event;
use futures_util::StreamExt;
use godwit_events::api::{Operation, ReadLog};
use godwit_events::units::Span;
use godwit_events::{JobRef, Rank, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::reader::Reader;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::routes::GET;
use super::streams::{self, EVENT_STREAM, LAST_EVENT_ID, LAST_EVENT_ID_MEANS};

#[derive(Deserialize, JsonSchema)]
struct Reading {
    job: JobRef,
    /// Only this attempt. Otherwise each in turn.
    attempt: Option<u32>,
    /// Only this rank.
    rank: Option<Rank>,
    /// The `next` of the page before.
    after: Option<String>,
    /// For a page: how long to wait, up to 2s, if it would be empty.
    #[serde(default)]
    wait: Span,
    /// For plain text: go on until the job has finished.
    #[serde(default)]
    follow: bool,
}

#[derive(Serialize, JsonSchema)]
struct OutputPage {
    /// In order within each rank.
    output: Vec<Output>,
    /// The `after` of the next page.
    next: String,
    /// There is nothing more for now.
    caught_up: bool,
    /// There will never be more.
    ended: bool,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    attempt: u32,
    rank: Rank,
    stream: OutputStream,
    /// By the node's clock.
    time: Timestamp,
    /// Whole characters, but not always whole lines. Bytes that are not UTF-8 become U+FFFD.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputStream {
    Stdout,
    Stderr,
    /// Godwit's own remark.
    Note,
    /// The rank's output ends here because its node went away, and some may be lost.
    Gap,
}

pub(super) fn add_to(api: &mut Api) {
    let page = api.schema::<OutputPage>();
    let messages = "Each message is a page, with `next` as its id. The last has `ended`.";
    api.custom(GET, "/v1/jobs/{job}/logs", ReadLog::NAME, "Read or follow a job's output", read)
        .header(LAST_EVENT_ID, LAST_EVENT_ID_MEANS)
        .json(page)
        .gives(EVENT_STREAM, json!({"description": messages}))
        .gives("text/plain", json!({"type": "string"}));
}

async fn read(call: Call, reading: Reading, _: Body) -> Outcome {
    let is_stream = call.accepts(EVENT_STREAM);
    let is_page = !is_stream && (call.accepts("application/json") || !call.accepts("text/plain"));
    let mut reader = Reader::open(&call, &reading, is_stream || reading.follow).await?;
    let first = reader.page(&call, if is_page { reading.wait } else { Span::ZERO }).await?;
    if is_page {
        return Ok(Json(first).into_response());
    }
    let pages = streams::pages(call, first, reader);
    if is_stream {
        return Ok(streams::server_sent(pages, messages));
    }
    // Text has no way to tell of an error but to break off.
    let text = pages.map(|page| page.map(text).map_err(|it| io::Error::other(it.message)));
    let kind = [(header::CONTENT_TYPE, "text/plain; charset=utf-8")];
    Ok((kind, Body::from_stream(text)).into_response())
}

fn messages(page: OutputPage) -> Vec<Event> {
    let is_news = page.ended || !page.output.is_empty();
    Vec::from_iter(is_news.then(|| streams::with_json(Event::default().id(&page.next), &page)))
}

fn text(page: OutputPage) -> String {
    let piece = |Output { stream, text, .. }| match stream {
        OutputStream::Stdout | OutputStream::Stderr => text,
        OutputStream::Note | OutputStream::Gap => format!("godwit: {}\n", text.trim()),
    };
    page.output.into_iter().map(piece).collect()
}
