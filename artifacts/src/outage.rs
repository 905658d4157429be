//! A switch that makes every call to a store fail, for a daemon that allows chaos.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// Clones share the switch.
#[derive(Clone, Debug, Default)]
pub struct Outage {
    is_on: Arc<AtomicBool>,
    failed: Arc<AtomicU64>,
}

impl Outage {
    pub fn begin(&self) {
        self.is_on.store(true, Ordering::Relaxed);
    }

    /// Returns how many calls it failed.
    pub fn end(&self) -> u64 {
        self.is_on.store(false, Ordering::Relaxed);
        self.failed.swap(0, Ordering::Relaxed)
    }

    pub(crate) fn over(&self, store: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Switched { store, outage: self.clone() })
    }
}

#[derive(Debug)]
struct Switched {
    store: Arc<dyn ObjectStore>,
    outage: Outage,
}

impl Switched {
    fn reach(&self) -> Result<&dyn ObjectStore> {
        if !self.outage.is_on.load(Ordering::Relaxed) {
            return Ok(&*self.store);
        }
        self.outage.failed.fetch_add(1, Ordering::Relaxed);
        Err(Error::Generic { store: "chaos", source: "an admin ordered an outage".into() })
    }
}

impl fmt::Display for Switched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Switched {
    async fn put_opts(&self, key: &Key, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.reach()?.put_opts(key, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Key,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.reach()?.put_multipart_opts(key, how).await
    }

    async fn get_opts(&self, key: &Key, how: GetOptions) -> Result<GetResult> {
        self.reach()?.get_opts(key, how).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Key>>,
    ) -> BoxStream<'static, Result<Key>> {
        self.reach().map_or_else(failed, |store| store.delete_stream(keys))
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reach().map_or_else(failed, |store| store.list(prefix))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Key>) -> Result<ListResult> {
        self.reach()?.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Key, to: &Key, how: CopyOptions) -> Result<()> {
        self.reach()?.copy_opts(from, to, how).await
    }
}

fn failed<T: Send + 'static>(error: Error) -> BoxStream<'static, Result<T>> {
    stream::iter([Err(error)]).boxed()
}
