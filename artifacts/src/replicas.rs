//! The object operations, over the stores of several regions as if they were one.
//!
//! A write goes to every store that works, and with three or more it needs two. So whatever was
//! written is still there after the loss of any one, and a read may leave one out. With one store,
//! each operation is just that store's.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use crate::StoreError;
use crate::error::Result;
use crate::health::Health;
use crate::objects::Objects;

const COPIES: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Replica {
    /// None for a cluster's only store.
    pub(crate) region: Option<String>,
    pub(crate) objects: Objects,
    pub(crate) health: Health,
}

impl Replica {
    pub(crate) async fn call<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(region) = &self.region else { return call.await };
        self.health.guard(&self.objects, call).await.map_err(|error| match error {
            StoreError::Unavailable(why) => StoreError::Unavailable(format!("in {region}, {why}")),
            other => other,
        })
    }

    pub(crate) async fn is_up(&self) -> bool {
        self.call(async { Ok(()) }).await.is_ok()
    }
}

/// The nearest comes first.
#[derive(Clone, Debug)]
pub(crate) struct Replicas(pub(crate) Arc<[Replica]>);

impl Replicas {
    /// A cluster's only store has no region, and is never left out.
    pub(crate) fn only(&self, regions: &[String]) -> Self {
        let is_named = |own: &String| regions.iter().any(|region| region.eq_ignore_ascii_case(own));
        Self(self.0.iter().filter(|it| it.region.as_ref().is_none_or(is_named)).cloned().collect())
    }

    /// Each store by itself.
    pub(crate) fn each(&self) -> Vec<Self> {
        self.0.iter().map(|replica| Self([replica.clone()].into())).collect()
    }

    pub(crate) async fn put(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let bytes = bytes.into();
        let puts = self.0.iter().map(|it| it.call(it.objects.put(name, bytes.clone())));
        let needed = self.0.len().saturating_sub(1).clamp(1, COPIES);
        at_least(needed, join_all(puts.collect::<Vec<_>>()).await).map(drop)
    }

    /// For what is rewritten often: the two nearest stores that work, or else the one.
    pub(crate) async fn put_near(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let (bytes, mut rest, mut results) = (bytes.into(), &self.0[..], Vec::new());
        loop {
            let stored = results.iter().filter(|result: &&Result<()>| result.is_ok()).count();
            let next;
            (next, rest) = rest.split_at(rest.len().min(COPIES - stored));
            if next.is_empty() {
                return at_least(1, results).map(drop);
            }
            let puts = next.iter().map(|it| it.call(it.objects.put(name, bytes.clone())));
            results.extend(join_all(puts.collect::<Vec<_>>()).await);
        }
    }

    /// The first that `look` finds. A store whose copy is damaged is passed over.
    pub(crate) async fn find<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        look: impl Fn(Objects) -> F,
    ) -> Result<Option<T>> {
        let (mut results, mut damage) = (Vec::new(), None);
        for replica in self.0.iter() {
            match replica.call(look(replica.objects.clone())).await {
                Ok(Some(found)) => return Ok(Some(found)),
                Err(error @ StoreError::Damaged(_)) => damage = Some(error),
                other => results.push(other),
            }
        }
        match damage {
            // A store that is failing may have a good copy.
            Some(damage) => Err(results.into_iter().find_map(Result::err).unwrap_or(damage)),
            None => at_least(self.witnesses(), results).map(|_| None),
        }
    }

    /// What each store that works says.
    async fn gather<T, F: Future<Output = Result<T>>>(
        &self,
        ask: impl Fn(Objects) -> F,
    ) -> Result<Vec<T>> {
        let mut asks = Vec::new();
        for replica in self.0.iter() {
            asks.push(replica.call(ask(replica.objects.clone())));
        }
        at_least(self.witnesses(), join_all(asks).await)
    }

    /// So many stores between them have all that was written.
    fn witnesses(&self) -> usize {
        (self.0.len() + 1).saturating_sub(COPIES).max(1)
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.find(|objects| async move { objects.get(name).await }).await
    }

    /// From a store whose object reaches to the end of the range.
    pub(crate) async fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let (Range { start, end }, may_lag) = (range, self.0.len() > 1);
        self.find(|objects| async move {
            if may_lag && objects.size(name).await?.is_none_or(|size| size < end) {
                return Ok(None);
            }
            objects.get_range(name, start..end).await
        })
        .await
    }

    /// From the nearest store alone.
    pub(crate) async fn read_into(&self, name: &str, into: &mut Vec<u8>) -> Result<Option<()>> {
        let nearest = self.0.first().ok_or_else(nowhere)?;
        nearest.call(nearest.objects.read_into(name, into)).await
    }

    /// In each store that works.
    pub(crate) async fn sizes(&self, name: &str) -> Result<Vec<Option<u64>>> {
        self.gather(|objects| async move { objects.size(name).await }).await
    }

    /// Of the longest copy. An object that is rewritten only grows.
    pub(crate) async fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.sizes(name).await?.into_iter().flatten().max())
    }

    pub(crate) async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let lists = self.gather(|objects| async move { objects.list(prefix).await }).await?;
        let mut longest = BTreeMap::<String, u64>::new();
        for (name, size) in lists.into_iter().flatten() {
            longest.entry(name).and_modify(|most| *most = size.max(*most)).or_insert(size);
        }
        Ok(longest.into_iter().collect())
    }

    pub(crate) async fn list_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        let lists = self.gather(|objects| async move { objects.list_prefixes(prefix).await });
        Ok(lists.await?.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// A store that is away keeps its copies, for a later sweep.
    pub(crate) async fn delete_under(&self, prefix: &str) -> Result<()> {
        self.gather(|objects| async move { objects.delete_under(prefix).await }).await.map(drop)
    }

    /// The error for an object that should exist. It is damage only if every store says so.
    pub(crate) async fn missing(&self, what: String) -> StoreError {
        let mut verdict = nowhere();
        for replica in self.0.iter() {
            let asked = replica.call(async { Ok(replica.objects.missing(what.clone()).await) });
            verdict = asked.await.unwrap_or_else(|error| error);
            if verdict.is_transient() {
                break;
            }
        }
        verdict
    }
}

fn at_least<T>(needed: usize, results: Vec<Result<T>>) -> Result<Vec<T>> {
    let (mut good, mut failure) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(value) => good.push(value),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if good.len() >= needed { Ok(good) } else { Err(failure.unwrap_or_else(nowhere)) }
}

pub(crate) fn nowhere() -> StoreError {
    StoreError::Refused("no region that the job may use has a store".into())
}
