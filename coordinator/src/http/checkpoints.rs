//! Downloading a checkpoint, as one tar.

use std::io;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use godwit_artifacts::{CheckpointSource, CheckpointTar, StoreError};
use godwit_events::api::{ListCheckpoints, Operation, ReadCheckpoint};
use godwit_events::{JobRef, Origin, Rank};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::problem::{Code, Problem};
use super::routes::GET;

const TAR: &str = "application/x-tar";

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    job: JobRef,
    /// Its id, such as `2.1`, its entry's name, or `latest`.
    checkpoint: String,
}

pub(super) fn add_to(api: &mut Api) {
    let path = "/v1/jobs/{job}/checkpoints/{checkpoint}";
    api.custom(GET, path, ReadCheckpoint::NAME, "Download a checkpoint", download)
        .gives(TAR, json!({"type": "string", "format": "binary"}));
}

async fn download(call: Call, Wanted { job, checkpoint: name }: Wanted, _: Body) -> Outcome {
    let kept = call.ask(&ListCheckpoints { job }).await?;
    let found = kept.find(Some(name.as_str()).filter(|name| *name != "latest"));
    let checkpoint = found.map_err(|why| Problem::new(Code::NotFound, why).at("checkpoint"))?;
    let origin = checkpoint.origin.unwrap_or(Origin { job: kept.job, id: checkpoint.id });
    let source = Relayed { call, origin, epoch: checkpoint.epoch };
    let tar = CheckpointTar::open(source, checkpoint).await?;
    // The status has been sent by then, so an error can only break the connection off.
    let pieces = stream::try_unfold(tar, |mut tar| async move {
        let piece = tar.next().await.map_err(|Problem { message, .. }| {
            tracing::warn!("a checkpoint's download broke off: {message}");
            io::Error::other(message)
        })?;
        io::Result::Ok(piece.map(|piece| (piece, tar)))
    });
    let save_as = format!("attachment; filename=\"job-{}-{}.tar\"", kept.job, checkpoint.id);
    let headers = [(header::CONTENT_TYPE, TAR), (header::CONTENT_DISPOSITION, &save_as)];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

/// A checkpoint's objects, by way of the leader.
struct Relayed {
    call: Call,
    origin: Origin,
    epoch: u32,
}

impl CheckpointSource for Relayed {
    type Error = Problem;

    async fn read(
        &self,
        rank: Rank,
        piece: Option<u64>,
        _: String,
        into: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        self.call.check_token_again().await?;
        let Origin { job, id } = self.origin;
        let whole = ReadCheckpoint { job, epoch: self.epoch, id, rank, piece, offset: 0 };
        whole.read_into(into, |request| async move { self.call.ask(&request).await }).await
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let is_refusal = matches!(error, StoreError::Refused(_));
        Self::new(if is_refusal { Code::Conflict } else { Code::Internal }, error.to_string())
    }
}
