//! Reading a request's body, within a limit of size and of time.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use godwit_events::spec::SpecError;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::problem::{Code, Problem};
use crate::reads::internal;

/// A body has this long, and a second more for each [`SLOWEST_RATE`] bytes that have come.
const GRACE: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 16 * 1024;

pub(super) struct Pieces {
    stream: BodyDataStream,
    limit: u64,
    read: u64,
    /// Spent waiting for the client. The time that we take over a piece is not its fault.
    waited: Duration,
}

impl Pieces {
    /// Refuses a body that says it is too large before any of it is read.
    pub(super) fn of(body: Body, limit: u64) -> Result<Self, Problem> {
        if body.size_hint().lower() > limit {
            return Err(too_large(limit));
        }
        Ok(Self { stream: body.into_data_stream(), limit, read: 0, waited: Duration::ZERO })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let allowed = GRACE + Duration::from_secs(self.read / SLOWEST_RATE);
        let asked = Instant::now();
        let deadline = asked + allowed.saturating_sub(self.waited).min(GRACE);
        let piece = timeout_at(deadline, self.stream.next()).await;
        let piece = piece.map_err(|_| Problem::new(Code::Timeout, "the body came too slowly"))?;
        let piece = piece.transpose();
        let piece = piece.map_err(|_| Problem::new(Code::Invalid, "the body was cut short"))?;
        self.waited += asked.elapsed();
        self.read += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        if self.read > self.limit { Err(too_large(self.limit)) } else { Ok(piece) }
    }
}

pub(super) async fn whole(body: Body, limit: usize) -> Result<Vec<u8>, Problem> {
    let (mut pieces, mut bytes) = (Pieces::of(body, limit as u64)?, Vec::new());
    while let Some(piece) = pieces.next().await? {
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// Reads a file of YAML or JSON, off the threads that carry Raft's heartbeats.
pub(super) async fn parsed<T: Send + 'static>(
    body: Body,
    limit: usize,
    parse: fn(&[u8]) -> Result<T, SpecError>,
) -> Result<T, Problem> {
    let file = whole(body, limit).await?;
    let is_one_line = !matches!(file.trim_ascii(), [] | [b'{', ..]) && !file.contains(&b'\n');
    let parsed = spawn_blocking(move || parse(&file)).await.map_err(internal)?;
    parsed.map_err(Problem::from).map_err(|mut problem| {
        if is_one_line {
            problem.message +=
                " (it has no line break; curl's -d drops them, and --data-binary does not)";
        }
        problem
    })
}

fn too_large(limit: u64) -> Problem {
    Problem::new(Code::TooLarge, format!("the body is over this route's limit of {limit} bytes"))
}
