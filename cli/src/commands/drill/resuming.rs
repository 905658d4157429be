//! Judging the second half of a drill: whether the job carried on from its checkpoint.

use godwit_events::{AttemptOutcome, Interruption};

use super::report::{Finding, Report};
use super::story::Run;

const REPORT_PROGRESS: &str = "write {\"step\": N} to $GODWIT_CONTROL_DIR/progress after each \
    step, as the Python package does; or compare the two attempts' output yourself";

pub(super) fn judge(before: &Run, after: &Run, report: &mut Report) -> Result<(), Finding> {
    after.disturbance().map_or(Ok(()), Err)?;
    report.resumed_step = after.first_step();
    check_for_failure(after).inspect_err(|_| report.carried_on = Some(false))?;
    compare_steps(before, report)
}

fn check_for_failure(run: &Run) -> Result<(), Finding> {
    let failure = run.failure().unwrap_or("failed".into());
    match run.outcome {
        Some(AttemptOutcome::Interrupted(Interruption::CheckpointDamaged { .. })) => {
            Err(Finding::fault(
                "unreadable_checkpoint",
                format!("on resuming, it {failure}"),
                "leave an entry alone once it is marked; if the job does, check the store with \
                 `godwit doctor`",
            ))
        }
        Some(AttemptOutcome::Failed { .. }) => Err(Finding::fault(
            "crashed_resuming",
            format!("on resuming, it {failure}"),
            "have it load the folder that $GODWIT_RESUME_FROM names, which is the entry itself and \
             lies outside $GODWIT_CHECKPOINT_DIR; save all that loading needs in that entry",
        )),
        _ => Ok(()),
    }
}

fn compare_steps(before: &Run, report: &mut Report) -> Result<(), Finding> {
    let doubt = |code, message: &str, remedy| Err(Finding::doubt(code, message, remedy));
    let (Some(first), Some(saved)) = (before.first_step(), report.saved_step) else {
        let message = "it reports no progress, so the drill cannot tell whether it carried on or \
                       started again";
        return doubt("no_progress", message, REPORT_PROGRESS);
    };
    let Some(resumed) = report.resumed_step else {
        let message = "it reported no progress after resuming; it may be loading, or may hang";
        return doubt("silent_after_resuming", message, "raise --warm-up, and see its output");
    };
    if saved <= first {
        let message = "its step did not rise before it saved, so a new start would look the same";
        return doubt("too_few_steps", message, "raise --warm-up");
    }
    // The saved step is the last that was reported, which may be a little past the one written.
    if *report.carried_on.insert(resumed >= saved - (saved - first) / 4) {
        return Ok(());
    }
    Err(Finding::fault(
        "started_over",
        format!("it saved at step {saved}, but came back at step {resumed}"),
        "when $GODWIT_RESUME_FROM is not empty, load that folder, with the step, before \
         reporting any progress",
    ))
}
