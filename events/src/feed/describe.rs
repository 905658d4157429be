//! From an event of the log to what outsiders are told of it.
//!
//! The result rests only on the event and on what never changes about its job. So a feed that is
//! built again, by any leader, has the same events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ArrayTask, Fact, FeedData, FeedEvent, Place, Timeline};
use crate::api::ApiError;
use crate::inbox::Acceptance;
use crate::spec::{ArraySpec, JobSpec};
use crate::{
    Actor, AttemptOutcome, CheckpointId, Event, Hold, HoldKind, JobOutcome, Key, Record, Share,
    Stall, StopManner, StopOrder, TenantName, Timestamp,
};

/// What each event about a job repeats of it.
#[derive(Clone, Debug, PartialEq)]
pub struct JobTag {
    pub tenant: TenantName,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub task: Option<ArrayTask>,
}

impl JobTag {
    pub fn new(tenant: TenantName, spec: &JobSpec, task: Option<ArrayTask>) -> Self {
        Self { tenant, name: spec.display_name().into(), labels: spec.labels.clone(), task }
    }
}

impl FeedEvent {
    /// `tag` is that of [`Event::job`].
    pub fn new(timeline: Timeline, record: Record<'_>, tag: Option<&JobTag>) -> Self {
        let Record { seq, at, by, event } = record;
        let (cause, reason) = why(event);
        let mut data = FeedData {
            seq,
            tenant: tag.map(|tag| &tag.tenant).or(event.tenant()).cloned(),
            job: event.job(),
            name: tag.map(|tag| tag.name.clone()),
            task: tag.and_then(|tag| tag.task),
            labels: tag.map(|tag| tag.labels.clone()).unwrap_or_default(),
            attempt: event.attempt().map(|attempt| attempt.number),
            node: event.node().cloned(),
            cause: cause.map(Into::into),
            reason,
            by: by.map(ToString::to_string),
            details: Default::default(),
        };
        let traceparent = match event {
            Event::JobSubmitted { traceparent, .. } => *traceparent,
            Event::RequestSettled { receipt, .. } => {
                data.add_outcome(&receipt.outcome);
                receipt.traceparent
            }
            _ => None,
        };
        let traceparent = traceparent.map(|it| it.to_string());
        Self { traceparent, ..Self::telling(timeline, at, &fact(event), data) }
    }

    fn telling(timeline: Timeline, time: Timestamp, fact: &Fact, data: FeedData) -> Self {
        let mut tagged = json!(fact);
        let (Value::String(kind), Value::Object(details)) =
            (tagged["type"].take(), tagged["data"].take())
        else {
            unreachable!("every fact is a struct variant");
        };
        Self {
            specversion: "1.0".into(),
            id: timeline.cursor(data.seq),
            source: timeline.source(),
            kind,
            subject: match (data.job, &data.node) {
                (Some(job), _) => format!("jobs/{job}"),
                (None, Some(node)) => format!("nodes/{node}"),
                (None, None) => "cluster".into(),
            },
            time,
            sequence: format!("{:020}", data.seq),
            datacontenttype: "application/json".into(),
            traceparent: None,
            data: FeedData { details, ..data },
        }
    }
}

impl FeedData {
    fn add_outcome(&mut self, outcome: &Result<Acceptance, ApiError>) {
        match outcome {
            Ok(Acceptance { jobs, node, .. }) => {
                self.job = jobs.first().copied().filter(|_| jobs.len() == 1);
                self.node = node.clone();
            }
            Err(error) => {
                self.cause = json!(error.code).as_str().map(Into::into);
                self.reason = Some(error.to_string());
            }
        }
    }
}

impl Event {
    /// The tenant that it names. Most events name only a job, and an admin's request is no tenant's.
    pub fn tenant(&self) -> Option<&TenantName> {
        match self {
            Self::JobSubmitted { tenant, .. } | Self::KeyCancelled { tenant, .. } => Some(tenant),
            Self::RequestSettled { receipt, .. } => match &receipt.by {
                Actor::Tenant(tenant) => Some(tenant),
                _ => None,
            },
            _ => None,
        }
    }
}

fn why(event: &Event) -> (Option<&'static str>, Option<String>) {
    match event {
        Event::StopRequested { order: StopOrder { reason, .. }, .. }
        | Event::MemberDismissed { order: StopOrder { reason, .. }, .. } => {
            (Some(reason.code()), Some(reason.to_string()))
        }
        Event::AttemptEnded { outcome: AttemptOutcome::Interrupted(cause), .. } => {
            (Some(cause.code()), Some(cause.to_string()))
        }
        Event::AttemptEnded { outcome, .. } => (None, Some(outcome.to_string())),
        Event::MemberExited { exit, .. } => (None, Some(exit.status.to_string())),
        Event::MemberStalled { stall: Some(Stall::Quiet), .. } => (Some("quiet"), None),
        Event::MemberStalled { stall: Some(Stall::NoProgress), .. } => (Some("no_progress"), None),
        Event::HoldPlaced { hold, .. } => match hold.kind {
            HoldKind::Reservation => (Some("reservation"), None),
            HoldKind::Destination => (Some("destination"), None),
        },
        Event::JobFinished {
            outcome: JobOutcome::Failed { reason } | JobOutcome::Cancelled { reason },
            ..
        }
        | Event::CheckpointAbandoned { reason, .. }
        | Event::CopyAbandoned { reason, .. }
        | Event::CopiesDamaged { reason, .. }
        | Event::CheckpointDamaged { reason, .. }
        | Event::GpuQuarantined { reason, .. }
        | Event::NodeNoticed { source: Some(reason), .. }
        | Event::NodeAtRisk { source: reason, .. } => (None, Some(reason.clone())),
        _ => (None, None),
    }
}

fn fact(event: &Event) -> Fact {
    match event.clone() {
        Event::JobSubmitted { spec, key, .. } => Fact::JobSubmitted {
            spec: serde_json::from_value(json!(spec)).unwrap_or_default(),
            key: key.and_then(users_key),
            tasks: spec.array.as_ref().map(ArraySpec::len),
        },
        Event::JobSeeded { checkpoint, .. } => Fact::JobSeeded {
            from_job: checkpoint.origin.map(|origin| origin.job),
            saved: (&checkpoint).into(),
        },
        Event::CheckpointsFound { checkpoints, .. } => {
            Fact::JobCheckpointFound { saved: checkpoints.last().map(Into::into) }
        }
        Event::JobReleased { .. } => Fact::JobReleased {},
        Event::JobBackedOff { until, .. } => Fact::JobBackedOff { until },
        Event::HoldPlaced { hold, .. } => {
            Fact::HoldPlaced { places: held(&hold), until: hold.expires }
        }
        Event::HoldReleased { .. } => Fact::HoldReleased {},
        Event::JobSuspended { .. } => Fact::JobSuspended {},
        Event::JobResumed { .. } => Fact::JobResumed {},
        Event::JobCancelling { .. } => Fact::JobCancelling {},
        Event::LeasesExpired { .. } => Fact::JobLeasesExpired {},
        Event::JobFinished { outcome: JobOutcome::Succeeded, .. } => Fact::JobSucceeded {},
        Event::JobFinished { outcome: JobOutcome::Failed { .. }, .. } => Fact::JobFailed {},
        Event::JobFinished { outcome: JobOutcome::Cancelled { .. }, .. } => Fact::JobCancelled {},

        Event::AttemptPlaced { seats, resume, .. } => Fact::AttemptPlaced {
            places: Place::all(&seats),
            checkpoint: resume.map(|id| id.to_string()),
        },
        Event::ProgressReported { progress, .. } => {
            Fact::AttemptProgressed { step: progress.step, total: progress.total }
        }
        Event::IntensityMeasured { heavy, .. } => Fact::AttemptMeasured { heavy },
        Event::MembersJoined { seats, .. } => Fact::AttemptGrown { places: Place::all(&seats) },
        Event::StopRequested { order: StopOrder { manner, deadline, .. }, .. } => {
            Fact::AttemptStopping { saves: manner == StopManner::Save, deadline }
        }
        Event::AttemptSilenced { .. } => Fact::AttemptSilenced {},
        Event::AttemptRecovered { .. } => Fact::AttemptRecovered {},
        Event::AttemptEnded { outcome, .. } => {
            Fact::AttemptEnded { outcome: word(&outcome).into() }
        }

        Event::MemberStarted { rank, isolation, .. } => {
            Fact::MemberStarted { rank, isolation: isolation.map(|it| it.to_string()) }
        }
        Event::MemberStalled { rank, stall: Some(_), .. } => Fact::MemberStalled { rank },
        Event::MemberStalled { rank, stall: None, .. } => Fact::MemberRecovered { rank },
        Event::MemberDismissed { rank, order, .. } => {
            Fact::MemberDismissed { rank, deadline: order.deadline }
        }
        Event::MemberExited { rank, exit, .. } => Fact::MemberExited {
            rank,
            exit_code: exit.status.shell_code(),
            error: exit.error.map(|error| error.message),
            tail: exit.tail,
        },
        Event::MemberLost { rank, .. } => Fact::MemberLost { rank },

        Event::SaveScheduled { at, .. } => Fact::CheckpointScheduled { at },
        Event::SaveRequested { .. } => Fact::CheckpointRequested {},
        Event::CheckpointStarted { attempt, save, entry, step, .. } => Fact::CheckpointStarted {
            checkpoint: CheckpointId { attempt: attempt.number, save }.to_string(),
            entry,
            step,
        },
        Event::PartUploaded { rank, part, .. } => {
            Fact::CheckpointPartUploaded { rank, bytes: part.bytes.0 }
        }
        Event::CheckpointCommitted { checkpoint, .. } => {
            Fact::CheckpointCommitted { saved: (&checkpoint).into() }
        }
        Event::CheckpointAbandoned { attempt, save, .. } => Fact::CheckpointAbandoned {
            checkpoint: CheckpointId { attempt: attempt.number, save }.to_string(),
        },
        Event::CheckpointDamaged { checkpoint, .. } => {
            Fact::CheckpointDamaged { checkpoint: checkpoint.to_string() }
        }

        Event::NodeJoined { info, .. } => Fact::NodeJoined { machine: (&*info).into() },
        Event::NodeLost { .. } => Fact::NodeLost {},
        Event::NodeReturned { .. } => Fact::NodeReturned {},
        Event::NodeDrained { deadline, .. } => Fact::NodeDraining { deadline },
        Event::NodeAtRisk { until, .. } => Fact::NodeAtRisk { until },
        Event::NodeNoticed { deadline, .. } => Fact::NodeNoticed { deadline },
        Event::NodeNoticeWithdrawn { .. } => Fact::NodeNoticeWithdrawn {},
        Event::NodeClosing { .. } => Fact::NodeClosing {},
        Event::NodeReclaimed { .. } => Fact::NodeReclaimed {},
        Event::NodeCooledDown { until: Some(until), .. } => Fact::NodePaused { until },
        Event::NodeCooledDown { until: None, .. } => Fact::NodeUnpaused {},
        Event::NodeUncordoned { .. } => Fact::NodeUncordoned {},
        Event::NodeRemoved { .. } => Fact::NodeRemoved {},
        Event::GpuQuarantined { gpu, .. } => Fact::GpuQuarantined { gpu },
        Event::GpuReleased { gpu, .. } => Fact::GpuReleased { gpu },

        Event::RequestSettled { receipt, .. } => {
            let request = receipt.request.clone();
            match receipt.outcome.clone() {
                Ok(Acceptance { jobs, changed, warnings, .. }) => {
                    Fact::RequestAccepted { request, jobs, changed, warnings }
                }
                Err(error) => Fact::RequestRejected { request, field: error.field },
            }
        }
        Event::KeyClaimed { key, .. } => Fact::KeyClaimed { key: users_key(key) },
        Event::KeyCancelled { key, .. } => Fact::KeyCancelled { key: users_key(key) },
        Event::ClusterFormed { epoch, .. } => Fact::ClusterFormed { epoch },
        Event::ClusterRestored { epoch, .. } => Fact::ClusterRestored { epoch },
        Event::StoreReached { region } => Fact::StoreReached { region },
        Event::StoreLost { region } => Fact::StoreLost { region },
        Event::StoreEmptied { region } => Fact::StoreEmptied { region },
        Event::JobStranded { .. } => Fact::JobStranded {},
        Event::CopyStarted { checkpoint, to, .. } => {
            Fact::CheckpointCopyStarted { checkpoint: checkpoint.to_string(), region: to }
        }
        Event::CheckpointCopied { checkpoint, to, .. } => {
            Fact::CheckpointCopied { checkpoint: checkpoint.to_string(), region: to }
        }
        Event::CopyAbandoned { .. } => Fact::CheckpointCopyAbandoned {},
        Event::CopiesDamaged { checkpoint, regions, .. } => {
            Fact::CheckpointCopiesDamaged { checkpoint: checkpoint.to_string(), regions }
        }
        Event::PolicySet { policy } => Fact::PolicySet { policy: policy.name.to_string() },
        Event::TenantsSet { tenants } => {
            Fact::TenantsSet { tenants: tenants.tenants.keys().map(ToString::to_string).collect() }
        }
        Event::TokenIssued { token } => {
            Fact::TokenIssued { token: token.name.to_string(), role: token.role.to_string() }
        }
        Event::TokenRevoked { name } => Fact::TokenRevoked { token: name.to_string() },
        Event::JobsForgotten { jobs } => Fact::JobsArchived { jobs },
        Event::KeysExpired { keys } => Fact::KeysExpired { count: keys.len() },
    }
}

fn users_key(key: Key) -> Option<String> {
    match key {
        Key::User(key) | Key::Successor { key, .. } => Some(key),
        Key::Request(_) => None,
    }
}

fn held(hold: &Hold) -> Vec<Place> {
    let devices = Vec::from_iter(hold.berth.as_ref().map(|berth| berth.gpu));
    let part = hold.berth.as_ref().map(|berth| &berth.portion);
    let place = |share: &Share| Place::new(&share.node, share.gpus, &devices, part);
    hold.shares.iter().map(place).collect()
}

fn word(outcome: &AttemptOutcome) -> &'static str {
    match outcome {
        AttemptOutcome::Succeeded => "succeeded",
        AttemptOutcome::Failed { .. } => "failed",
        AttemptOutcome::Interrupted(_) => "interrupted",
        AttemptOutcome::TimedOut => "timed_out",
        AttemptOutcome::Cancelled => "cancelled",
    }
}
