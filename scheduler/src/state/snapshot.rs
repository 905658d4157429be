//! The state as bytes. Only the records are stored; the indexes are built again from them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use godwit_events::codec::{self, DecodeError, Decoder, Json};
use godwit_events::planted::Bug;
use godwit_events::policy::PolicySettings;
use godwit_events::spec::JobSpec;
use godwit_events::tenants::Tenants;
use godwit_events::{BatchId, ClusterId, Digest, Key, NodeName, TenantName, Timestamp};
use serde::{Deserialize, Serialize};

use super::accounts::Account;
use super::index::Change;
use super::keys::Claim;
use super::kinds::{Kind, KindKey};
use super::pools::Pool;
use super::receipts::Filed;
use super::specs::Shared;
use super::stores::Reach;
use super::tokens::Tokens;
use super::{Job, Keys, Node, State};
use crate::packing::Mix;

const BYTES_WORTH_A_THREAD: usize = 512 << 10;
const JOBS_AT_ONCE: u64 = 1_024;

/// Positional, like every type inside it. A change to any of them needs a new variant here.
///
/// A list of [`StoredJob`] follows it, and then the keys. They come last so that the first jobs can be
/// indexed while the rest are being read.
#[derive(Serialize, Deserialize)]
enum Snapshot<'a> {
    V1(Records<'a>),
}

#[derive(Serialize, Deserialize)]
struct Records<'a> {
    head: BatchId,
    time: Timestamp,
    cluster: Option<ClusterId>,
    epoch: u32,
    last_job: u64,
    nodes: Vec<(NodeName, Cow<'a, Node>)>,
    /// The parts that jobs share.
    specs: Vec<(TenantName, Json<JobSpec>)>,
    receipts: Vec<(Digest, Filed)>,
    policy: Json<PolicySettings>,
    tenants: Json<Tenants>,
    kinds: Vec<(KindKey, Arc<Kind>)>,
    pools: Vec<(String, Pool)>,
    mix: Mix,
    stores: Vec<(String, Reach)>,
    accounts: Vec<(TenantName, Account)>,
    tokens: Tokens,
}

/// With the position of its spec's shared part. An array comes just before its tasks, which take
/// their own part from it too.
type StoredJob = (usize, Arc<Job>);
type Claims<'a> = Vec<(Cow<'a, Key>, Claim)>;

impl State {
    pub fn to_snapshot(&self) -> Vec<u8> {
        let mut specs = Vec::new();
        // Equal specs share one allocation, so its address tells them apart.
        let mut positions = HashMap::new();
        let jobs = self.jobs.values().map(|job| {
            let position = positions.entry(Arc::as_ptr(&job.spec.shared)).or_insert_with(|| {
                specs.push((job.tenant.clone(), job.spec.shared.spec.clone()));
                specs.len() - 1
            });
            let own = |_| Job { spec: job.spec.without_own_part(), ..Job::clone(job) }.into();
            (*position, job.task().map_or_else(|| Arc::clone(job), own))
        });
        let jobs: Vec<StoredJob> = jobs.collect();
        let mut keys: Vec<(TenantName, Claims)> = Vec::new();
        for ((tenant, key), claim) in self.keys.iter() {
            let entry = (Cow::Borrowed(key), claim.clone());
            match keys.last_mut() {
                _ if Bug::ForgetKeysInSnapshots.is_planted() => {}
                Some((last, own)) if last == tenant => own.push(entry),
                _ => keys.push((tenant.clone(), vec![entry])),
            }
        }
        let records = Records {
            head: self.head,
            time: self.time,
            cluster: self.cluster,
            epoch: self.epoch,
            last_job: self.last_job,
            nodes: self.nodes.iter().map(|(name, n)| (name.clone(), Cow::Borrowed(&**n))).collect(),
            specs,
            receipts: self.receipts.to_vec(),
            policy: Json(Arc::clone(&self.policy)),
            tenants: Json(Arc::clone(&self.tenants)),
            kinds: self.kinds.clone().into_iter().collect(),
            pools: self.pools.clone().into_iter().collect(),
            mix: self.mix.clone(),
            stores: self.stores.clone().into_iter().collect(),
            accounts: self.accounts.clone().into_iter().collect(),
            tokens: self.tokens.clone(),
        };
        codec::encode(&(Snapshot::V1(records), jobs, keys))
    }

    /// Refuses a snapshot that cannot be read, and one in which a GPU has two owners.
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut rest = Decoder::new(bytes)?;
        let Snapshot::V1(records) = rest.read()?;
        let Records { head, time, cluster, epoch, last_job, nodes, specs, .. } = records;
        let damaged = |message| DecodeError { field: None, message };
        let mut state = Self { head, time, cluster, epoch, last_job, ..Self::default() };
        state.policy = records.policy.0;
        state.mix = records.mix;
        state.tokens = records.tokens;
        state.stores = records.stores.into_iter().collect();
        state.accounts = records.accounts.into_iter().collect();
        state.tenants = records.tenants.0;
        state.kinds = records.kinds.into_iter().collect();
        state.pools = records.pools.into_iter().collect();
        for (name, node) in nodes {
            state.index.node(Change::Add, &name, &node);
            state.nodes.insert(name, Arc::new(node.into_owned()));
        }
        let (sender, runs) = channel();
        let (read, jobs) = (|| read_jobs_and_keys(rest, sender), runs.into_iter().flatten());
        let (keys, restored) = thread::scope(|scope| match bytes.len() < BYTES_WORTH_A_THREAD {
            true => (read(), state.restore_jobs(specs, jobs)),
            false => {
                let (keys, restored) = (scope.spawn(read), state.restore_jobs(specs, jobs));
                (keys.join().expect("reading cannot panic"), restored)
            }
        });
        state.keys = keys?;
        restored.map_err(damaged)?;
        records.receipts.into_iter().for_each(|(claim, it)| state.receipts.insert(claim, it));
        state.check_ownership().map_err(damaged)?;
        Ok(state)
    }

    fn restore_jobs(
        &mut self,
        specs: Vec<(TenantName, Json<JobSpec>)>,
        jobs: impl Iterator<Item = StoredJob>,
    ) -> Result<(), String> {
        let unused = |(tenant, spec)| (Shared::new(tenant, spec), 0);
        let mut specs: Vec<_> = specs.into_iter().map(unused).collect();
        for (position, mut stored) in jobs {
            let job = Arc::make_mut(&mut stored);
            let id = job.id;
            let missing = || format!("job {id} has no spec");
            if let Some(task) = job.task() {
                job.spec = self.jobs.get(&task.array).ok_or_else(missing)?.spec.clone();
            } else {
                let (shared, users) = specs.get_mut(position).ok_or_else(missing)?;
                job.spec.shared = Arc::clone(shared);
                *users += 1;
            }
            job.tenant = job.demand().tenant.clone();
            self.mark_hold(Change::Add, job, job.hold.as_deref());
            let current = job.current().map(|attempt| attempt.id);
            self.insert_job(stored);
            current.into_iter().for_each(|attempt| self.mark_members(Change::Add, attempt));
        }
        specs.into_iter().for_each(|(shared, users)| self.index.specs.restore(shared, users));
        Ok(())
    }
}

/// Sends the jobs on as they are read.
fn read_jobs_and_keys(
    mut rest: Decoder,
    jobs: Sender<Vec<StoredJob>>,
) -> Result<Keys, DecodeError> {
    let mut left: u64 = rest.read()?;
    while left > 0 {
        let some = left.min(JOBS_AT_ONCE);
        // Nobody listens once a job has been found damaged.
        let _ = jobs.send((0..some).map(|_| rest.read()).collect::<Result<_, _>>()?);
        left -= some;
    }
    drop(jobs);
    let mut keys = Keys::default();
    for (tenant, own) in rest.last::<Vec<(TenantName, Claims)>>()? {
        own.into_iter()
            .for_each(|(key, claim)| keys.insert((tenant.clone(), key.into_owned()), claim));
    }
    Ok(keys)
}
