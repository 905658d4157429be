//! The archive of a cluster that was restored to an earlier event.
//!
//! The events after that one are numbered again, so each epoch but the first has segments and
//! keyframes of its own, under `epoch-N/`. History is the newest epoch's, and each ancestor's up to
//! where it was left. Nothing is moved or deleted: one small record makes the switch, so it holds
//! for a store that was away too, and a later restore can go back to what this one left behind.

use bytes::Bytes;
use godwit_events::{JobId, Seq};
use serde::{Deserialize, Serialize};

use super::{EVENTS, History, name};
use crate::error::Result;
use crate::{StoreError, versioned};

pub(super) const EPOCHS: &str = "epochs";
const FIRST: u32 = 1;

/// The beginning of an epoch. The first has no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub epoch: u32,
    /// The epoch that it carries on from, and the last event that it takes from there.
    pub parent: u32,
    pub seq: Seq,
    /// Its new jobs have higher ids than this.
    pub last_job: JobId,
}

impl History {
    pub async fn newest_epoch(&self) -> Result<Option<Epoch>> {
        match self.list(EPOCHS).await?.pop() {
            Some((epoch, parent)) => self.epoch(epoch, parent).await.map(Some),
            None => Ok(None),
        }
    }

    /// From now on the archive ends at `epoch.seq`, and what is added belongs to `epoch`.
    pub async fn begin_epoch(&self, epoch: Epoch) -> Result<()> {
        let record = name(EPOCHS, epoch.epoch.into(), epoch.parent.into());
        self.put(&record, versioned::to_json(&epoch)).await?;
        // A segment is taken whole or not at all, so one that spans the fork is stored again, cut.
        let parents = of_epoch(EVENTS, epoch.parent);
        for (first, last) in self.list(&parents).await? {
            if (first..last).contains(&epoch.seq) {
                let read = self.get(&name(&parents, first, last)).await;
                match self.decode_segment(read, first, last).await {
                    Ok(mut batches) => {
                        batches.retain(|batch| batch.id().seq <= epoch.seq);
                        self.archive(&batches).await?;
                    }
                    Err(StoreError::Damaged(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// The highest id among the jobs that have stored any output.
    pub async fn last_job_with_output(&self) -> Result<JobId> {
        let mut last = 0;
        for tenant in self.objects.list_prefixes("logs").await? {
            let jobs = self.objects.list_prefixes(&format!("logs/{tenant}")).await?;
            last = jobs.iter().filter_map(|job| job.parse().ok()).fold(last, u64::max);
        }
        Ok(JobId(last))
    }

    /// Stores a segment or a keyframe in the newest epoch.
    pub(super) async fn put_newest(
        &self,
        kind: &str,
        a: u64,
        b: u64,
        bytes: Vec<u8>,
    ) -> Result<()> {
        self.put(&self.newest_name(kind, a, b).await?, bytes).await
    }

    pub(super) async fn newest_name(&self, kind: &str, a: u64, b: u64) -> Result<String> {
        Ok(name(&of_epoch(kind, self.lineage().await?[0].0), a, b))
    }

    /// As [`Self::list`], for the segments or keyframes that are history.
    pub(super) async fn list_lineal(&self, kind: &str) -> Result<Vec<(u64, u64)>> {
        let mut found = Vec::new();
        for (epoch, through) in self.lineage().await? {
            let own = self.list(&of_epoch(kind, epoch)).await?;
            found.extend(own.into_iter().filter(|(a, b)| last_event(kind, *a, *b) <= through));
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    pub(super) async fn get_lineal(&self, kind: &str, a: u64, b: u64) -> Result<Option<Bytes>> {
        for (epoch, through) in self.lineage().await? {
            if last_event(kind, a, b) <= through
                && let Some(bytes) = self.get(&name(&of_epoch(kind, epoch), a, b)).await?
            {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// The newest epoch and its ancestors, each with its last event that counts.
    async fn lineage(&self) -> Result<Vec<(u32, Seq)>> {
        let records = self.list(EPOCHS).await?;
        let newest = records.last().map_or(FIRST, |(epoch, _)| *epoch as u32);
        let mut lineage = vec![(newest, Seq::MAX)];
        for (epoch, parent) in records.into_iter().rev() {
            let (wanted, through) = lineage[lineage.len() - 1];
            if epoch == u64::from(wanted) {
                let record = self.epoch(epoch, parent).await?;
                lineage.push((record.parent, through.min(record.seq)));
            }
        }
        Ok(lineage)
    }

    async fn epoch(&self, epoch: u64, parent: u64) -> Result<Epoch> {
        let name = name(EPOCHS, epoch, parent);
        match self.get(&name).await? {
            Some(bytes) => versioned::from_json(&bytes, &name),
            None => Err(self.objects.missing(name).await),
        }
    }
}

fn of_epoch(kind: &str, epoch: u32) -> String {
    if epoch == FIRST { kind.into() } else { format!("{kind}/epoch-{epoch}") }
}

/// A segment is named by its first and last events, and a keyframe by its event and its time.
fn last_event(kind: &str, a: u64, b: u64) -> Seq {
    if kind == EVENTS { b } else { a }
}
