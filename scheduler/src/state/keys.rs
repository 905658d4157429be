//! Idempotency keys. They outlive their jobs, so that a late repeat never runs a job twice.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::sync::Arc;

use godwit_events::api::JobState;
use godwit_events::units::Span;
use godwit_events::{Digest, JobId, Key, TenantName, Timestamp, codec};
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::Job;

/// How long a user's key is kept after its job has left live state.
const USER_KEY_LIFE: Span = Span::from_secs(30 * 24 * 3600);
/// How long a client may go on retrying one submission.
const REQUEST_KEY_LIFE: Span = Span::from_secs(3600);
/// Expiries are rounded up to this, so that one event ends many keys.
const EXPIRY_GRAIN: Span = Span::from_secs(600);

type Scoped = (TenantName, Key);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The job, and the fingerprint of its spec. Absent if a cancel came first.
    pub job: Option<(JobId, Digest)>,
    /// The job did not succeed. Set when it leaves live state.
    pub came_to_nothing: bool,
    /// Since when nothing but late repeats has needed the key.
    idle_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Keys {
    claims: OrdSet<Entry>,
    expiries: OrdMap<Timestamp, OrdSet<Entry>>,
}

/// Both indexes point to one copy, which is ordered by its key alone.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry(Arc<(Scoped, Claim)>);

impl Borrow<Scoped> for Entry {
    fn borrow(&self) -> &Scoped {
        &self.0.0
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.0.cmp(&other.0.0)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(crate) fn fingerprint(value: &impl Serialize) -> Digest {
    Digest(blake3::hash(&codec::to_json(value)).into())
}

impl Keys {
    pub(crate) fn get(&self, tenant: &TenantName, key: &Key) -> Option<&Claim> {
        self.claims.get(&(tenant.clone(), key.clone())).map(|entry| &entry.0.1)
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.get_min().map(|(at, _)| *at)
    }

    pub(crate) fn expired(&self, now: Timestamp) -> impl Iterator<Item = &Scoped> {
        self.expiries.range(..=now).flat_map(|(_, due)| due).map(Borrow::borrow)
    }

    pub(super) fn claim(&mut self, key: Scoped, job: Option<(JobId, Digest)>, now: Timestamp) {
        let follows_job = job.is_some() && matches!(key.1, Key::User(_));
        let idle_since = (!follows_job).then_some(now);
        self.insert(key, Claim { job, came_to_nothing: false, idle_since });
    }

    /// A job has left live state. Its key may have passed to a later job.
    pub(super) fn orphan(&mut self, key: Scoped, gone: &Job, now: Timestamp) {
        if let Some(Claim { job, idle_since: None, .. }) = self.get(&key.0, &key.1).cloned()
            && job.is_some_and(|(id, _)| id == gone.id)
        {
            let came_to_nothing = gone.state() != JobState::Succeeded;
            self.insert(key, Claim { job, came_to_nothing, idle_since: Some(now) });
        }
    }

    pub(super) fn insert(&mut self, key: Scoped, claim: Claim) {
        let entry = Entry(Arc::new((key, claim)));
        if let Some(replaced) = self.claims.insert(entry.clone()) {
            self.cancel_expiry(&replaced);
        }
        if let Some(at) = expiry(&entry) {
            self.expiries.entry(at).or_default().insert(entry);
        }
    }

    pub(super) fn remove(&mut self, key: &Scoped) {
        self.claims.remove(key).inspect(|entry| self.cancel_expiry(entry));
    }

    fn cancel_expiry(&mut self, entry: &Entry) {
        let Some(at) = expiry(entry) else { return };
        let due = self.expiries.entry(at).or_default();
        due.remove(entry);
        if due.is_empty() {
            self.expiries.remove(&at);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(Scoped, Claim)> {
        self.claims.iter().map(|entry| &*entry.0)
    }
}

fn expiry(Entry(entry): &Entry) -> Option<Timestamp> {
    let (key, claim) = &**entry;
    let life = match key.1 {
        Key::User(_) | Key::Successor { .. } => USER_KEY_LIFE,
        Key::Request(_) => REQUEST_KEY_LIFE,
    };
    let at = claim.idle_since? + life;
    Some(Timestamp(at.0.next_multiple_of(EXPIRY_GRAIN.0)))
}
