//! Why an attempt failed: which member, its first error, and its last lines.

use godwit_events::api::{AttemptView, FailureView, JobState, JobView};

use super::text::{printable, settled};

/// `first error, from worker rank 3 on node-2: ValueError: loss is NaN`, for a job that has failed.
pub(crate) fn first_error(job: &JobView) -> Option<String> {
    let attempt = job.attempts.last().filter(|_| job.state == JobState::Failed)?;
    Some(format!("first error{}", error_of(attempt.failure.as_ref()?)?))
}

/// A launcher ranks processes, and Godwit ranks nodes, so the words keep the two apart.
fn error_of(failure: &FailureView) -> Option<String> {
    let (error, node) = (printable(failure.error.as_ref()?), &failure.node);
    Some(match failure.worker {
        Some(worker) => format!(", from worker rank {worker} on {node}: {error}"),
        None => format!(", on {node}: {error}"),
    })
}

pub(crate) fn in_full(attempt: &AttemptView) -> Option<String> {
    let failure = attempt.failure.as_ref()?;
    let status = failure.exit_code.map(|code| format!(" with status {code}")).unwrap_or_default();
    let (number, rank, node) = (attempt.number, failure.rank, &failure.node);
    let what = format!("In attempt {number}, rank {rank} on {node} failed{status}");
    let tail: String = failure.tail.lines().map(|line| format!("  {}\n", settled(line))).collect();
    let tail = if tail.is_empty() { "\n".into() } else { format!(" Its last lines:\n{tail}") };
    // It comes last, where the eye falls, since the lines above are mostly the launcher's.
    let error =
        error_of(failure).map(|error| format!("\nFirst error{error}\n")).unwrap_or_default();
    Some(format!("{what}.{tail}{error}"))
}
