//! Judging whether the job saved when it was warned or asked, and in time.

use godwit_events::spec::CheckpointSpec;
use godwit_events::units::Span;
use godwit_events::{AttemptOutcome, ExitStatus, Interruption, StopReason, Timestamp};

use super::report::{Finding, Report, in_seconds};
use super::story::Run;
use crate::show::text::seconds;

/// Of Google Cloud and Azure.
const SHORTEST_USUAL_NOTICE: Span = Span::from_secs(30);
/// A node's deadline is the leader's, rounded.
const ROUNDING: Span = Span::from_millis(50);
const SAVE_LESS: &str = "save less, or have every rank write its own shard";

/// An error is a finding that leaves nothing to resume. `leftover` is what a node found in the
/// checkpoint folder that was not a checkpoint.
pub(super) fn judge(
    run: &Run,
    terms: &CheckpointSpec,
    leftover: Option<&str>,
    report: &mut Report,
) -> Result<(), Finding> {
    run.disturbance().map_or(Ok(()), Err)?;
    let (warned, deadline) = warning_of(run)?;
    let was_killed = run.exits.iter().any(|(at, exit)| {
        *at + ROUNDING >= deadline
            && !matches!(exit.status, ExitStatus::Code(0) | ExitStatus::NotRun)
    });
    let last_save = run.saves.last().and_then(|save| Some((save.written, save.end.as_ref()?)));
    let saves_since = run.saves.iter().filter(|save| save.written >= warned).count();
    if was_killed && (saves_since > 2 || kept_working(run, warned, terms.grace)) {
        return Err(ignored_stop(terms, "it worked on until it was killed"));
    }
    match last_save {
        Some((written, Ok((stored, checkpoint)))) if written >= warned => {
            report.save_s = Some(in_seconds(stored.since(warned)));
            report.write_s = Some(in_seconds(written.since(warned)));
            report.checkpoint_size = Some(checkpoint.size());
            report.saved_step = checkpoint.step.or(run.last_step());
            report_pace(written.since(warned), was_killed, terms, report);
            Ok(())
        }
        // It had just saved of its own accord, and had nothing to add.
        Some((_, Ok((_, checkpoint))))
            if checkpoint.step.is_some() && checkpoint.step >= run.last_step() && !was_killed =>
        {
            report.saved_step = checkpoint.step;
            Ok(())
        }
        Some((_, Err(why))) => Err(not_stored(why)),
        _ => Err(why_unsaved(run, terms, leftover, was_killed)),
    }
}

/// For a run that was asked to save and carry on when it had made this many saves.
pub(super) fn judge_request(run: &Run, saves_before: usize) -> Result<(), Finding> {
    match run.saves.get(saves_before).and_then(|save| save.end.as_ref()) {
        Some(Err(why)) => Err(not_stored(why)),
        _ if run.outcome.is_some() => check_killed(run),
        _ => Ok(()),
    }
}

/// Whether the run lasted until the drill killed it.
pub(super) fn check_killed(run: &Run) -> Result<(), Finding> {
    run.disturbance().map_or(Ok(()), Err)?;
    let has_just_saved = run.saves.last().is_some_and(|save| {
        run.exits.first().is_some_and(|(at, _)| at.since(save.written) < Span::from_secs(5))
    });
    match (&run.outcome, run.short_of_total()) {
        (Some(AttemptOutcome::Succeeded), Some((step, total))) if has_just_saved => {
            Err(Finding::fault(
                "exited_on_save",
                format!("when it was asked to save, it exited at step {step} of {total}"),
                "when $GODWIT_CONTROL_DIR/save appears, save, delete that file and carry on",
            ))
        }
        (Some(AttemptOutcome::Succeeded), _) => Err(Finding::advice(
            "not_killed",
            "it finished before it could be killed with no warning",
            "give it more work",
        )),
        (Some(AttemptOutcome::Failed { .. }), _) => Err(Finding::fault(
            "crashed_saving",
            format!("when it was asked to save, it {}", run.failure().unwrap_or("failed".into())),
            "mend the code that runs when $GODWIT_CONTROL_DIR/save appears",
        )),
        _ => Ok(()),
    }
}

pub(super) fn ignored_request(waited: Span) -> Finding {
    Finding::advice(
        "ignored_save",
        format!(
            "it did not save within {waited} of being asked to, so a node that vanishes with no \
             warning costs all its work since it last saved by itself"
        ),
        "save when $GODWIT_CONTROL_DIR/save appears, and delete that file; or, if it saves on a \
         schedule of its own, set checkpoint.every: never",
    )
}

pub(super) fn marked_too_soon(what: &str, terms: &CheckpointSpec) -> Finding {
    Finding::fault(
        "marked_too_soon",
        format!("it marked its checkpoint complete before it was: {what}"),
        format!("create {} last, once every rank has closed its files", terms.complete),
    )
}

fn not_stored(why: &str) -> Finding {
    Finding::fault(
        "unreadable_checkpoint",
        format!("its checkpoint could not be stored: {why}"),
        "leave an entry alone once it is marked, and keep in it only files that the job's user can \
         read and links that stay inside it",
    )
}

/// When the drill warned it, and its deadline, if it then stopped as a job that is to run again.
fn warning_of(run: &Run) -> Result<(Timestamp, Timestamp), Finding> {
    let suspended = StopReason::Interrupted(Interruption::Suspended);
    let stop = run.stop.as_ref().filter(|(_, order)| order.reason == suspended);
    match (&run.outcome, stop, run.short_of_total()) {
        (Some(AttemptOutcome::Succeeded), Some(_), Some((step, total)))
            if run.exits.iter().any(|(_, exit)| exit.stopped) =>
        {
            Err(Finding::fault(
                "false_finish",
                format!(
                    "when it was warned, at step {step} of {total}, it said that it had finished, \
                     so it would never run again"
                ),
                "create $GODWIT_CONTROL_DIR/finished only after the last step, and not after a stop",
            ))
        }
        (Some(AttemptOutcome::Succeeded), ..) => Err(Finding::obstacle(
            "too_short",
            "it finished before it could be stopped",
            "give it more work, or lower --warm-up",
        )),
        (Some(AttemptOutcome::Interrupted(_)), Some((warned, order)), _) => {
            Ok((*warned, order.deadline))
        }
        _ => Err(Finding::fault(
            "failed_to_run",
            format!("before any warning, it {}", run.failure().unwrap_or("failed".into())),
            "get it to run with `godwit submit` first",
        )),
    }
}

/// Whether it took as many steps after the warning as half of its grace has room for.
fn kept_working(run: &Run, warned: Timestamp, grace: Span) -> bool {
    let mut before = run.progress.iter().filter(|(at, _)| *at <= warned);
    let (Some((from, first)), Some((to, last))) = (before.next(), before.next_back()) else {
        return false;
    };
    let per_ms = last.step.saturating_sub(first.step) as f64 / to.since(*from).0.max(1) as f64;
    let more = run.last_step().unwrap_or(0).saturating_sub(last.step) as f64;
    more > 1.0 + per_ms * (warned.since(*to) + grace / 2).0 as f64
}

fn ignored_stop(terms: &CheckpointSpec, how: &str) -> Finding {
    let remedy = match terms.signal {
        Some(signal) => format!("have its handler of {signal} make it save and exit"),
        None => "look for $GODWIT_CONTROL_DIR/stop between steps, then save and exit; or, if it \
                 handles a signal, name that in checkpoint.signal"
            .into(),
    };
    let grace = terms.grace;
    Finding::fault(
        "ignored_stop",
        format!("it did not heed the warning: {how}, {grace} later"),
        remedy,
    )
}

fn why_unsaved(
    run: &Run,
    terms: &CheckpointSpec,
    leftover: Option<&str>,
    was_killed: bool,
) -> Finding {
    let CheckpointSpec { grace, complete, .. } = terms;
    let exits = || run.exits.iter().map(|(_, exit)| exit);
    let was_signalled = |code| (129..=143).contains(&code) && !matches!(code, 134..=137 | 139);
    let died_of_signal = terms
        .signal
        .filter(|_| exits().any(|exit| exit.status.shell_code().is_some_and(was_signalled)));
    let has_error = exits().any(|exit| exit.error.as_ref().is_some_and(|error| !error.is_echo));
    // A launcher may exit 1 after a good save, so with a leftover a status alone proves nothing.
    let crash = run.failure().filter(|_| has_error || leftover.is_none());
    match (leftover, died_of_signal, crash) {
        (Some(left), ..) if was_killed => Finding::fault(
            "slow_save",
            format!("it was still saving when its {grace} of grace ran out: {left}"),
            format!("raise checkpoint.grace, or {SAVE_LESS}"),
        ),
        (None, ..) if was_killed => ignored_stop(
            terms,
            "it had written nothing in $GODWIT_CHECKPOINT_DIR when it was killed",
        ),
        (_, Some(signal), _) => Finding::fault(
            "no_signal_handler",
            format!("it died of the {signal} that was meant to make it save"),
            format!(
                "install a handler of {signal} as it starts, or remove checkpoint.signal; if it \
                 was still starting, raise --warm-up"
            ),
        ),
        (_, _, Some(failure)) => Finding::fault(
            "crashed_saving",
            format!("when it was warned, it saved nothing and {failure}"),
            "mend the code that runs on a stop; the job's output shows the error",
        ),
        (Some(left), ..) => Finding::fault(
            "wrong_marker",
            format!("it saved, but what it wrote does not count as complete: {left}"),
            format!(
                "write each checkpoint as a folder, and create {complete} in it last; or name the \
                 file that it does write last in checkpoint.complete"
            ),
        ),
        (None, ..) => Finding::fault(
            "saved_elsewhere",
            "it exited when it was warned, but wrote nothing new in $GODWIT_CHECKPOINT_DIR",
            "have it save before it exits, to a new folder in $GODWIT_CHECKPOINT_DIR; Godwit \
             keeps nothing that is written elsewhere",
        ),
    }
}

fn report_pace(write: Span, was_killed: bool, terms: &CheckpointSpec, report: &mut Report) {
    let grace = terms.grace;
    if was_killed {
        report.add(Finding::advice(
            "no_exit",
            format!("it saved but did not exit, and so held its GPUs for all {grace} of its grace"),
            "exit after the save that a stop asks for; if this was only a routine save, it does not \
             heed a stop at all",
        ));
    } else if write > grace / 2 {
        report.add(Finding::advice(
            "tight_grace",
            format!("writing took {}, over half of its {grace} of grace", write.rounded()),
            "raise checkpoint.grace, since a busy node or a later step may be slower",
        ));
    }
}

/// The grace only has to cover the writing. A notice must cover the storing too.
pub(super) fn compare_with(notice: Option<Span>, may_use_spot: bool, report: &mut Report) {
    report.notice_s = notice.map(in_seconds);
    let Some(save) = report.save_s else { return };
    let took = format!("its save takes {}", seconds(save));
    let remedy = format!("{SAVE_LESS}; or set a short checkpoint.every, or placement.spot: never");
    match notice {
        Some(notice) if save > in_seconds(notice) => {
            let message = format!("{took}, but the machine is gone {notice} after a notice");
            report.add(Finding::fault("slower_than_notice", message, remedy));
        }
        None if may_use_spot && save > in_seconds(SHORTEST_USUAL_NOTICE) => {
            let message = format!("{took}, and some clouds give {SHORTEST_USUAL_NOTICE} of notice");
            report.add(Finding::advice("slower_than_some_notices", message, remedy));
        }
        _ => {}
    }
}
