//! The leader's log lines. A busy cluster ends thousands of jobs a second, so only what went
//! wrong for one is told at `info`.

use godwit_events::{AttemptOutcome, Event, JobOutcome};
use godwit_telemetry::Tracer;

use super::milestones::{Milestone, Scene, job_outcome};
use super::spans;

pub(super) fn event(event: &Event) {
    match event {
        Event::NodeJoined { node, info, .. } => {
            tracing::info!(%node, "{node} joined with {} GPUs", info.gpus.len());
        }
        Event::NodeLost { node } => tracing::warn!(%node, "{node} is lost"),
        Event::NodeReturned { node } => tracing::info!(%node, "{node} is back"),
        Event::NodeNoticed { node, deadline, .. } => {
            tracing::info!(%node, "{node} will be reclaimed at {deadline}");
        }
        Event::NodeRemoved { node } => tracing::info!(%node, "{node} was removed"),
        Event::PolicySet { policy } => tracing::info!("the policy is set to {}", policy.name),
        _ => {}
    }
}

pub(super) fn milestone(Scene { state, id, job, what, .. }: &Scene, tracer: &Tracer) {
    let trace_id = || {
        let own = || tracer.is_on().then(|| spans::of_job(tracer, state, *id).traceparent());
        Some(job.traceparent.or_else(own)?.trace_id())
    };
    let (attempt, node) = match what {
        Milestone::Placed(run) | Milestone::Started(run) | Milestone::Ended(run, _) => {
            (Some(run.number), run.course.nodes().next().map(|first| first.as_str()))
        }
        Milestone::Checkpointed(checkpoint) => (Some(checkpoint.id.attempt), None),
        Milestone::Submitted | Milestone::Finished(_) => (None, None),
    };
    macro_rules! tell {
        ($level:ident, $($words:tt)+) => {
            tracing::$level!(job = id.0, attempt, node, tenant = job.tenant.as_str(), trace_id = trace_id(), $($words)+)
        };
    }
    match what {
        Milestone::Submitted => tell!(debug, "job submitted"),
        Milestone::Placed(_) => tell!(debug, "attempt placed"),
        Milestone::Started(_) => tell!(debug, "attempt started"),
        Milestone::Checkpointed(checkpoint) => {
            tell!(debug, "checkpoint {} committed", checkpoint.id)
        }
        Milestone::Ended(_, outcome @ (AttemptOutcome::Succeeded | AttemptOutcome::Cancelled)) => {
            tell!(debug, "attempt {outcome}");
        }
        Milestone::Ended(_, outcome) => tell!(info, "attempt {outcome}"),
        Milestone::Finished(JobOutcome::Failed { reason }) => tell!(info, "job failed: {reason:?}"),
        Milestone::Finished(outcome) => tell!(debug, "job {}", job_outcome(outcome).0),
    }
}
