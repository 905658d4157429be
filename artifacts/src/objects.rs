//! The few object operations that the rest of the crate needs, under one cluster's prefix.
//!
//! An absent object is `None` here. Every other failure of the store is worth another try.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{GetResultPayload, ListResult, ObjectStore, ObjectStoreExt};

use crate::error::Result;
use crate::tasks::blocking;
use crate::{Location, StoreError};

pub(crate) const MARKER: &str = "marker";

#[derive(Clone, Debug)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    location: Arc<Location>,
    /// What every key starts with.
    root: String,
}

impl Objects {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, location: Arc<Location>, root: &str) -> Self {
        let root = match &*location {
            Location::Folder(_) => root.into(),
            Location::Bucket { prefix, .. } => format!("{prefix}{root}"),
        };
        Self { store, location, root }
    }

    pub(crate) fn folder(&self) -> Option<PathBuf> {
        match &*self.location {
            Location::Folder(folder) => Some(folder.join(&self.root)),
            Location::Bucket { .. } => None,
        }
    }

    fn key(&self, name: &str) -> Key {
        format!("{}/{name}", self.root).into()
    }

    /// Readers see the old object or the new one, never a mixture.
    pub(crate) async fn put(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let written = self.store.put(&self.key(name), bytes.into().into()).await;
        written.map(drop).map_err(failing)
    }

    /// Appends an object to memory that the caller has set aside.
    pub(crate) async fn read_into(&self, name: &str, into: &mut Vec<u8>) -> Result<Option<()>> {
        let Some(found) = optional(self.store.get(&self.key(name)).await)? else { return Ok(None) };
        match found.payload {
            GetResultPayload::File(mut file, _) => {
                let mut bytes = std::mem::take(into);
                let read = move || file.read_to_end(&mut bytes).map(|_| bytes);
                *into = blocking(move || read().map_err(StoreError::unavailable)).await?;
            }
            GetResultPayload::Stream(mut chunks) => {
                while let Some(chunk) = chunks.try_next().await.map_err(failing)? {
                    into.extend_from_slice(&chunk);
                }
            }
        }
        Ok(Some(()))
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        optional(async { self.store.get(&self.key(name)).await?.bytes().await }.await)
    }

    pub(crate) async fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        optional(self.store.get_range(&self.key(name), range).await)
    }

    pub(crate) async fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(optional(self.store.head(&self.key(name)).await)?.map(|object| object.size))
    }

    /// The names and sizes of the objects directly under a prefix.
    pub(crate) async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let objects = self.children(prefix).await?.objects;
        let named = objects.iter().filter_map(|o| Some((o.location.filename()?.into(), o.size)));
        Ok(named.collect())
    }

    /// The names of the prefixes directly under a prefix.
    pub(crate) async fn list_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        let prefixes = self.children(prefix).await?.common_prefixes;
        Ok(prefixes.iter().filter_map(Key::filename).map(String::from).collect())
    }

    /// The name of every object under a prefix, however deep.
    pub(crate) async fn walk(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let key = self.key(prefix);
        let found = self.store.list(Some(&key)).map_ok(|object| {
            format!("{prefix}{}", &object.location.as_ref()[key.as_ref().len()..])
        });
        found.try_collect().await.map_err(failing)
    }

    async fn children(&self, prefix: &str) -> Result<ListResult> {
        let prefix = self.key(prefix);
        self.store.list_with_delimiter(Some(&prefix)).await.map_err(failing)
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        optional(self.store.delete(&self.key(name)).await).map(drop)
    }

    pub(crate) async fn delete_under(&self, prefix: &str) -> Result<()> {
        // A folder also holds what no listing shows: the half-written files of a killed node.
        if let Some(folder) = self.folder() {
            return match tokio::fs::remove_dir_all(folder.join(prefix)).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(StoreError::unavailable),
            };
        }
        let keys = self.store.list(Some(&self.key(prefix))).map_ok(|object| object.location);
        let mut deletions = self.store.delete_stream(keys.boxed());
        while let Some(deletion) = deletions.next().await {
            optional(deletion)?;
        }
        Ok(())
    }

    /// The error for an object that should exist. A store that has lost its marker too is
    /// probably not mounted, and a good checkpoint must not be written off for that.
    pub(crate) async fn missing(&self, what: String) -> StoreError {
        match self.size(MARKER).await {
            Ok(Some(_)) => StoreError::Damaged(format!("{what} is missing from the store")),
            Ok(None) => StoreError::Unavailable(format!(
                "{} holds neither {what} nor this cluster's marker; {}",
                self.location,
                self.folder().map_or("is the endpoint right?", |_| "is it mounted?")
            )),
            Err(error) => error,
        }
    }
}

fn optional<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(failing(error)),
    }
}

/// Users read these, and the details of a server's refusal may repeat a key or a token.
fn failing(error: object_store::Error) -> StoreError {
    let mut text = error.to_string();
    // Only the innermost error tells a closed port from a bad certificate.
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    if let Some(cause) = causes.last().map(ToString::to_string).filter(|c| !text.contains(c)) {
        text = format!("{text}: {cause}");
    }
    let Some((before, body)) = text.split_once("<?xml").or(text.split_once("<Error")) else {
        return StoreError::Unavailable(text);
    };
    let field = |tag| Some(body.split_once(tag)?.1.split(['<', '\n']).next()?.to_owned());
    let fields: Vec<_> = ["<Code>", "<Message>"].into_iter().filter_map(field).collect();
    StoreError::Unavailable(format!("{before}{}", fields.join(": ")))
}
