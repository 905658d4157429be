//! The replicated state: the sum of all events so far.
//!
//! Its collections are persistent, so a clone costs nothing and shares all that is not changed
//! afterwards. The leader decides on one clone while readers and snapshots use others.

mod accounts;
mod apply;
mod apply_attempt;
mod attempt;
mod audit;
mod cards;
mod epoch;
mod index;
mod job;
mod keys;
mod kinds;
mod leaks;
mod leases;
mod ledger;
mod node;
mod pools;
mod receipts;
mod snapshot;
mod specs;
mod stores;
mod tokens;

use std::ops::RangeInclusive;
use std::sync::Arc;

use godwit_events::planted::Bug;
use godwit_events::policy::PolicySettings;
use godwit_events::tenants::Tenants;
use godwit_events::{
    Batch, BatchId, Checkpoint, ClusterId, JobId, NodeName, Origin, Seq, TenantName, Timestamp,
};
use imbl::OrdMap;

use crate::packing::Mix;

pub(crate) use attempt::{Attempt, Member};
pub(crate) use cards::{GpuSet, Lodger, stays_in_mig_mode};
pub(crate) use index::{Class, ClassIndex, Index, Timer, Turn};
pub(crate) use job::{Gate, Job, Role};
pub(crate) use keys::{Keys, fingerprint};
pub(crate) use kinds::{PHASES, Sample, phase_of};
pub use leases::CutOff;
pub(crate) use ledger::{Branch, Holding, Tally};
pub(crate) use node::{Cordon, Node};
pub use stores::CopyOrder;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    head: BatchId,
    time: Timestamp,
    cluster: Option<ClusterId>,
    epoch: u32,
    /// The highest job id given out.
    last_job: u64,
    pub(crate) jobs: OrdMap<JobId, Arc<Job>>,
    pub(crate) nodes: OrdMap<NodeName, Arc<Node>>,
    pub(crate) keys: Keys,
    pub(crate) receipts: receipts::Receipts,
    policy: Arc<PolicySettings>,
    pub(crate) tenants: Arc<Tenants>,
    accounts: OrdMap<TenantName, accounts::Account>,
    kinds: OrdMap<kinds::KindKey, Arc<kinds::Kind>>,
    pools: OrdMap<String, pools::Pool>,
    pub(crate) mix: Mix,
    pub(crate) tokens: tokens::Tokens,
    /// By region, in lower case.
    pub(crate) stores: OrdMap<String, stores::Reach>,
    /// Derived from the above, and rebuilt when a snapshot is loaded.
    pub(crate) index: Index,
}

impl State {
    /// Applies a batch, unless it was decided on a state other than this one. Such an orphan is
    /// dropped, by every replica alike, and the answer is `false`.
    pub fn apply(&mut self, batch: &Batch) -> bool {
        let follows = batch.after == self.head || Bug::ApplyOrphans.is_planted();
        if follows {
            self.apply_through(batch, Seq::MAX);
        }
        follows
    }

    /// For replaying history: applies those of the batch's events that are new, up to `last`.
    pub fn apply_through(&mut self, batch: &Batch, last: Seq) {
        let applied = self.head.seq;
        for record in batch.records().filter(|record| applied < record.seq && record.seq <= last) {
            self.apply_event(record.event, record.at);
            self.head.author = batch.author;
        }
    }

    /// Names the newest batch applied.
    pub fn head(&self) -> BatchId {
        self.head
    }

    pub(crate) fn sign(&mut self, author: u64) {
        self.head.author = author;
    }

    /// Of the newest event.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.cluster
    }

    pub fn policy(&self) -> &PolicySettings {
        &self.policy
    }

    pub fn tenants(&self) -> &Tenants {
        &self.tenants
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// When [`crate::Draft::plan`] next has work, if no input comes first.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timer = self.index.timers.get_min().map(|(at, _)| *at);
        timer.into_iter().chain(self.keys.next_expiry()).min()
    }

    pub fn job_version(&self, id: JobId) -> Option<Seq> {
        self.jobs.get(&id).map(|job| job.version)
    }

    pub fn tenant_of(&self, id: JobId) -> Option<&TenantName> {
        self.jobs.get(&id).map(|job| &job.tenant)
    }

    pub fn submitted_seq(&self, id: JobId) -> Option<Seq> {
        self.jobs.get(&id).map(|job| job.submitted_seq)
    }

    /// The id itself and, for an array, the ids of its tasks.
    pub fn family(&self, id: JobId) -> RangeInclusive<u64> {
        let tasks = self.jobs.get(&id).and_then(|job| job.tasks()).map_or(0, |tasks| tasks.total());
        id.0..=id.0 + u64::from(tasks)
    }

    /// Oldest first.
    pub fn kept_checkpoints(&self, id: JobId) -> &[Checkpoint] {
        self.jobs.get(&id).map_or(&[], |job| &job.checkpoints)
    }

    /// Whether another job in live state keeps this checkpoint, having been started from it.
    pub fn is_borrowed(&self, origin: Origin) -> bool {
        self.index.borrowed.range((origin, JobId(0))..=(origin, JobId(u64::MAX))).next().is_some()
    }

    /// The nodes that are not marked lost.
    pub fn live_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes.iter().filter(|(_, node)| node.lost.is_none()).map(|(name, _)| name)
    }

    pub(crate) fn next_job_id(&self) -> JobId {
        JobId(self.last_job + 1)
    }

    /// A job that an index or an earlier look-up vouches for.
    pub(crate) fn job(&self, id: JobId) -> &Arc<Job> {
        self.jobs.get(&id).expect("the job is in live state")
    }

    /// A node that an index or an earlier look-up vouches for.
    pub(crate) fn node(&self, name: &NodeName) -> &Arc<Node> {
        self.nodes.get(name).expect("the node is known")
    }

    /// What runs under an id: the job, or each task of the array.
    pub(crate) fn runnables(&self, id: JobId) -> impl Iterator<Item = &Arc<Job>> {
        let family = self.jobs.range(id..=JobId(*self.family(id).end()));
        family.map(|(_, job)| job).filter(|job| job.tasks().is_none())
    }
}
