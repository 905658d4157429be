//! The state as bytes. Only the records are stored; the indexes are built again from them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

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
use super::stores::Reach;
use super::tokens::Tokens;
use super::{Job, Node, State};
use crate::packing::Mix;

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
    specs: Vec<Json<JobSpec>>,
    /// Each with the position of its spec. An array comes just before its tasks.
    jobs: Vec<(usize, Cow<'a, Job>)>,
    keys: Vec<((TenantName, Key), Claim)>,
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

impl State {
    pub fn to_snapshot(&self) -> Vec<u8> {
        let mut specs = Vec::new();
        // Equal specs share one allocation, so its address tells them apart.
        let mut positions = HashMap::new();
        let jobs = self.jobs.values().map(|job| {
            let position = positions.entry(Arc::as_ptr(&job.spec.json().0)).or_insert_with(|| {
                specs.push(job.spec.json().clone());
                specs.len() - 1
            });
            (*position, Cow::Borrowed(&**job))
        });
        let jobs = jobs.collect();
        let keys = self.keys.iter().filter(|_| !Bug::ForgetKeysInSnapshots.is_planted());
        codec::encode(&Snapshot::V1(Records {
            head: self.head,
            time: self.time,
            cluster: self.cluster,
            epoch: self.epoch,
            last_job: self.last_job,
            nodes: self.nodes.iter().map(|(name, n)| (name.clone(), Cow::Borrowed(&**n))).collect(),
            specs,
            jobs,
            keys: keys.map(|(key, claim)| (key.clone(), claim.clone())).collect(),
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
        for (position, job) in jobs {
            let mut job = job.into_owned();
            let spec = match job.task() {
                Some(task) => state.jobs.get(&task.array).map(|array| array.spec.clone()),
                None => {
                    specs.get(position).map(|spec| state.index.specs.acquire(&job.tenant, spec))
                }
            };
            job.spec = spec.ok_or_else(|| damaged(format!("job {} has no spec", job.id)))?;
            state.mark_hold(Change::Add, &job, job.hold.as_ref());
            let current = job.current().map(|attempt| attempt.id);
            state.insert_job(job);
            current.into_iter().for_each(|attempt| state.mark_members(Change::Add, attempt));
        }
        keys.into_iter().for_each(|(key, claim)| state.keys.insert(key, claim));
        records.receipts.into_iter().for_each(|(claim, it)| state.receipts.insert(claim, it));
        state.check_ownership().map_err(damaged)?;
        Ok(state)
    }
}
