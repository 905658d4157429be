//! A member's command, from set-up to exit. It is started at most once, by whichever agent.

use std::fs;
use std::io;
use std::path::PathBuf;

use godwit_artifacts::StoreError;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use tokio::time::Instant;

use super::{Duty, Member, Wish, blocking, environment, until};
use crate::checkpoints::{is_entry_name, shared};
use crate::records;
use crate::runner::Running;
use crate::supervisor::note_in;
use crate::supervisor::protocol::{Fate, Order, bare_exit};
use crate::text::clip;

pub(super) async fn live(member: &Member) {
    let exit = run(member).await.unwrap_or_else(|status| record_own_exit(member, status));
    let fate = Fate::read(&member.folder.fate());
    if fate.main.is_some() {
        mark_started(member);
    }
    tracing::info!("attempt {} {}", member.intent.attempt, exit.status);
    // One that never ran may have had no folder to record that in.
    let is_whole = fate.exit.is_some() || exit.status == ExitStatus::NotRun;
    member.life.send_modify(|life| (life.exit, life.output_is_whole) = (Some(exit), is_whole));
    member.printed.send_replace(());
}

/// An error is an end that no supervisor saw.
async fn run(member: &Member) -> Result<Exit, ExitStatus> {
    let Member { node, folder, .. } = member;
    if let Some(running) = node.runner.recover(folder).map_err(local_fault)? {
        return follow(member, running).await;
    }
    if let Some(exit) = Fate::read(&folder.fate()).exit {
        return Ok(exit);
    }
    let duty = until(&member.wish, |wish| match wish {
        Wish::Unknown => None,
        Wish::Assigned(duty) => Some(Ok(duty.clone())),
        Wish::Dropped => Some(Err(ExitStatus::NotRun)),
    })
    .await?;
    let assignment = &duty.assignment;
    if assignment.exited || (assignment.started && !duty.is_idle()) {
        return Ok(bare_exit(ExitStatus::NodeFault("the node has lost its record of it".into())));
    }
    record_intent(member).map_err(local_fault)?;
    let resume_from = tokio::select! {
        biased;
        () = stop_ordered(member) => return Err(ExitStatus::NotRun),
        ready = set_up(member, &duty) => ready?,
    };
    let env = environment::of(
        assignment,
        &node.name,
        &environment::Places {
            checkpoints: duty.shared_checkpoints().unwrap_or_else(|| folder.checkpoints()),
            control: folder.control(),
            resume_from,
        },
    );
    let running = node.runner.start(folder, &assignment.spec, env).map_err(local_fault)?;
    follow(member, running).await
}

fn record_intent(member: &Member) -> io::Result<()> {
    let folder = &member.folder;
    [folder.0.clone(), folder.control(), folder.checkpoints()]
        .iter()
        .try_for_each(fs::create_dir_all)?;
    records::write(&folder.intent(), &member.intent)
}

async fn stop_ordered(member: &Member) {
    until(&member.wish, |wish| match wish {
        Wish::Assigned(duty) => duty.stop_by.map(drop),
        Wish::Unknown => None,
        Wish::Dropped => Some(()),
    })
    .await;
}

/// Returns the restored entry, if any, once the command may start. An idle member stays here.
async fn set_up(member: &Member, duty: &Duty) -> Result<Option<PathBuf>, ExitStatus> {
    let resume_from = if duty.is_idle() { None } else { fetch(member, duty).await? };
    for predecessor in &duty.predecessors {
        // An error means that it has been cleared away altogether.
        let _ = predecessor.clone().wait_for(|life| life.exit.is_some()).await;
    }
    if duty.is_idle() {
        mark_started(member);
        std::future::pending::<()>().await;
    }
    Ok(resume_from)
}

async fn fetch(member: &Member, duty: &Duty) -> Result<Option<PathBuf>, ExitStatus> {
    let (folder, assignment) = (&member.folder, &duty.assignment);
    let (tenant, job) = (&assignment.tenant, assignment.attempt.job);
    let store = member.node.store().await;
    if let Some(path) = duty.shared_checkpoints() {
        let cluster = duty.stamp.cluster;
        let made = blocking(move || shared::claim(&path, cluster).map_err(|e| (path, e))).await;
        made.map_err(|(path, error)| {
            ExitStatus::CannotStart(clip(format!("checkpoint.path: {path:?}: {error}")))
        })?;
    }
    let (workdirs, work) = (store.workdirs(), folder.work());
    match assignment.workdir {
        None => fs::create_dir_all(work).map_err(local_fault)?,
        Some(id) => match member.persist(|| workdirs.unpack(tenant, id, &work)).await {
            Ok(()) => {}
            Err(own @ StoreError::Local { .. }) => return Err(ExitStatus::NodeFault(clip(own))),
            Err(why) => return Err(ExitStatus::CannotStart(clip(format!("workdir: {why}")))),
        },
    }
    let Some(checkpoint) = &assignment.resume else { return Ok(None) };
    if !is_entry_name(&checkpoint.entry) {
        return Err(ExitStatus::CheckpointDamaged("its name is not that of an entry".into()));
    }
    fs::create_dir_all(folder.resume()).map_err(local_fault)?;
    let (checkpoints, dest) = (store.checkpoints(), folder.resume().join(&checkpoint.entry));
    match member.persist(|| checkpoints.restore(tenant, job, checkpoint, &dest)).await {
        Ok(entry) => Ok(Some(entry)),
        Err(StoreError::Damaged(why)) => Err(ExitStatus::CheckpointDamaged(clip(why))),
        Err(other) => Err(ExitStatus::NodeFault(clip(other))),
    }
}

/// Passes stop orders down and news up, until the command has ended.
async fn follow(member: &Member, mut running: Running) -> Result<Exit, ExitStatus> {
    let mut wishes = member.wish.subscribe();
    wishes.mark_changed();
    loop {
        if !member.life.borrow().started && running.has_started() {
            mark_started(member);
        }
        tokio::select! {
            more = running.next_news() => match more {
                true => member.printed.send_replace(()),
                false => return running.exit().await.map_err(local_fault),
            },
            Ok(()) = wishes.changed() => {
                if let Some(order) = stop_order(&wishes.borrow()) {
                    running.order(&order);
                }
            }
        }
    }
}

fn stop_order(wish: &Wish) -> Option<Order> {
    let (manner, reason, within) = match wish {
        Wish::Unknown => return None,
        Wish::Dropped => (StopManner::Terminate, "dropped", Span::ZERO),
        Wish::Assigned(duty) => {
            let stop = duty.assignment.stop.as_ref()?;
            (stop.manner, stop.reason.code(), (duty.stop_by? - Instant::now()).into())
        }
    };
    Some(Order::Stop { manner, reason: reason.into(), within })
}

fn mark_started(member: &Member) {
    member.life.send_modify(|life| life.started = true);
    member.amend_report(|report| report.started = true);
}

fn record_own_exit(member: &Member, status: ExitStatus) -> Exit {
    if status != ExitStatus::NotRun {
        note_in(&member.folder.output(), &format!("the job {status}"));
    }
    let exit = bare_exit(status);
    let fate = Fate { main: None, exit: Some(exit.clone()) };
    if let Err(error) = fate.write(&member.folder.fate()) {
        member.warn(&format!("cannot record its end: {error}"));
    }
    exit
}

fn local_fault(error: io::Error) -> ExitStatus {
    ExitStatus::NodeFault(clip(format!("cannot run the job: {error}")))
}
