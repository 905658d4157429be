//! A member is stopped by its own node, at once and whether or not the leader can be reached.
//!
//! The leader gives the same order when it hears, and a supervisor takes a repeat as nothing new.

use std::convert::Infallible;

use godwit_events::agent::{Assignment, MemberReport, Warning};
use godwit_events::spec::Resize;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, Interruption, StopManner};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::board::Outlook;
use crate::member::{Member, Wish};
use crate::supervisor::protocol::Order;

/// From TERM to KILL, for a job that cannot save when the host shuts down.
const TERM_GRACE: Span = Span::from_secs(10);

/// What a notice means for a member. It is kept on disk, for an agent that has heard no leader.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Response {
    Save {
        grace: Span,
    },
    /// It cannot save, and may yet finish.
    RunOn,
    /// Its job resizes live and carries on without it, which only the leader can arrange.
    AwaitLeader,
}

impl Response {
    pub(crate) fn of(assignment: &Assignment) -> Self {
        match &assignment.spec.checkpoint {
            _ if assignment.spec.resize == Resize::Live && assignment.rank > 0 => Self::AwaitLeader,
            Some(checkpoint) => Self::Save { grace: checkpoint.grace },
            None => Self::RunOn,
        }
    }
}

/// Returns when the member is dropped.
pub(crate) async fn heed(member: &Member) {
    let dropped = async {
        let _ = member.wish.subscribe().wait_for(|wish| matches!(wish, Wish::Dropped)).await;
    };
    tokio::select! {
        () = dropped => {}
        never = pass_on_notices(member) => match never {},
    }
}

async fn pass_on_notices(member: &Member) -> Infallible {
    // Neither wait can fail, since the member holds both senders.
    let _ = member.life().wait_for(|life| life.started).await;
    let mut outlooks = member.node.notices.subscribe();
    loop {
        let order = order_for(member, &outlooks.borrow_and_update());
        // This fails where the job has already ended.
        let _ = order.map(|order| order.send(&member.folder));
        let _ = outlooks.changed().await;
    }
}

fn order_for(member: &Member, outlook: &Outlook) -> Option<Order> {
    let left = Span::from(outlook.kill_at()? - Instant::now());
    match member.intent.on_notice {
        Response::Save { grace } => Some(Order::Stop {
            manner: StopManner::Save,
            reason: Interruption::Notice { node: member.node.name.clone() }.code().into(),
            within: left.min(grace),
        }),
        // The host is kept waiting, so the sooner it queues again the better.
        Response::RunOn if outlook.is_shutting_down => {
            Some(Order::Shutdown { within: left.min(TERM_GRACE) })
        }
        Response::RunOn | Response::AwaitLeader => None,
    }
}

/// A notice may be withdrawn, or its agent restarted, before any leader has heard of it. The exit
/// that it caused must then say for itself that the job is not to blame.
pub(crate) fn excused_report(member: &Member, beside: &[Option<Warning>]) -> MemberReport {
    let mut report = member.report();
    let Wish::Assigned(duty) = &*member.wish.borrow() else { return report };
    let is_explained = duty.assignment.stop.is_some()
        || duty.assignment.exited
        || matches!(beside, [Some(Warning::Reclaim { .. })]);
    if let Some(exit) = report.exit.as_mut().filter(|exit| !is_explained && was_cut_short(exit)) {
        exit.status = ExitStatus::NodeFault("it was stopped for a reclaim notice".into());
    }
    report
}

fn was_cut_short(exit: &Exit) -> bool {
    match exit.status {
        ExitStatus::Code(0) if exit.finished => false,
        ExitStatus::Code(_) | ExitStatus::Signal(_) | ExitStatus::NotRun => exit.stopped,
        _ => false,
    }
}
