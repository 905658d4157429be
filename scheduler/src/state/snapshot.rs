//! The state as bytes. Only the records are stored; the indexes are built again from them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use godwit_events::codec::{self, DecodeError, Json};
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

const WORTH_A_THREAD: usize = 2_048;

/// Positional, like every type inside it. A change to any of them needs a new variant here.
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
    jobs: Vec<StoredJob>,
    keys: Vec<(TenantName, Claims<'a>)>,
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
        let jobs = jobs.collect();
        let mut keys: Vec<(TenantName, Vec<_>)> = Vec::new();
        for ((tenant, key), claim) in self.keys.iter() {
            let entry = (Cow::Borrowed(key), claim.clone());
            match keys.last_mut() {
                _ if Bug::ForgetKeysInSnapshots.is_planted() => {}
                Some((last, own)) if last == tenant => own.push(entry),
                _ => keys.push((tenant.clone(), vec![entry])),
            }
        }
        codec::encode(&Snapshot::V1(Records {
            head: self.head,
            time: self.time,
            cluster: self.cluster,
            epoch: self.epoch,
            last_job: self.last_job,
            nodes: self.nodes.iter().map(|(name, n)| (name.clone(), Cow::Borrowed(&**n))).collect(),
            specs,
            jobs,
            keys,
            receipts: self.receipts.to_vec(),
            policy: Json(Arc::clone(&self.policy)),
            tenants: Json(Arc::clone(&self.tenants)),
            kinds: self.kinds.clone().into_iter().collect(),
            pools: self.pools.clone().into_iter().collect(),
            mix: self.mix.clone(),
            stores: self.stores.clone().into_iter().collect(),
            accounts: self.accounts.clone().into_iter().collect(),
            tokens: self.tokens.clone(),
        }))
    }

    /// Refuses a snapshot that cannot be read, and one in which a GPU has two owners.
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, DecodeError> {
        let Snapshot::V1(records) = codec::decode(bytes)?;
        let Records { head, time, cluster, epoch, last_job, nodes, specs, jobs, keys, .. } =
            records;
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
        // Building the indexes is most of a restart, and the keys' need nothing of the jobs'.
        let (restored, keys) = thread::scope(|scope| match jobs.len() < WORTH_A_THREAD {
            true => (state.restore_jobs(specs, jobs), restore_keys(keys)),
            false => {
                let keys = scope.spawn(|| restore_keys(keys));
                (state.restore_jobs(specs, jobs), keys.join().expect("inserting cannot panic"))
            }
        });
        restored.map_err(damaged)?;
        state.keys = keys;
        records.receipts.into_iter().for_each(|(claim, it)| state.receipts.insert(claim, it));
        state.check_ownership().map_err(damaged)?;
        Ok(state)
    }

    fn restore_jobs(
        &mut self,
        specs: Vec<(TenantName, Json<JobSpec>)>,
        jobs: Vec<StoredJob>,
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

fn restore_keys(by_tenant: Vec<(TenantName, Claims)>) -> Keys {
    let mut keys = Keys::default();
    for (tenant, own) in by_tenant {
        own.into_iter()
            .for_each(|(key, claim)| keys.insert((tenant.clone(), key.into_owned()), claim));
    }
    keys
}
