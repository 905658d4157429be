//! The members on this node. Each has a task of its own, and a set only changes what is wished of it.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use anyhow::Context;
use godwit_bus::{Bus, BusError};
use godwit_events::agent::{AssignmentSet, MemberReport, Warning};
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::planted::Bug;
use godwit_events::units::Span;
use godwit_events::{AttemptId, Rank};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::exec::{self, Line};
use crate::folder::{Folder, remove_tree};
use crate::member::{Duty, Intent, Member, Node};
use crate::records;
use crate::supervisor::protocol::Order;
use crate::telemetry::tell;

pub(crate) struct Roster {
    node: Arc<Node>,
    current: BTreeMap<(AttemptId, Rank), Arc<Member>>,
    /// Dropped, and not yet cleared away. These may still hold GPUs.
    leaving: Vec<Arc<Member>>,
    tasks: JoinSet<Arc<Member>>,
    /// At most one task, which answers the steps of exec sessions.
    calls: JoinSet<()>,
}

impl Roster {
    /// Takes up whatever an earlier agent left in the data folder.
    pub(crate) fn adopt(node: Arc<Node>) -> io::Result<Self> {
        let folders = Folder::all(&node.attempts)?;
        let (current, leaving, tasks, calls) = Default::default();
        let mut roster = Self { node, current, leaving, tasks, calls };
        for folder in folders {
            match records::read::<Intent>(&folder.intent()) {
                Ok(Some(intent)) => roster.adopt_one(intent, folder),
                // Left by a power loss, or by a crash while the folder was made or deleted.
                unreadable => {
                    if let Err(error) = unreadable {
                        tracing::warn!("giving up the attempt in {:?}: {error}", folder.0);
                    }
                    let _ = Order::Shutdown { within: Span::ZERO }.send(&folder);
                    if let Err(error) = remove_tree(&folder.0) {
                        tracing::warn!("cannot remove {:?}: {error}", folder.0);
                    }
                }
            }
        }
        Ok(roster)
    }

    fn adopt_one(&mut self, intent: Intent, folder: Folder) {
        let seat = intent.seat();
        let unwanted = folder.dropped().exists() || self.current.contains_key(&seat);
        tell!(info, intent, "adopting attempt {}", intent.attempt);
        let member = Member::new(Arc::clone(&self.node), intent, folder);
        if unwanted {
            self.dismiss(Arc::clone(&member));
        } else {
            self.current.insert(seat, Arc::clone(&member));
        }
        self.tend(member);
    }

    fn tend(&mut self, member: Arc<Member>) {
        self.node.line.add(&member);
        self.tasks.spawn(exec::tend(member));
    }

    pub(crate) async fn take_calls(&mut self, bus: &Bus) -> Result<(), BusError> {
        self.calls.spawn(Line::open(&self.node, bus).await?);
        Ok(())
    }

    pub(crate) fn apply(&mut self, set: AssignmentSet) {
        let now = Instant::now();
        let wanted: HashSet<_> = set.assignments.iter().map(|a| (a.attempt, a.rank)).collect();
        let unwanted: Vec<_> = self.current.extract_if(.., |id, _| !wanted.contains(id)).collect();
        unwanted.into_iter().for_each(|(_, member)| self.dismiss(member));

        for assignment in set.assignments {
            let in_the_way = self.leaving.iter().filter(|old| old.intent.blocks(&assignment));
            let in_the_way = in_the_way.filter(|_| !Bug::StartOnBusyGpus.is_planted());
            let duty = Duty {
                predecessors: in_the_way.map(|old| old.life()).collect(),
                stamp: set.stamp,
                incarnation: set.incarnation,
                stop_by: (assignment.stop.as_ref())
                    .map(|stop| now + stop.deadline.since(set.sent_at).as_duration()),
                assignment,
            };
            let seat = (duty.assignment.attempt, duty.assignment.rank);
            if let Some(member) = self.current.get(&seat) {
                member.assign(duty);
                continue;
            }
            let intent = Intent::of(&duty.assignment);
            let folder = Folder::new(&self.node.attempts, intent.attempt);
            let member = Member::new(Arc::clone(&self.node), intent, folder);
            member.assign(duty);
            self.current.insert(seat, Arc::clone(&member));
            self.tend(member);
        }
    }

    fn dismiss(&mut self, member: Arc<Member>) {
        member.dismiss();
        self.leaving.push(member);
    }

    pub(crate) fn dismiss_all(&mut self) {
        std::mem::take(&mut self.current).into_values().for_each(|member| self.dismiss(member));
    }

    /// Returns once the processes of every member are gone.
    pub(crate) async fn kill_all(&mut self) {
        self.dismiss_all();
        for member in &self.leaving {
            let _ = member.life().wait_for(|life| life.log_settled).await;
        }
    }

    /// Waits for a dropped member to be cleared away. Safe to cancel.
    pub(crate) async fn forget_next(&mut self) -> anyhow::Result<()> {
        let Some(ended) = self.tasks.join_next().await else { return std::future::pending().await };
        // An untended job would hang for ever, whereas the next agent adopts it.
        let gone = ended.context("the task that tends a job failed")?;
        self.leaving.retain(|member| !Arc::ptr_eq(member, &gone));
        Ok(())
    }

    pub(crate) fn reports(&self, beside: &[Option<Warning>]) -> Vec<MemberReport> {
        let gpus = &self.node.gpus;
        self.current
            .values()
            .map(|member| {
                gpus.annotate(&member.folder, crate::notices::excused_report(member, beside))
            })
            .collect()
    }

    pub(crate) fn awaits_leader(&self) -> bool {
        self.current.values().any(|member| member.awaits_leader())
    }

    pub(crate) fn find(&self, attempt: AttemptId, rank: Rank) -> Result<Arc<Member>, ApiError> {
        let leaving = || self.leaving.iter().find(|member| member.intent.seat() == (attempt, rank));
        self.current.get(&(attempt, rank)).or_else(leaving).cloned().ok_or_else(|| {
            let message = format!("{} has no attempt {attempt}", self.node.name);
            ApiError::new(ErrorCode::NotFound, message)
        })
    }
}
