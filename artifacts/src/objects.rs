//! The few object operations that the rest of the crate needs, under one cluster's prefix.
//!
//! An absent object is `None` here. Every other failure of the store is worth another try.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use godwit_events::ClusterId;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ListResult, ObjectStore, ObjectStoreExt};

use crate::StoreError;
use crate::error::Result;

pub(crate) const MARKER: &str = "marker";

#[derive(Clone, Debug)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    folder: PathBuf,
    cluster: ClusterId,
}

impl Objects {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, folder: &Path, cluster: ClusterId) -> Self {
        Self { store, folder: folder.into(), cluster }
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.folder.join(self.cluster.to_string())
    }

    fn key(&self, name: &str) -> Key {
        format!("{}/{name}", self.cluster).into()
    }

    /// Readers see the old object or the new one, never a mixture.
    pub(crate) async fn put(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let written = self.store.put(&self.key(name), bytes.into().into()).await;
        written.map(drop).map_err(StoreError::unavailable)
    }

    /// For an object that may not fit in memory. It appears when the writer is shut down.
    pub(crate) fn writer(&self, name: &str, chunk_bytes: usize) -> BufWriter {
        BufWriter::with_capacity(Arc::clone(&self.store), self.key(name), chunk_bytes)
            .with_max_concurrency(2)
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

    async fn children(&self, prefix: &str) -> Result<ListResult> {
        let prefix = self.key(prefix);
        self.store.list_with_delimiter(Some(&prefix)).await.map_err(StoreError::unavailable)
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        optional(self.store.delete(&self.key(name)).await).map(drop)
    }

    pub(crate) async fn delete_under(&self, prefix: &str) -> Result<()> {
        let prefix = self.key(prefix);
        let keys = self.store.list(Some(&prefix)).map_ok(|object| object.location).boxed();
        let mut deletions = self.store.delete_stream(keys);
        while let Some(deletion) = deletions.next().await {
            optional(deletion)?;
        }
        // A folder also holds what no listing shows: the half-written files of a killed node.
        match tokio::fs::remove_dir_all(self.folder.join(prefix.as_ref())).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(StoreError::unavailable(error))
            }
            _ => Ok(()),
        }
    }

    /// The error for an object that should exist. A store that has lost its marker too is
    /// probably not mounted, and a good checkpoint must not be written off for that.
    pub(crate) async fn missing(&self, what: String) -> StoreError {
        match self.size(MARKER).await {
            Ok(Some(_)) => StoreError::Damaged(format!("{what} is missing from the store")),
            Ok(None) => StoreError::Unavailable(format!(
                "{:?} holds neither {what} nor this cluster's marker; is it mounted?",
                self.folder
            )),
            Err(error) => error,
        }
    }
}

fn optional<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(StoreError::unavailable(error)),
    }
}
