//! A member's command, from set-up to exit. It is started at most once, by whichever agent.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use godwit_artifacts::User;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use tokio::time::Instant;

use super::set_up::{Ready, set_up};
use super::{Duty, Member, Wish, blocking, environment, lease, until};
use crate::containers::Blueprint;
use crate::exec;
use crate::records;
use crate::runner::{self, Running, Surroundings};
use crate::supervisor::note_in;
use crate::supervisor::protocol::{Fate, Order, bare_exit};
use crate::telemetry::{Step, tell};
use crate::text::clip;

pub(super) async fn live(member: &Member) {
    let exit = run(member).await.unwrap_or_else(|status| record_own_exit(member, status));
    let exit = member.node.gpus.release(&member.folder, exit).await;
    let exit = exec::excuse_holder(&member.folder, exit);
    let fate = Fate::read(&member.folder.fate());
    if fate.started {
        mark_started(member);
    }
    tell!(info, member.intent, "attempt {} {}", member.intent.attempt, exit.status);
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
    if assignment.exited || assignment.started {
        return Ok(bare_exit(ExitStatus::NodeFault("the node has lost its record of it".into())));
    }
    record_intent(member).map_err(local_fault)?;
    let Ready { pass, resume_from } = tokio::select! {
        biased;
        () = stop_ordered(member) => return Err(ExitStatus::NotRun),
        ready = node.telemetry.step(Step::SetUp, assignment, set_up(member, &duty)) => ready?,
    };
    let (own, asked) = (folder.clone(), Arc::clone(&duty));
    let prepare =
        move || runner::prepare(&own, &pass, &asked.assignment.spec).map(|env| (pass, env));
    let (pass, inherited) = blocking(prepare).await.map_err(local_fault)?;
    let uid = pass.user().map_or(rustix::process::geteuid().as_raw(), |user| user.uid);
    let grant = node.gpus.claim(folder, assignment, uid).await?;
    let mut env = environment::of(
        assignment,
        &node.name,
        &environment::Places {
            checkpoints: duty.shared_checkpoints().unwrap_or_else(|| folder.checkpoints()),
            control: folder.control(),
            resume_from,
        },
    );
    env.extend(grant.env.clone());
    let spec = exec::arrange(member, &duty, pass.user(), &mut env).await?;
    let container = plan_container(member, &duty, pass.user(), grant.env).await?;
    let closed_devices = grant.forbidden_devices;
    let lease = tokio::select! {
        biased;
        lease = lease::obtain(member, &duty) => lease,
        () = stop_ordered(member) => return Err(ExitStatus::NotRun),
    };
    let surroundings = Surroundings { pass, inherited, env, closed_devices, container, lease };
    let running = match node.runner.start(folder, &spec, surroundings) {
        Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => {
            let why = "secrets: together they are more than a process can be given; name fewer";
            return Err(ExitStatus::CannotStart(why.into()));
        }
        running => running.map_err(local_fault)?,
    };
    follow(member, running).await
}

async fn plan_container(
    member: &Member,
    duty: &Arc<Duty>,
    user: Option<User>,
    granted: BTreeMap<String, String>,
) -> Result<Option<Blueprint>, ExitStatus> {
    if duty.assignment.spec.image.is_none() {
        return Ok(None);
    }
    let (node, folder, duty) = (Arc::clone(&member.node), member.folder.clone(), Arc::clone(duty));
    blocking(move || node.runner.containers.plan(&folder, &duty.assignment.spec, user, &granted))
        .await
}

fn record_intent(member: &Member) -> io::Result<()> {
    member.folder.create()?;
    records::write(&member.folder.intent(), &member.intent)
}

async fn stop_ordered(member: &Member) {
    until(&member.wish, |wish| match wish {
        Wish::Assigned(duty) => duty.stop_by.map(drop),
        Wish::Unknown => None,
        Wish::Dropped => Some(()),
    })
    .await;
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
                false => {
                    let exit = running.exit().await.map_err(local_fault)?;
                    crate::checkpoints::note_leftovers(member, &exit).await;
                    return Ok(exit);
                }
            },
            Ok(()) = wishes.changed() => {
                if let Some(order) = stop_order(&wishes.borrow(), member.life.borrow().started) {
                    running.order(&order);
                }
            }
        }
    }
}

fn stop_order(wish: &Wish, has_started: bool) -> Option<Order> {
    let (manner, reason, within) = match wish {
        Wish::Unknown => return None,
        Wish::Dropped => (StopManner::Terminate, "dropped", Span::ZERO),
        Wish::Assigned(duty) if has_started && exec::is_dismissed(duty) => return None,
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
    let fate = Fate { exit: Some(exit.clone()), ..Fate::default() };
    if let Err(error) = fate.write(&member.folder.fate()) {
        member.warn(&format!("cannot record its end: {error}"));
    }
    exit
}

pub(super) fn local_fault(error: io::Error) -> ExitStatus {
    ExitStatus::NodeFault(clip(format!("cannot run the job: {error}")))
}
