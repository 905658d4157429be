//! Events and views, a line each. `train#2` is an attempt, and `train#2[1]` its rank 1.

use std::collections::BTreeMap;

use godwit_events::api::{Explanation, Forecast, JobView, NodeView};
use godwit_events::policy::PolicySettings;
use godwit_events::units::Span;
use godwit_events::{
    AttemptOutcome, Event, HoldKind, JobId, JobOutcome, Key, Portion, Share, StopManner, Timestamp,
};

use crate::cluster::START;

/// Remembers the name of every job that it has seen submitted.
#[derive(Default)]
pub(crate) struct Narrator(BTreeMap<JobId, String>);

impl Narrator {
    pub(crate) fn tell(&mut self, event: &Event) -> String {
        if let Event::JobSubmitted { job, spec, .. } = event {
            let name = spec.display_name();
            let tasks = spec.array.iter().flat_map(|array| array.indexes());
            let names = [name.into()].into_iter().chain(tasks.map(|i| format!("{name}_{i}")));
            self.0.extend((job.0..).map(JobId).zip(names));
        }
        let subject = match (event.attempt(), event.job(), event.node()) {
            (Some(attempt), ..) => format!("{}#{}", self.0[&attempt.job], attempt.number),
            (_, Some(job), _) => self.0[&job].clone(),
            (.., Some(node)) => node.to_string(),
            _ => String::new(),
        };
        let predicate = self.predicate(event);
        let gap = if subject.is_empty() || predicate.starts_with('[') { "" } else { " " };
        format!("{subject}{gap}{predicate}")
    }

    fn predicate(&self, event: &Event) -> String {
        match event {
            Event::NodeJoined { .. } => "joined".into(),
            Event::NodeLost { .. } => "lost".into(),
            Event::NodeReturned { .. } => "returned".into(),
            Event::NodeDrained { deadline, .. } => {
                format!("draining{}", optional(" until ", deadline.map(time)))
            }
            Event::NodeNoticed { deadline, .. } => format!("noticed, goes at {}", time(*deadline)),
            Event::NodeClosing { .. } => "closing".into(),
            Event::NodeReclaimed { .. } => "reclaimed".into(),
            Event::NodeUncordoned { .. } => "uncordoned".into(),
            Event::NodeCooledDown { until: Some(at), .. } => format!("faulty until {}", time(*at)),
            Event::NodeCooledDown { until: None, .. } => "ready again".into(),
            Event::NodeRemoved { .. } => "removed".into(),

            Event::JobSubmitted { job, .. } => format!("submitted as job {job}"),
            Event::JobReleased { .. } => "released".into(),
            Event::LeasesExpired { .. } => "has no lease left".into(),
            Event::JobBackedOff { until, .. } => format!("backs off until {}", time(*until)),
            Event::JobSuspended { .. } => "suspended".into(),
            Event::JobResumed { .. } => "resumed".into(),
            Event::JobCancelling { .. } => "cancelling".into(),
            Event::JobFinished { outcome, .. } => match outcome {
                JobOutcome::Succeeded => "SUCCEEDED".into(),
                JobOutcome::Failed { reason } => format!("FAILED: {reason}"),
                JobOutcome::Cancelled { reason } => format!("CANCELLED: {reason}"),
            },
            Event::JobsForgotten { jobs } => {
                format!("forgot {}", joined(jobs.iter().map(|job| &self.0[job])))
            }
            Event::KeyCancelled { key, .. } => format!("{} cancelled", key_name(key)),
            Event::KeyClaimed { key, .. } => format!("claims {}", key_name(key)),
            Event::RequestSettled { receipt, .. } => format!("{} settled", receipt.request.id),
            Event::KeysExpired { keys } => {
                format!("{} expired", joined(keys.iter().map(|(_, key)| key_name(key))))
            }
            Event::HoldPlaced { hold, .. } => {
                let verb = if hold.kind == HoldKind::Reservation { "reserves" } else { "holds" };
                match &hold.berth {
                    Some(berth) => format!(
                        "{verb} {}:{}{}",
                        hold.shares[0].node,
                        berth.gpu,
                        portion(Some(&berth.portion))
                    ),
                    None => format!("{verb} {}", shares(&hold.shares)),
                }
            }
            Event::HoldReleased { .. } => "gives up its hold".into(),

            Event::AttemptPlaced { seats, resume, .. } => {
                let seats = seats.iter().map(|seat| {
                    format!("{}{}{}", seat.node, gpus(&seat.gpus), portion(seat.portion.as_ref()))
                });
                format!("placed on {}{}", joined(seats), optional(" from checkpoint ", *resume))
            }
            Event::MemberStarted { rank, .. } => format!("[{rank}] started"),
            Event::ProgressReported { progress, .. } => format!("at step {}", progress.step),
            Event::StopRequested { order, .. } => {
                let verb = if order.manner == StopManner::Save { "save and stop" } else { "end" };
                format!("told to {verb} by {}: {}", time(order.deadline), order.reason)
            }
            Event::MemberExited { rank, exit, .. } => {
                format!("[{rank}] {}{}", exit.status, if exit.finished { ", finished" } else { "" })
            }
            Event::MemberLost { rank, .. } => format!("[{rank}] lost"),
            Event::AttemptSilenced { .. } => "silent".into(),
            Event::AttemptRecovered { .. } => "recovered".into(),
            Event::AttemptEnded { outcome, .. } => match outcome {
                AttemptOutcome::Succeeded => "succeeded".into(),
                AttemptOutcome::Failed { rank } => format!("failed at rank {rank}"),
                AttemptOutcome::Interrupted(cause) => format!("interrupted: {cause}"),
                AttemptOutcome::TimedOut => "timed out".into(),
                AttemptOutcome::Cancelled => "cancelled".into(),
            },

            Event::SaveScheduled { at, .. } => format!("next saves at {}", time(*at)),
            Event::SaveRequested { .. } => "asked to save".into(),
            Event::CheckpointStarted { entry, .. } => format!("uploading {entry}"),
            Event::PartUploaded { rank, .. } => format!("[{rank}] uploaded its part"),
            Event::CheckpointCommitted { checkpoint, .. } => {
                format!("committed {} as checkpoint {}", checkpoint.entry, checkpoint.id)
            }
            Event::CheckpointAbandoned { reason, .. } => format!("abandoned its upload: {reason}"),
            Event::CheckpointDamaged { checkpoint, reason, .. } => {
                format!("drops checkpoint {checkpoint}: {reason}")
            }
            Event::StoreReached { region } => format!("the store in {region} is up"),
            Event::StoreLost { region } => format!("the store in {region} is lost"),
            Event::StoreEmptied { region } => format!("the store in {region} is empty"),
            Event::CopyStarted { checkpoint, to, .. } => format!("copying {checkpoint} to {to}"),
            Event::CheckpointCopied { checkpoint, to, .. } => format!("has {checkpoint} in {to}"),
            Event::CopyAbandoned { reason, .. } => format!("gives up: {reason}"),
            Event::CopiesDamaged { checkpoint, regions, reason, .. } => {
                format!("drops {checkpoint} in {}: {reason}", joined(regions.iter()))
            }
            Event::JobStranded { .. } => "is stranded".into(),
            Event::PolicySet { policy } => format!("policy is {}", settings(policy)),
            Event::TenantsSet { tenants } => {
                format!("tenants are {}", joined(tenants.tenants.keys()))
            }
            Event::GpuQuarantined { gpu, reason, .. } => format!("quarantines {gpu}: {reason}"),
            Event::GpuReleased { gpu, .. } => format!("releases {gpu}"),
            Event::IntensityMeasured { heavy, .. } => {
                if *heavy { "is heavy" } else { "is light" }.into()
            }
            Event::NodeAtRisk { until, .. } => format!("at risk until {}", time(*until)),
            Event::NodeNoticeWithdrawn { .. } => "has its notice withdrawn".into(),
            Event::JobSeeded { checkpoint, .. } => format!("starts from {}", checkpoint.entry),
            Event::MemberStalled { rank, stall, .. } => format!("[{rank}] stall: {stall:?}"),
            Event::MembersJoined { seats, .. } => format!(
                "gains {}",
                joined(seats.iter().map(|seat| format!("{}{}", seat.node, gpus(&seat.gpus))))
            ),
            Event::MemberDismissed { rank, order, .. } => {
                format!("[{rank}] to leave by {}: {}", time(order.deadline), order.reason)
            }
            other => format!("{other:?}"),
        }
    }
}

pub(crate) fn why(why: &Explanation) -> Vec<String> {
    let reason = optional(", ", why.waiting.map(|reason| format!("{reason:?}")));
    let expected = optional(", expected at ", why.expected_at.map(time));
    [vec![format!("({}{reason}{expected})", why.state.as_str())], why.lines.clone()].concat()
}

pub(crate) fn status(job: &JobView) -> Vec<String> {
    let JobView { failures, interruptions, running_s, .. } = job;
    let mut lines = vec![format!(
        "{}{}; failures {failures}, interruptions {interruptions}, ran {running_s}s{}",
        job.state.as_str(),
        optional(": ", job.reason.as_ref()),
        optional(", exit code ", job.exit_code),
    )];
    lines.extend(job.attempts.iter().map(|attempt| {
        let tail = attempt.failure.as_ref().map(|f| &f.tail).filter(|tail| !tail.is_empty());
        let (reason, tail) = (optional(": ", attempt.reason.as_ref()), optional("; tail: ", tail));
        let walls = optional(", ", attempt.isolation.filter(|_| attempt.gpu_amount.0 % 1000 != 0));
        format!("#{} {:?}{walls}{reason}{tail}", attempt.number, attempt.state)
    }));
    lines.extend(job.checkpoints.iter().map(|kept| {
        let among = |words, stores: &[String]| {
            optional(words, Some(stores.join(" and ")).filter(|it| !it.is_empty()))
        };
        let stores = among(", in ", &kept.stores) + &among("; lost in ", &kept.lost_stores);
        format!(
            "checkpoint {} is {}{}{stores}",
            kept.id,
            kept.entry,
            optional(", step ", kept.step)
        )
    }));
    let receipt = &job.receipt;
    let parts = [
        ("useful", receipt.useful_gpu_s),
        ("redone", receipt.redone_gpu_s),
        ("saving", receipt.saving_gpu_s),
        ("restarting", receipt.restarting_gpu_s),
        ("queued", receipt.queued_gpu_s),
    ];
    let spent = parts.iter().filter(|(_, seconds)| *seconds > 0.0);
    let spent = joined(spent.map(|(part, seconds)| format!("{seconds} {part}")));
    lines.extend((!spent.is_empty()).then(|| format!("GPU-seconds: {spent}")));
    lines.extend(job.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

pub(crate) fn forecast(forecast: &Forecast) -> Vec<String> {
    let when = match forecast.expected_at {
        _ if forecast.starts_now => "starts now".into(),
        Some(at) => format!("starts by {}", time(at)),
        None => "no start in sight".into(),
    };
    let place = (!forecast.shares.is_empty()).then(|| shares(&forecast.shares));
    let mut lines = vec![format!("{when}{}", optional(": ", place))];
    lines.extend(forecast.displaces.iter().map(|job| {
        let (name, cost) = (optional(", ", job.name.as_ref()), job.cost_gpu_s);
        let (before, after) = (job.gpus_before, job.gpus_after);
        format!("job {}{name}: from {before} GPUs to {after}, at {cost} GPU-seconds", job.id)
    }));
    lines.extend(forecast.why.iter().flat_map(|why| why.lines.clone()));
    lines
}

pub(crate) fn shares(shares: &[Share]) -> String {
    joined(shares.iter().map(|share| format!("{} on {}", share.gpus, share.node)))
}

/// Its name, and the settings that are not at their defaults.
fn settings(policy: &PolicySettings) -> String {
    let json = |policy| serde_json::to_value(policy).unwrap();
    let (actual, usual) = (json(policy.clone()), json(PolicySettings::default()));
    let changed = PolicySettings::KEYS.iter().filter(|(key, _)| actual[key] != usual[key]);
    let changed = changed.map(|(key, _)| format!("{key}={}", actual[key]).replace('"', ""));
    joined([policy.name.to_string()].into_iter().chain(changed))
}

/// The steps of starting, reporting, saving and exiting, which `brief` leaves out.
pub(crate) fn is_detail(event: &Event) -> bool {
    matches!(
        event,
        Event::JobSubmitted { .. }
            | Event::NodeJoined { .. }
            | Event::MemberStarted { .. }
            | Event::MemberExited { .. }
            | Event::ProgressReported { .. }
            | Event::SaveScheduled { .. }
            | Event::SaveRequested { .. }
            | Event::CheckpointStarted { .. }
            | Event::PartUploaded { .. }
            | Event::CheckpointCommitted { .. }
            | Event::AttemptEnded { .. }
    )
}

pub(crate) fn usage(node: &NodeView) -> String {
    let used = node.gpus.iter().filter(|gpu| gpu.job.is_some()).count();
    format!("{} {}, {used} of {} GPUs used", node.name, node.state.as_str(), node.gpus.len())
}

pub(crate) fn time(at: Timestamp) -> Span {
    at.since(START)
}

fn key_name(key: &Key) -> String {
    match key {
        Key::User(key) => format!("key {key}"),
        Key::Successor { key, of } => format!("key {key} after job {of}"),
        Key::Request(id) => format!("request {}", id.as_u128()),
    }
}

/// `:0-3,6`, or nothing for none.
fn gpus(indexes: &[u8]) -> String {
    let runs = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    optional(":", runs.reduce(|all, run| format!("{all},{run}")))
}

fn portion(portion: Option<&Portion>) -> String {
    match portion {
        Some(Portion::Mig(slice)) => format!(" ({} at {})", slice.profile, slice.start),
        Some(fraction) => format!(" ({fraction})"),
        None => String::new(),
    }
}

fn optional(prefix: &str, value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| format!("{prefix}{}", value.to_string()))
}

fn joined(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
