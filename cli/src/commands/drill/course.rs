//! The steps of a drill. To the job, a suspension is the same as a notice, and one with no time to
//! save is the same as a lost node. Neither needs an admin.

use anyhow::Result;
use godwit_events::api::{Resume, Save, Suspend, SuspendNow};
use godwit_worker_agent::{MARKED_TOO_SOON, NOT_A_CHECKPOINT, NOT_PROGRESS};

use super::report::{Finding, Report, in_seconds};
use super::story::Story;
use super::trial::{Halt, Notes, Trial};
use super::{resuming, saving};
use crate::show;

pub(super) async fn run(trial: &mut Trial, report: &mut Report) -> Result<()> {
    let steps = async {
        start(trial, report).await?;
        let notes = warn(trial, report).await?;
        resume(trial, 1).await?;
        let unread = notes.after(NOT_PROGRESS).map(String::from);
        if let Some(doubt) = resuming::after_warning(&trial.story.runs, unread, report)? {
            report.add(doubt);
        }
        ask_to_save(trial, report).await?;
        kill(trial).await?;
        resume(trial, 2).await?;
        Ok(resuming::after_kill(&trial.story.runs, report)?)
    };
    match steps.await {
        Ok(()) => {}
        Err(Halt::Found(finding)) => report.add(finding),
        Err(Halt::Error(error)) => return Err(error),
    }
    Ok(())
}

async fn start(trial: &mut Trial, report: &mut Report) -> Result<(), Halt> {
    report.grace_s = Some(in_seconds(trial.terms.checkpoint.grace));
    trial.wait_for_room().await?;
    let id = *report.job.insert(trial.submit().await?);
    show::remark(format!("submitted job {id}"));
    trial.let_it_work(0).await?;
    report.job = Some(trial.story.runs[0].id.job);
    Ok(())
}

/// Gives the notes of the run that it warned.
async fn warn(trial: &mut Trial, report: &mut Report) -> Result<Notes, Halt> {
    let grace = trial.terms.checkpoint.grace;
    if trial.story.runs[0].outcome.is_none() {
        show::remark(format!("warning it; it is killed if it still runs in {grace}"));
        trial.order(Suspend).await?;
        until_stored(trial, |story| story.runs[0].outcome.is_some()).await?;
    }
    let first = &trial.story.runs[0];
    let notes = trial.notes(first).await?;
    if let Some(what) = notes.after(MARKED_TOO_SOON) {
        return Err(saving::marked_too_soon(what, &trial.terms.checkpoint).into());
    }
    saving::judge(first, &trial.terms.checkpoint, notes.after(NOT_A_CHECKPOINT), report)?;
    saving::compare_with(trial.notice().await?, trial.may_use_spot, report);
    Ok(notes)
}

async fn resume(trial: &mut Trial, run: usize) -> Result<(), Halt> {
    trial.wait_for_room().await?;
    show::remark("resuming it");
    trial.order(Resume).await?;
    trial.let_it_work(run).await
}

/// As `checkpoint.every` would, so that the kill finds a save that no stop asked for.
async fn ask_to_save(trial: &mut Trial, report: &mut Report) -> Result<(), Halt> {
    let before = trial.story.runs[1].saves.len();
    let is_over = |story: &Story| story.runs[1].outcome.is_some();
    if trial.is_asked_to_save && !is_over(&trial.story) {
        show::remark("asking it to save and carry on");
        trial.order(Save).await?;
        let patience = trial.terms.checkpoint.grace.min(trial.terms.warm_up);
        if trial.follow(patience, |s| is_over(s) || s.runs[1].saves.len() > before).await? {
            let has_ended =
                |s: &Story| s.runs[1].saves.get(before).is_some_and(|s| s.end.is_some());
            until_stored(trial, |story| is_over(story) || has_ended(story)).await?;
            // Another step shows that it did not take the request for a stop.
            let steps = trial.story.runs[1].progress.len();
            trial.follow(patience, |s| is_over(s) || s.runs[1].progress.len() > steps).await?;
        } else {
            report.add(saving::ignored_request(patience));
        }
    }
    Ok(saving::judge_request(&trial.story.runs[1], before)?)
}

async fn kill(trial: &mut Trial) -> Result<(), Halt> {
    show::remark("killing it with no warning");
    trial.order(SuspendNow).await?;
    until_stored(trial, |story| story.runs[1].outcome.is_some()).await?;
    Ok(saving::check_killed(&trial.story.runs[1])?)
}

async fn until_stored(trial: &mut Trial, holds: impl Fn(&Story) -> bool) -> Result<(), Halt> {
    let timeout = trial.terms.timeout;
    if trial.follow(trial.terms.checkpoint.grace + timeout, holds).await? {
        return Ok(());
    }
    let message = format!("its save was still not stored {timeout} after the grace");
    let remedy = "check the store with `godwit doctor`, or raise --timeout";
    Err(Finding::obstacle("not_stored", message, remedy).into())
}
