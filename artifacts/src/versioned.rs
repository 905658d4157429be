//! JSON documents that say which format they are in.

use std::fmt::Display;

use godwit_events::codec;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::StoreError;
use crate::error::Result;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    version: u32,
    body: T,
}

pub(crate) fn to_json(body: &impl Serialize) -> Vec<u8> {
    codec::to_json(&Document { version: VERSION, body })
}

/// A newer format is refused rather than called damaged, because damaged data gets discarded.
pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8], what: impl Display) -> Result<T> {
    let damaged = |error| StoreError::Damaged(format!("{what} is damaged: {error}"));
    let Document::<serde::de::IgnoredAny> { version, .. } =
        codec::from_json(bytes).map_err(damaged)?;
    if version != VERSION {
        return Err(StoreError::Refused(format!(
            "{what} has format version {version}, and this release reads {VERSION}; upgrade Godwit"
        )));
    }
    codec::from_json(bytes).map(|document: Document<T>| document.body).map_err(damaged)
}
