//! A job's trace. Agents add `set_up` and `upload` under each attempt.
//!
//! ```text
//! job ─┬─ commit
//!      ├─ placement
//!      ├─ attempt ── start, checkpoint, stop
//!      └─ migration
//! ```

use godwit_events::{AttemptOutcome, JobId, JobOutcome, Timestamp};
use godwit_scheduler::{AttemptCourse, State};
use godwit_telemetry::{Span, Tracer};

use super::milestones::{Milestone, Scene, attempt_outcome, job_outcome};

/// A span names this many of a gang's nodes.
const NODES_NAMED: usize = 16;

/// The tasks of an array share a trace only if their submitter asked for one, since an array may be
/// far larger than a tracing system will show.
pub(super) fn of_job(tracer: &Tracer, state: &State, id: JobId) -> Span {
    let job = state.job_course(id);
    let parent = job.and_then(|job| match (job.traceparent?, job.array) {
        (_, Some(array)) => Some(of_job(tracer, state, array).traceparent()),
        (submitter, None) => Some(submitter),
    });
    tracer.span(parent, &format!("{} {id}", state.cluster().unwrap_or_default()))
}

pub(super) fn of_attempt(job: &Span, number: u32) -> Span {
    job.child(&format!("attempt {number}"))
}

pub(super) fn milestone(scene: &Scene, tracer: &Tracer, committed_at: Timestamp) {
    let Scene { state, at, id, job, what } = scene;
    let whole = of_job(tracer, state, *id);
    if !whole.traceparent().sampled {
        return;
    }
    let marked = |span: Span| span.number("godwit.job.id", id.0).text("godwit.tenant", job.tenant);
    let within = |span: Span, attempt: u32| marked(span).number("godwit.attempt", attempt);
    match what {
        Milestone::Submitted => marked(whole.child("commit")).end("commit", *at, committed_at),
        Milestone::Placed(run) => {
            let span = within(whole.child(&format!("placement {}", run.number)), run.number);
            placed(span, &run.course).end("placement", run.course.ready_at, committed_at);
        }
        Milestone::Started(run) => {
            let span = within(of_attempt(&whole, run.number).child("start"), run.number);
            span.end("start", run.course.placed_at, *at);
            if let Some((cause, since)) = run.migration() {
                within(whole.child(&format!("migration {}", run.number)), run.number)
                    .text("godwit.cause", cause.code())
                    .text("godwit.reason", cause)
                    .end("migration", since, *at);
            }
        }
        Milestone::Checkpointed(checkpoint) => {
            let (id, attempt) = (checkpoint.id, checkpoint.id.attempt);
            within(of_attempt(&whole, attempt).child(&format!("checkpoint {id}")), attempt)
                .text("godwit.checkpoint.id", id)
                .text("godwit.checkpoint.entry", &checkpoint.entry)
                .number("godwit.checkpoint.bytes", checkpoint.size().0)
                .end("checkpoint", checkpoint.taken_at, committed_at);
        }
        Milestone::Ended(run, outcome) => {
            let attempt = of_attempt(&whole, run.number);
            if let Some(since) = run.course.stopping_since {
                within(attempt.child("stop"), run.number).end("stop", since, *at);
            }
            let is_error =
                matches!(outcome, AttemptOutcome::Failed { .. } | AttemptOutcome::TimedOut);
            placed(within(attempt, run.number), &run.course)
                .text("godwit.outcome", attempt_outcome(outcome))
                .amount("godwit.lost_gpu_seconds", run.course.receipt(*at).redone_gpu_s)
                .failed(is_error.then_some(outcome))
                .end("attempt", run.course.placed_at, *at);
        }
        Milestone::Finished(outcome) => {
            let (word, reason) = job_outcome(outcome);
            marked(whole)
                .text("godwit.job.name", job.name)
                .text("godwit.outcome", word)
                .failed(reason.filter(|_| matches!(outcome, JobOutcome::Failed { .. })))
                .end("job", job.submitted_at, committed_at);
        }
    }
}

fn placed(span: Span, attempt: &AttemptCourse) -> Span {
    let nodes: Vec<_> = attempt.nodes().take(NODES_NAMED).map(|node| node.as_str()).collect();
    span.text("godwit.nodes", nodes.join(","))
        .amount("godwit.gpus", attempt.gpus.as_f64())
        .text("godwit.gpu_model", attempt.model)
}
