//! Judging whether the job carried on from its checkpoint.

use godwit_events::{AttemptOutcome, Interruption};

use super::report::{Finding, Report};
use super::story::Run;

const REPORT_PROGRESS: &str = "write {\"step\": N} to $GODWIT_CONTROL_DIR/progress after each \
    step, as the Python package does; or compare the attempts' output yourself";

/// Gives a doubt if the job's progress cannot tell. `unread` is what a node said of its progress file.
pub(super) fn after_warning(
    runs: &[Run],
    unread: Option<String>,
    report: &mut Report,
) -> Result<Option<Finding>, Finding> {
    const WHEN: &str = "on resuming";
    let (first, resumed) = (&runs[0], &runs[1]);
    resumed.disturbance().map_or(Ok(()), Err)?;
    report.resumed_step = resumed.first_step();
    report.carried_on = Some(false);
    check_health(first, resumed, WHEN)?;
    let doubt = match (first.first_step().zip(report.saved_step).zip(report.resumed_step), unread) {
        (None, Some(what)) => Finding::doubt("unreadable_progress", what, REPORT_PROGRESS),
        (None, None) => Finding::doubt(
            "no_progress",
            "it reports no progress, so the drill cannot tell whether it carried on or started again",
            REPORT_PROGRESS,
        ),
        (Some(((start, saved), _)), _) if saved <= start => Finding::doubt(
            "too_few_steps",
            "its step did not rise before it saved, so a new start would look the same",
            "raise --warm-up",
        ),
        (Some(((start, saved), back)), _) => {
            compare_steps(start, saved, back, WHEN)?;
            report.carried_on = Some(true);
            return Ok(None);
        }
    };
    report.carried_on = None;
    Ok(Some(doubt))
}

pub(super) fn after_kill(runs: &[Run], report: &mut Report) -> Result<(), Finding> {
    const WHEN: &str = "after it was killed";
    let (first, killed, resumed) = (&runs[0], &runs[1], &runs[2]);
    resumed.disturbance().map_or(Ok(()), Err)?;
    report.survived_kill = Some(false);
    check_health(first, resumed, WHEN)?;
    let saved = killed.saved_step().or(report.saved_step).filter(|_| report.carried_on.is_some());
    if let (Some(start), Some(saved), Some(back)) =
        (first.first_step(), saved, resumed.first_step())
    {
        compare_steps(start, saved, back, WHEN)?;
    }
    report.survived_kill = Some(true);
    Ok(())
}

fn check_health(first: &Run, run: &Run, when: &str) -> Result<(), Finding> {
    let failure = run.failure().unwrap_or("failed".into());
    match run.outcome {
        Some(AttemptOutcome::Interrupted(Interruption::CheckpointDamaged { .. })) => {
            Err(Finding::fault(
                "unreadable_checkpoint",
                format!("{when}, it {failure}"),
                "leave an entry alone once it is marked; if the job does, check the store with \
                 `godwit doctor`",
            ))
        }
        Some(AttemptOutcome::Failed { .. }) => Err(Finding::fault(
            "crashed_resuming",
            format!("{when}, it {failure}"),
            "have it load the folder that $GODWIT_RESUME_FROM names, which is the entry itself and \
             lies outside $GODWIT_CHECKPOINT_DIR; save all that loading needs in that entry, and \
             rely on nothing that only a clean exit leaves",
        )),
        None if run.progress.len() < first.progress.len().min(2) => Err(Finding::fault(
            "hung_resuming",
            format!("{when}, it took no step, although it had before"),
            "see its output for where it waits; if it was only slow to load, raise --timeout",
        )),
        _ => Ok(()),
    }
}

fn compare_steps(start: u64, saved: u64, back: u64, when: &str) -> Result<(), Finding> {
    // The saved step is the last that was reported, which may be a little past the one written.
    if back >= saved - saved.saturating_sub(start) / 4 {
        return Ok(());
    }
    Err(Finding::fault(
        "started_over",
        format!("it saved at step {saved}, but {when} it came back at step {back}"),
        "when $GODWIT_RESUME_FROM is not empty, load that folder, with the step, before \
         reporting any progress",
    ))
}
