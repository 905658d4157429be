//! Uploading a workdir. The client sends one tar, which is cut into the blobs that the store keeps.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use godwit_artifacts::{digest, workdir_index};
use godwit_events::Digest;
use godwit_events::api::{MissingBlobs, PutBlob};
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_WORKDIR_BYTES};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::body::Pieces;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::problem::{Code, Problem};
use super::routes::POST;

const BLOCK_BYTES: usize = 512;

#[derive(Deserialize, JsonSchema)]
struct Uploading {
    /// The job's `placement.regions`. No other region's store is used.
    #[serde(default)]
    regions: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Uploaded {
    /// For the `workdir` parameter of any number of submissions.
    workdir: Digest,
}

pub(super) fn add_to(api: &mut Api) {
    let uploaded = api.schema::<Uploaded>();
    api.custom(POST, "/v1/workdirs", "workdir-upload", "Upload a tar for jobs to start in", upload)
        .takes("application/octet-stream", json!({"type": "string", "format": "binary"}))
        .json(uploaded);
}

async fn upload(call: Call, Uploading { regions }: Uploading, tar: Body) -> Outcome {
    call.may::<PutBlob>()?;
    let mut pieces = Pieces::of(tar, MAX_WORKDIR_BYTES)?;
    let (mut blobs, mut unsent, mut is_whole) = (Vec::new(), Vec::new(), false);
    while !is_whole {
        match pieces.next().await? {
            Some(piece) => unsent.extend_from_slice(&piece),
            None => is_whole = true,
        }
        if blobs.is_empty() && (is_whole || unsent.len() >= BLOCK_BYTES) {
            check_start(&unsent)?;
        }
        while unsent.len() >= MAX_BLOB_BYTES || (is_whole && !unsent.is_empty()) {
            let blob = unsent.drain(..unsent.len().min(MAX_BLOB_BYTES)).collect();
            blobs.push(store(&call, blob, &regions).await?);
        }
    }
    Ok(Json(Uploaded { workdir: store(&call, workdir_index(blobs), &regions).await? })
        .into_response())
}

/// Catches the usual slip now. The node that unpacks the tar checks all of it.
fn check_start(tar: &[u8]) -> Result<(), Problem> {
    let is_header = |block: &[u8; BLOCK_BYTES]| block[257..].starts_with(b"ustar");
    match tar.first_chunk() {
        Some(block) if is_header(block) || *block == [0; BLOCK_BYTES] => Ok(()),
        _ => Err(Problem::new(Code::Invalid, "the body must be a tar, and not a compressed one")),
    }
}

async fn store(call: &Call, data: Vec<u8>, regions: &[String]) -> Result<Digest, Problem> {
    call.check_token_again().await?;
    let (name, regions) = (digest(&data), regions.to_vec());
    match call
        .ask(&MissingBlobs { digests: vec![name], regions: regions.clone() })
        .await?
        .is_empty()
    {
        true => Ok(name),
        false => call.ask(&PutBlob { data, regions }).await,
    }
}
