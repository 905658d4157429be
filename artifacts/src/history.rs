//! The past, archived before the Raft log or the live state lets go of it.
//!
//! Events are kept in segments named `FIRST-LAST`. Every replica has the same events, so any may
//! archive, and segments may overlap or repeat with no coordination. A keyframe is the whole state
//! at one event, which spares a replay the events before it. Each object ends in its checksum.

mod coordinators;
mod epochs;
mod jobs;
mod ledger;
mod refill;
mod search;

use std::cmp::Reverse;

use bytes::Bytes;
use godwit_events::api::Moment;
use godwit_events::{Batch, Checkpoint, JobId, Seq, TenantName, Timestamp, codec};

pub use self::coordinators::Coordinators;
pub use self::epochs::Epoch;
use crate::error::Result;
use crate::replicas::Replicas;
use crate::tasks::blocking;
use crate::{StoreError, digest, versioned};

const EVENTS: &str = "events";
const JOBS: &str = "jobs";
const KEYFRAMES: &str = "keyframes";
/// Jobs are stored in groups of this many ids, to keep folders small.
const GROUP: u64 = 1000;
/// Small objects that are read or written together.
const AT_ONCE: usize = 8;

/// The state just after an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keyframe {
    pub seq: Seq,
    pub time: Timestamp,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct History {
    pub(crate) objects: Replicas,
}

impl History {
    /// Stores a run of batches, each following the one before, as one segment.
    pub async fn archive(&self, batches: &[Batch]) -> Result<()> {
        if let Some([before, stray]) = batches.array_windows().find(|[a, b]| b.after != a.id()) {
            return Err(StoreError::Refused(format!(
                "the batch after event {} does not follow the one that ends at event {}",
                stray.after.seq,
                before.id().seq
            )));
        }
        let Some((first, last)) = span(batches) else { return Ok(()) };
        self.put_newest(EVENTS, first, last, codec::encode(batches)).await
    }

    /// Whether each store that works has the segment of exactly these events.
    pub async fn has_segment(&self, first: Seq, last: Seq) -> Result<bool> {
        let name = self.newest_name(EVENTS, first, last).await?;
        Ok(self.objects.sizes(&name).await?.iter().all(Option::is_some))
    }

    /// The event of the newest keyframe, which is not read.
    pub async fn keyframed_through(&self) -> Result<Option<Seq>> {
        Ok(self.list_lineal(KEYFRAMES).await?.last().map(|(seq, _)| *seq))
    }

    /// Every event up to this one is in the archive. It stops at a hole, so that a replica which
    /// still has those events fills it.
    pub async fn archived_through(&self) -> Result<Seq> {
        let segments = self.list_lineal(EVENTS).await?;
        Ok(segments.into_iter().fold(0, |through: Seq, (first, last)| {
            if first <= through.saturating_add(1) { through.max(last) } else { through }
        }))
    }

    /// Reads from the batch that holds event `seq` onwards.
    pub fn read_from(&self, seq: Seq) -> HistoryReader {
        HistoryReader { history: self.clone(), next: seq.max(1), segments: Vec::new() }
    }

    /// `bytes` carry their own format version.
    pub async fn put_keyframe(&self, seq: Seq, time: Timestamp, bytes: Vec<u8>) -> Result<()> {
        self.put_newest(KEYFRAMES, seq, time.0, bytes).await
    }

    /// The newest keyframe at or before a moment. A damaged one is passed over, because an older
    /// one and more events give the same state.
    pub async fn keyframe(&self, moment: Moment) -> Result<Option<Keyframe>> {
        for (seq, millis) in self.list_lineal(KEYFRAMES).await?.into_iter().rev() {
            let time = Timestamp(millis);
            let too_new = match moment {
                Moment::Seq(limit) => seq > limit,
                Moment::Time(limit) => time > limit,
            };
            if too_new {
                continue;
            }
            match self.get_lineal(KEYFRAMES, seq, millis).await {
                Ok(Some(bytes)) => return Ok(Some(Keyframe { seq, time, bytes: bytes.into() })),
                Ok(None) | Err(StoreError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Keeps what it takes to restore a job's checkpoints, which its view only describes.
    pub async fn put_checkpoints(
        &self,
        tenant: &TenantName,
        id: JobId,
        kept: &[Checkpoint],
    ) -> Result<()> {
        self.put(&checkpoints_name(tenant, id), versioned::to_json(&kept)).await
    }

    pub async fn checkpoints(&self, tenant: &TenantName, id: JobId) -> Result<Vec<Checkpoint>> {
        let name = checkpoints_name(tenant, id);
        let Some(nearest) = self.get(&name).await? else { return Ok(Vec::new()) };
        let mut newest: Vec<Checkpoint> = versioned::from_json(&nearest, &name)?;
        // The list is rewritten at each save and copy, so a store that was away has an older one.
        for objects in self.objects.each() {
            let Ok(Some(bytes)) = (Self { objects }).get(&name).await else { continue };
            let other: Vec<Checkpoint> = versioned::from_json(&bytes, &name)?;
            if Checkpoint::recency(&other) > Checkpoint::recency(&newest) {
                newest = other;
            }
        }
        Ok(newest)
    }

    async fn segment(&self, first: Seq, last: Seq) -> Result<Vec<Batch>> {
        self.decode_segment(self.get_lineal(EVENTS, first, last).await, first, last).await
    }

    async fn decode_segment(
        &self,
        read: Result<Option<Bytes>>,
        first: Seq,
        last: Seq,
    ) -> Result<Vec<Batch>> {
        let name = name(EVENTS, first, last);
        let Some(bytes) = read? else {
            return Err(self.objects.missing(name).await);
        };
        blocking(move || match codec::decode::<Vec<Batch>>(&bytes) {
            Ok(batches) if span(&batches) == Some((first, last)) => Ok(batches),
            Ok(_) => Err(StoreError::Damaged(format!("{name} holds other events than it names"))),
            // The checksum was right, so another release wrote it.
            Err(error) => Err(StoreError::Refused(format!("{name} cannot be read: {error}"))),
        })
        .await
    }

    async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.objects.put(name, seal(bytes).await?).await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.objects.find(|store| async move { unseal(name, store.get(name).await?).await }).await
    }

    /// The two numbers in the name of each object, in order.
    async fn list(&self, prefix: &str) -> Result<Vec<(u64, u64)>> {
        let parse = |name: &str| {
            let (a, b) = name.split_once('-')?;
            Some((a.parse().ok()?, b.parse().ok()?))
        };
        let objects = self.objects.list(prefix).await?;
        let mut pairs: Vec<_> = objects.iter().filter_map(|(name, _)| parse(name)).collect();
        pairs.sort_unstable();
        Ok(pairs)
    }
}

async fn seal(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    blocking(move || {
        bytes.extend(digest(&bytes).0);
        Ok(bytes)
    })
    .await
}

async fn unseal(name: &str, sealed: Option<Bytes>) -> Result<Option<Bytes>> {
    let Some(sealed) = sealed else { return Ok(None) };
    let damaged = StoreError::Damaged(format!("{name} in the store fails its checksum"));
    blocking(move || match sealed.split_last_chunk() {
        Some((body, sum)) if digest(body).0 == *sum => Ok(Some(sealed.slice_ref(body))),
        _ => Err(damaged),
    })
    .await
}

fn name(prefix: &str, a: u64, b: u64) -> String {
    format!("{prefix}/{a:020}-{b:020}")
}

fn checkpoints_name(tenant: &TenantName, id: JobId) -> String {
    format!("{JOBS}/{tenant}/checkpoints/{}/{id}", id.0 / GROUP)
}

/// The first and last event of a run, if it has any.
fn span(batches: &[Batch]) -> Option<(Seq, Seq)> {
    let (first, last) = (batches.first()?.after.seq + 1, batches.last()?.id().seq);
    (first <= last).then_some((first, last))
}

/// Yields each archived batch once, in order.
#[derive(Debug)]
pub struct HistoryReader {
    history: History,
    next: Seq,
    segments: Vec<(Seq, Seq)>,
}

impl HistoryReader {
    /// The unseen batches of one more segment, or `None` at the end of the archive.
    /// A later call sees segments that were added since.
    pub async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        if self.holders().is_empty() {
            self.segments = self.history.list_lineal(EVENTS).await?;
        }
        let mut damage = None;
        for (first, last) in self.holders() {
            match self.history.segment(first, last).await {
                Ok(mut batches) => {
                    batches.retain(|batch| batch.id().seq >= self.next);
                    self.next = last + 1;
                    return Ok(Some(batches));
                }
                // Another replica's segment may hold the same events.
                Err(error @ StoreError::Damaged(_)) => damage = Some(error),
                Err(error) => return Err(error),
            }
        }
        let hole = self.segments.iter().find(|(first, _)| *first > self.next).map(|(first, _)| {
            let (from, to) = (self.next, first - 1);
            StoreError::Damaged(format!("events {from} to {to} are missing from the archive"))
        });
        damage.or(hole).map_or(Ok(None), Err)
    }

    /// The segments that hold the next event, the one that reaches furthest first.
    fn holders(&self) -> Vec<(Seq, Seq)> {
        let holds = |(first, last): &(Seq, Seq)| (*first..=*last).contains(&self.next);
        let mut holders: Vec<_> = self.segments.iter().copied().filter(holds).collect();
        holders.sort_unstable_by_key(|(first, last)| Reverse((*last, *first)));
        holders
    }
}
