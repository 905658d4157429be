//! A batch in the making.

use std::collections::BTreeSet;

use godwit_events::agent::{Join, Report};
use godwit_events::api::{
    ApiError, Controlled, IssueToken, Migrate, Migration, NodeView, QuarantineGpu, ReleaseGpu,
    Revoked, Selection, SetPolicy, Submitted, TenantChanges, Token,
};
use godwit_events::feed::FeedEvent;
use godwit_events::policy::PolicySettings;
use godwit_events::spec::JobSpec;
use godwit_events::tenants::Tenants;
use godwit_events::units::Span;
use godwit_events::{
    Actor, Batch, BatchId, ClusterId, Deed, Digest, Event, JobId, Key, NodeName, TenantName,
    Timestamp, TokenName,
};
use serde::Serialize;

use crate::{CutOff, Proposal, Requested, Settings, State, StoreNews, Submission};

/// Something that the leader was asked or told.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a simulation sends millions of plain submissions")]
pub enum Input {
    /// Does nothing if the cluster is already formed.
    FormCluster(ClusterId),
    /// The spec has passed [`JobSpec::parse`] or [`JobSpec::from_value`].
    Submit {
        tenant: TenantName,
        spec: JobSpec,
        key: Option<Key>,
        workdir: Option<Digest>,
        /// As the submitter wrote it.
        traceparent: Option<String>,
    },
    /// The same, with all else that a submission can say.
    SubmitWith(Box<Submission>),
    /// Another system's CloudEvent, round the input that it stands for.
    Requested(Box<Requested>),
    Control {
        tenant: TenantName,
        action: Action,
        selection: Selection,
    },
    Drain {
        node: NodeName,
        within: Option<Span>,
    },
    Notice {
        node: NodeName,
        within: Span,
    },
    /// A notice that may have been long on its way.
    Reclaim {
        node: NodeName,
        made_at: Timestamp,
        deadline: Timestamp,
    },
    Uncordon(NodeName),
    RemoveNode(NodeName),
    Join {
        node: NodeName,
        join: Join,
    },
    Report {
        node: NodeName,
        report: Report,
    },
    /// These nodes' leases have run out.
    Silent(Vec<NodeName>),
    /// No lease that was renewed before this event can still hold.
    LeasesOver(CutOff),
    /// These finished jobs are in the archive, and may leave live state.
    Forget(Vec<JobId>),
    /// Replaces the policy and all its settings.
    SetPolicy(PolicySettings),
    /// Changes the policy or some of its settings, as a user typed them.
    AdjustPolicy(SetPolicy),
    Migrate {
        tenant: TenantName,
        request: Migrate,
    },
    /// Replaces the tree of tenants, which has been checked as a file.
    SetTenants {
        tenants: Tenants,
        dry_run: bool,
    },
    Quarantine(QuarantineGpu),
    Release(ReleaseGpu),
    IssueToken(IssueToken),
    RevokeToken(TokenName),
    Stores(StoreNews),
    /// What [`crate::replan`] made of an earlier state.
    Replan(Proposal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Cancel,
    Suspend,
    SuspendNow,
    Resume,
    Save,
}

/// What to tell the caller, once the batch has committed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Answer {
    Done,
    Submitted(Submitted),
    Controlled(Controlled),
    Node(Box<NodeView>),
    Policy(PolicySettings),
    Migration(Migration),
    Tenants(TenantChanges),
    Token(Token),
    Revoked(Revoked),
    Event(Box<FeedEvent>),
}

/// Decisions on top of a state, all at one moment.
///
/// Each event is applied to the draft's own copy as it is made, so every decision sees those
/// before it: a job's exit and the start of the next on the same GPUs share a batch.
pub struct Draft<'a> {
    pub(crate) state: State,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
    /// Since the last plan, a job has joined or left the queue, or capacity has changed.
    pub(crate) needs_plan: bool,
    /// Finished jobs whose dependents and arrays have yet to be looked at.
    pub(crate) just_finished: Vec<JobId>,
    /// Stopping jobs that have lost a node, or their destination, and need another.
    pub(crate) just_displaced: Vec<JobId>,
    /// Jobs whose holds have run out.
    pub(crate) just_expired: Vec<JobId>,
    after: BatchId,
    events: Vec<Event>,
    deeds: Vec<Deed>,
    changed_nodes: BTreeSet<NodeName>,
}

pub struct Decided {
    /// What every replica will have once it has applied the batch.
    pub state: State,
    pub batch: Option<Batch>,
    /// Whose assignment sets to send, once the batch has committed.
    pub changed_nodes: Vec<NodeName>,
}

impl<'a> Draft<'a> {
    pub fn new(state: State, settings: &'a Settings, now: Timestamp) -> Self {
        Self {
            // A new leader's clock may be behind the last one's.
            now: now.max(state.time()),
            after: state.head(),
            state,
            settings,
            needs_plan: false,
            just_finished: Vec::new(),
            just_displaced: Vec::new(),
            just_expired: Vec::new(),
            events: Vec::new(),
            deeds: Vec::new(),
            changed_nodes: BTreeSet::new(),
        }
    }

    /// Turns an input into events. A refusal leaves none.
    pub fn decide(&mut self, input: Input) -> Result<Answer, ApiError> {
        let node = |view| Answer::Node(Box::new(view));
        let mut answer = Answer::Done;
        match input {
            Input::FormCluster(cluster) => self.form_cluster(cluster),
            Input::Submit { tenant, spec, key, workdir, traceparent } => {
                let job = Submission { key, workdir, traceparent, ..Submission::new(tenant, spec) };
                answer = Answer::Submitted(self.submit(job)?);
            }
            Input::SubmitWith(job) => answer = Answer::Submitted(self.submit(*job)?),
            Input::Requested(it) => answer = Answer::Event(Box::new(self.settle_request(*it)?)),
            Input::Reclaim { node: name, made_at, deadline } => {
                answer = node(self.announce_reclaim(&name, made_at, deadline)?)
            }
            Input::Control { tenant, action, selection } => {
                answer = Answer::Controlled(self.control(&tenant, action, &selection)?);
            }
            Input::Drain { node: name, within } => answer = node(self.drain(&name, within)?),
            Input::Notice { node: name, within } => {
                answer = node(self.notice(&name, within, None)?)
            }
            Input::Uncordon(name) => answer = node(self.uncordon(&name)?),
            Input::RemoveNode(name) => answer = node(self.remove_node(&name)?),
            Input::Join { node, join } => self.join(&node, join)?,
            Input::Report { node, report } => self.report(&node, report),
            Input::Silent(nodes) => self.lose_nodes(&nodes),
            Input::LeasesOver(cut) => self.outlast_leases(cut),
            Input::Forget(jobs) => self.forget(jobs),
            Input::SetPolicy(policy) => answer = Answer::Policy(self.set_policy(policy)),
            Input::AdjustPolicy(change) => answer = Answer::Policy(self.adjust_policy(&change)?),
            Input::Migrate { tenant, request } => {
                answer = Answer::Migration(self.migrate(&tenant, request)?)
            }
            Input::SetTenants { tenants, dry_run } => {
                answer = Answer::Tenants(self.set_tenants(tenants, dry_run)?)
            }
            Input::Quarantine(request) => answer = node(self.quarantine_by_hand(request)?),
            Input::Release(request) => answer = node(self.release_gpu(&request)?),
            Input::Stores(news) => self.take_store_news(news),
            Input::IssueToken(request) => answer = Answer::Token(self.issue_token(request)?),
            Input::RevokeToken(name) => answer = Answer::Revoked(self.revoke_token(name)),
            Input::Replan(proposal) => self.carry_out(proposal),
        }
        self.follow_up();
        Ok(answer)
    }

    /// As [`Self::decide`], and records who caused the events.
    pub fn decide_for(&mut self, by: Actor, input: Input) -> Result<Answer, ApiError> {
        let first = self.events.len() as u32;
        let answer = self.decide(input);
        let events = first..self.events.len() as u32;
        if !events.is_empty() {
            self.deeds.push(Deed { by, events });
        }
        answer
    }

    /// Does what has fallen due, then starts every waiting job that can start.
    pub fn plan(&mut self) {
        self.fire_timers();
        if self.needs_plan {
            self.place_waiting_jobs();
            self.follow_up();
            self.needs_plan = false;
            // The last attempt to leave a long-lost node makes its removal due.
            self.fire_timers();
        }
    }

    /// The state with this draft's events applied.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// `author` is the leader's mark; see [`BatchId`].
    pub fn finish(mut self, author: u64) -> Decided {
        let batch = (!self.events.is_empty()).then(|| {
            self.state.sign(author);
            Batch {
                author,
                after: self.after,
                at: self.now,
                events: self.events,
                deeds: self.deeds,
            }
        });
        let known = |name: &NodeName| self.state.nodes.contains_key(name);
        let changed_nodes = self.changed_nodes.into_iter().filter(known).collect();
        Decided { state: self.state, batch, changed_nodes }
    }

    fn form_cluster(&mut self, cluster: ClusterId) {
        if self.state.cluster().is_none() {
            self.emit(Event::ClusterFormed { cluster, epoch: 1 });
        }
    }

    pub(crate) fn emit(&mut self, event: Event) {
        self.changed_nodes.extend(self.state.apply_event(&event, self.now));
        self.needs_plan |= !leaves_plan_standing(&event);
        self.events.push(event);
    }
}

/// The frequent events that change neither the queue nor the room for it.
fn leaves_plan_standing(event: &Event) -> bool {
    matches!(
        event,
        Event::MemberStarted { .. }
            | Event::ProgressReported { .. }
            | Event::IntensityMeasured { .. }
            | Event::SaveScheduled { .. }
            | Event::SaveRequested { .. }
            | Event::CheckpointStarted { .. }
            | Event::PartUploaded { .. }
            | Event::CheckpointCommitted { .. }
            | Event::CopyStarted { .. }
            | Event::CheckpointCopied { .. }
            | Event::JobsForgotten { .. }
            | Event::KeysExpired { .. }
            | Event::RequestSettled { .. }
    )
}
