//! Recording events about nodes and jobs.
//!
//! Applying is total: an event about something that is not there changes nothing.

use std::sync::Arc;

use godwit_events::agent::Task;
use godwit_events::codec::Json;
use godwit_events::{
    Berth, Event, Hold, HoldKind, Incarnation, JobId, Key, NodeInfo, NodeName, Timestamp,
};

use super::cards::{Lodger, Lodging};
use super::index::Change;
use super::job::Tasks;
use super::receipts::Filed;
use super::{Cordon, Gate, Job, Node, Role, State, fingerprint};

impl State {
    /// Returns the nodes whose assignment sets changed.
    pub(crate) fn apply_event(&mut self, event: &Event, at: Timestamp) -> Vec<NodeName> {
        self.head.seq += 1;
        self.time = at;
        let changed = match event.attempt() {
            Some(attempt) => self.apply_to_attempt(attempt, event),
            None => self.apply_to_cluster(event),
        };
        for name in &changed {
            if let Some(node) = self.nodes.get_mut(name) {
                Arc::make_mut(node).stamp = self.head.seq;
            }
        }
        changed
    }

    fn apply_to_cluster(&mut self, event: &Event) -> Vec<NodeName> {
        let now = self.time;
        match event {
            Event::ClusterFormed { cluster, epoch } => {
                (self.cluster, self.epoch) = (Some(*cluster), *epoch);
            }
            Event::ClusterRestored { epoch, last_job, counts_from } => {
                self.begin_epoch(*epoch, *last_job, *counts_from);
            }

            Event::NodeJoined { node, incarnation, info } => {
                self.join(node, *incarnation, info);
                return vec![node.clone()];
            }
            Event::NodeLost { node } => {
                self.count_loss(node, 1);
                self.edit_node(node, |node| node.lost = Some(now));
            }
            Event::NodeReturned { node } => {
                self.count_loss(node, -1);
                self.edit_node(node, |node| (node.lost, node.returned_at) = (None, Some(now)));
            }
            Event::NodeDrained { node, deadline } => self.edit_node(node, |node| {
                node.drain = Some(Cordon { since: now, deadline: *deadline });
                node.closing = false;
            }),
            Event::NodeNoticed { node, deadline, source } => {
                self.count_notice(node, deadline.since(now));
                self.edit_node(node, |node| {
                    node.notice = Some(Cordon { since: now, deadline: Some(*deadline) });
                    node.notice_is_own = source.is_some();
                    node.closing = false;
                });
            }
            Event::NodeNoticeWithdrawn { node } => self.edit_node(node, |node| {
                (node.notice, node.closing, node.reclaimed) = (None, false, false)
            }),
            Event::NodeAtRisk { node, until, .. } => self.edit_node(node, |node| {
                (node.cooldown, node.is_at_risk, node.was_at_risk) = (Some(*until), true, true)
            }),
            Event::NodeClosing { node } => self.edit_node(node, |node| node.closing = true),
            Event::NodeReclaimed { node } => self.edit_node(node, |node| node.reclaimed = true),
            Event::NodeUncordoned { node } => self.edit_node(node, |node| {
                (node.drain, node.notice, node.cooldown) = (None, None, None);
                (node.closing, node.reclaimed) = (false, false);
            }),
            Event::NodeCooledDown { node, until } => {
                self.edit_node(node, |node| (node.cooldown, node.is_at_risk) = (*until, false));
            }
            Event::GpuQuarantined { node: name, gpu, reason } => {
                self.edit_node(name, |node| {
                    drop(node.quarantined.insert(gpu.clone(), reason.clone()))
                });
                return vec![name.clone()];
            }
            Event::GpuReleased { node: name, gpu } => {
                let seq = self.head.seq;
                self.edit_node(name, |node| {
                    node.quarantined.remove(gpu);
                    node.released_seq = seq;
                });
                return vec![name.clone()];
            }
            Event::NodeRemoved { node: name } => {
                if let Some(node) = self.nodes.remove(name) {
                    self.index.node(Change::Remove, name, &node);
                }
            }

            Event::JobSubmitted { job, tenant, spec, workdir, after, key, traceparent } => {
                let held = self.index.specs.acquire(tenant, spec);
                // One copy of the name serves all of a tenant's jobs.
                let tenant = held.demand().tenant.clone();
                if let Some(key) = key {
                    let claim = Some((*job, fingerprint(spec)));
                    self.keys.claim((tenant.clone(), key.clone()), claim, now);
                }
                let job = Job {
                    id: *job,
                    tenant,
                    spec: held,
                    role: Role::Single,
                    workdir: *workdir,
                    key: key.clone().filter(|key| matches!(key, Key::User(_))).map(Box::new),
                    traceparent: traceparent.map(Box::new),
                    submitted_at: now,
                    eligible_at: now,
                    submitted_seq: self.head.seq,
                    version: self.head.seq,
                    gate: (!after.is_empty()).then(|| Gate::Dependencies(after.clone())),
                    suspended: false,
                    cancelling: false,
                    cut_off: None,
                    hold: None,
                    attempts: Vec::new(),
                    attempts_after: 0,
                    checkpoints: Vec::new(),
                    copies: None,
                    abandoned_save: None,
                    finished: None,
                };
                self.learn_mix(&job);
                self.submit(job);
            }
            Event::JobSeeded { job, checkpoint } => {
                let jobs: Vec<JobId> = self.runnables(*job).map(|job| job.id).collect();
                for job in jobs {
                    self.edit_job(job, |job| job.checkpoints = vec![checkpoint.clone()]);
                }
            }
            Event::JobReleased { job } => {
                self.edit_job(*job, |job| (job.gate, job.eligible_at) = (None, now));
            }
            Event::JobBackedOff { job, until } => {
                self.edit_job(*job, |job| job.gate = Some(Gate::Backoff(*until)));
            }
            Event::LeasesExpired { job } => self.edit_job(*job, |job| job.cut_off = None),
            Event::JobSuspended { job } => self.edit_job(*job, |job| job.suspended = true),
            Event::JobResumed { job } => {
                self.edit_job(*job, |job| (job.suspended, job.eligible_at) = (false, now));
            }
            Event::JobCancelling { job } => self.edit_job(*job, |job| job.cancelling = true),
            Event::JobFinished { job, outcome } => {
                self.set_hold(*job, None);
                self.edit_job(*job, |job| {
                    (job.gate, job.cut_off) = (None, None);
                    job.finished = Some(Box::new((now, outcome.clone())));
                });
            }
            Event::JobsForgotten { jobs } => {
                jobs.iter().for_each(|job| self.forget(*job));
                self.forget_unused_kinds();
            }
            Event::PolicySet { policy } => self.policy = Arc::clone(&policy.0),
            Event::TenantsSet { tenants } => self.replace_tenants(&tenants.0),
            Event::TokenIssued { token } => self.set_token(&token.name, Some(token)),
            Event::TokenRevoked { name } => self.set_token(name, None),
            Event::KeyCancelled { tenant, key } => {
                self.keys.claim((tenant.clone(), key.clone()), None, now);
            }
            Event::KeyClaimed { job, key, fingerprint } => {
                if let Some(tenant) = self.tenant_of(*job).cloned() {
                    self.keys.claim((tenant, key.clone()), Some((*job, *fingerprint)), now);
                }
            }
            Event::RequestSettled { claim, receipt } => {
                let filed = Filed { seq: self.head.seq, at: now, receipt: receipt.clone() };
                self.receipts.file(*claim, filed);
            }
            Event::KeysExpired { keys } => keys.iter().for_each(|key| self.keys.remove(key)),
            Event::HoldPlaced { job, hold } => self.set_hold(*job, Some(hold.clone())),
            Event::HoldReleased { job } => self.set_hold(*job, None),
            Event::CheckpointsFound { job, checkpoints } => {
                self.edit_job(*job, |job| job.checkpoints.clone_from(checkpoints));
            }
            Event::CheckpointDamaged { job, checkpoint, .. } => {
                self.edit_job(*job, |job| job.checkpoints.retain(|kept| kept.id != *checkpoint));
            }
            other => return self.apply_to_stores(other),
        }
        Vec::new()
    }

    fn join(&mut self, name: &NodeName, incarnation: Incarnation, info: &Json<NodeInfo>) {
        let mut node = Node {
            incarnation,
            info: info.clone(),
            joined_at: self.time,
            up_since: self.time,
            returned_at: None,
            stamp: self.head.seq,
            lost: None,
            drain: None,
            notice: None,
            notice_is_own: false,
            is_at_risk: false,
            was_at_risk: false,
            closing: false,
            reclaimed: false,
            cooldown: None,
            quarantined: Default::default(),
            released_seq: 0,
            usage: Default::default(),
        };
        if let Some(old) = self.nodes.get(name).cloned() {
            self.index.node(Change::Remove, name, &old);
            if old.is_up() {
                self.count_node_up(old.pool(), false);
            }
            node = if old.incarnation == incarnation {
                Node { info: node.info, lost: None, ..Node::clone(&old) }
            } else {
                // A notice was about the old machine. A drain is about the name, and so it
                // lasts through the reboot that it was probably made for.
                let quarantined = old.quarantined.clone();
                Node { drain: old.drain, quarantined, usage: old.usage.clone(), ..node }
            };
        }
        if node.is_up() {
            self.count_node_up(node.pool(), true);
        }
        self.index.node(Change::Add, name, &node);
        self.nodes.insert(name.clone(), Arc::new(node));
    }

    fn submit(&mut self, mut job: Job) {
        if let Some(array) = &job.spec.clone().array {
            let gated = job.gate.is_some() || array.limit().is_some();
            let template = Job { key: None, gate: gated.then_some(Gate::Array), ..job.clone() };
            for (id, index) in (job.id.0 + 1..).map(JobId).zip(array.indexes()) {
                let role = Role::Task(Task { array: job.id, index });
                self.insert_job(Job { id, role, ..template.clone() }.into());
            }
            let mut tasks =
                Tasks { gated: if gated { array.len() } else { 0 }, ..Tasks::default() };
            tasks.counts.pending = array.len();
            job.role = Role::Array(tasks.into());
        }
        self.insert_job(job.into());
    }

    pub(super) fn insert_job(&mut self, job: Arc<Job>) {
        self.last_job = self.last_job.max(job.id.0);
        self.index.name(Change::Add, &job);
        self.index.job(Change::Add, &job);
        self.index.ledger.enter(Change::Add, &self.tenants, &job.tenant, &job.stake());
        self.jobs.insert(job.id, job);
    }

    fn forget(&mut self, id: JobId) {
        for id in self.family(id).map(JobId) {
            let Some(job) = self.jobs.remove(&id) else { continue };
            self.index.name(Change::Remove, &job);
            self.index.job(Change::Remove, &job);
            self.index.ledger.enter(Change::Remove, &self.tenants, &job.tenant, &job.stake());
            if job.task().is_none() {
                self.index.specs.release(&job.spec);
            }
            if let Some(key) = &job.key {
                self.keys.orphan((job.tenant.clone(), Key::clone(key)), &job, self.time);
            }
        }
    }

    pub(super) fn set_hold(&mut self, id: JobId, hold: Option<Hold>) {
        let is_change = |job: &&Arc<Job>| job.hold.is_some() || hold.is_some();
        let Some(job) = self.jobs.get(&id).filter(is_change).cloned() else { return };
        self.mark_hold(Change::Remove, &job, job.hold.as_deref());
        self.mark_hold(Change::Add, &job, hold.as_ref());
        self.edit_job(id, |job| job.hold = hold.map(Box::new));
    }

    pub(super) fn mark_hold(&mut self, change: Change, job: &Job, hold: Option<&Hold>) {
        let Some(hold) = hold else { return };
        for share in &hold.shares {
            let is_promise = hold.kind == HoldKind::Destination && hold.berth.is_none();
            self.edit_node(&share.node, |node| {
                change.entry(&mut node.usage.holds, job.id, share.gpus);
                change.count(&mut node.usage.promised, if is_promise { share.gpus } else { 0 });
            });
            if let (HoldKind::Destination, Some(Berth { gpu, portion })) = (hold.kind, &hold.berth)
            {
                let at = Lodging { gpu: *gpu, job: job.id, is_booking: true };
                let lodger = Lodger { tenant: job.tenant.clone(), portion: portion.clone() };
                self.edit_node(&share.node, |node| {
                    change.entry(&mut node.usage.lodgers, at, lodger)
                });
            }
        }
    }

    pub(super) fn edit_node(&mut self, name: &NodeName, edit: impl FnOnce(&mut Node)) {
        let Some(node) = self.nodes.get_mut(name).map(Arc::make_mut) else { return };
        self.index.node(Change::Remove, name, node);
        let was_up = node.is_up();
        edit(node);
        self.index.node(Change::Add, name, node);
        if node.is_up() != was_up {
            node.up_since = self.time;
            let pool = node.pool();
            self.count_node_up(pool, !was_up);
        }
    }

    pub(super) fn edit_job(&mut self, id: JobId, edit: impl FnOnce(&mut Job)) {
        let Some(job) = self.jobs.get_mut(&id).map(Arc::make_mut) else { return };
        let summary = |job: &Job| (job.state(), job.gate == Some(Gate::Array));
        let (before, old_stake) = (summary(job), job.stake());
        self.index.job(Change::Remove, job);
        edit(job);
        job.version = self.head.seq;
        self.index.job(Change::Add, job);

        let (after, task, tenant, stake) =
            (summary(job), job.task(), job.tenant.clone(), job.stake());
        let started_at = job.running().map(|attempt| attempt.placed_at);
        if stake.held.gpus != old_stake.held.gpus {
            self.bring_account_forward(&tenant);
        }
        if stake != old_stake {
            self.index.ledger.enter(Change::Add, &self.tenants, &tenant, &stake);
            self.index.ledger.enter(Change::Remove, &self.tenants, &tenant, &old_stake);
        }
        let Some(task) = task.filter(|_| before != after) else { return };
        // Boxed, or the compiler would need a new copy of this function for each level.
        let recount: Box<dyn FnOnce(&mut Job)> = Box::new(|array| {
            let Role::Array(tasks) = &mut array.role else { return };
            for (change, (state, gated)) in [(Change::Remove, before), (Change::Add, after)] {
                change.count(tasks.counts.of(state), 1);
                change.count(&mut tasks.gated, gated.into());
            }
            if before.1 && !after.1 && !after.0.is_finished() {
                tasks.last_released = Some(id);
            }
            tasks.started_at = tasks.started_at.or(started_at);
        });
        self.edit_job(task.array, recount);
    }
}
