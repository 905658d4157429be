//! Answers that go on: page after page from the leader, until there are no more or the client goes.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;

use super::call::Call;
use super::problem::{Code, Failure, Problem};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
pub(super) const LAST_EVENT_ID: &str = "Last-Event-ID";
pub(super) const LAST_EVENT_ID_MEANS: &str =
    "The id of the last message of a stream, which then goes on from there. It overrides `after`.";

/// The cursor to go on from, and what gave it. A client that reconnects sends its first URL again.
pub(super) fn resumed_at<'a>(
    call: &'a Call,
    after: Option<&'a str>,
) -> Result<Option<(&'static str, &'a str)>, Problem> {
    let last = call.header(LAST_EVENT_ID)?.filter(|id| !id.is_empty());
    Ok(last.map(|id| (LAST_EVENT_ID, id)).or(after.map(|after| ("after", after))))
}

/// A place in something that is read in pages.
pub(super) trait Follower: Send + 'static {
    type Page: Send + 'static;

    /// Waits briefly for the next page, and moves past it. `None` after the last.
    fn next(
        &mut self,
        call: &Call,
    ) -> impl Future<Output = Result<Option<Self::Page>, Problem>> + Send;
}

/// An error is the last item. The want of a leader is none: the stream waits for the next.
///
/// The caller reads the first page itself, so that a bad request gets a status of its own.
pub(super) fn pages<F: Follower>(
    call: Call,
    first: F::Page,
    follower: F,
) -> impl Stream<Item = Result<F::Page, Problem>> + Send {
    let rest = stream::try_unfold((call, follower), |(call, mut follower)| async move {
        loop {
            let page = match call.check_token_again().await {
                Ok(()) => follower.next(&call).await,
                Err(refusal) => Err(refusal),
            };
            match page {
                Err(problem) if problem.code == Code::Unavailable => {}
                page => return Ok(page?.map(|page| (page, (call, follower)))),
            }
        }
    });
    stream::iter([Ok(first)]).chain(rest)
}

pub(super) fn server_sent<P: 'static>(
    pages: impl Stream<Item = Result<P, Problem>> + Send + 'static,
    mut messages: impl FnMut(P) -> Vec<Event> + Send + 'static,
) -> Response {
    let messages = pages.flat_map(move |page| {
        stream::iter(match page {
            Ok(page) => messages(page),
            // A browser keeps the name `error` for a broken connection.
            Err(error) => vec![with_json(Event::default().event("failure"), &Failure { error })],
        })
    });
    let pulse = KeepAlive::new().interval(Duration::from_secs(5));
    let stream = Sse::new(messages.map(Ok::<_, Infallible>)).keep_alive(pulse);
    // Otherwise nginx holds messages back until it has a buffer full.
    ([("x-accel-buffering", "no")], stream).into_response()
}

/// JSON has no bare line breaks, so no text of a user's can start a field of its own.
pub(super) fn with_json(message: Event, data: &impl Serialize) -> Event {
    message.data(serde_json::to_string(data).expect("answers have a JSON form"))
}
