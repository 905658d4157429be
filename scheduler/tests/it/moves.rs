//! What must hold of every resize, preemption and move.

use std::collections::BTreeSet;

use godwit_events::api::{AttemptState, NodeState, WaitReason};
use godwit_events::spec::Resize;
use godwit_events::units::Span;
use godwit_events::{
    Batch, Event, ExitStatus, HoldKind, Interruption, JobId, NodeName, StopReason, Timestamp,
};
use godwit_scheduler::{Input, State, replan};

use crate::checks::holds;
use crate::cluster::Cluster;
use crate::show::{Narrator, is_detail};

pub(crate) fn sizes_are_legal(state: &State, batch: &Batch) {
    for event in &batch.events {
        let (job, shares): (JobId, Vec<u32>) = match event {
            Event::AttemptPlaced { attempt, seats, .. } => {
                (attempt.job, seats.iter().map(|seat| seat.gpus.len() as u32).collect())
            }
            Event::MembersJoined { attempt, .. } | Event::MemberDismissed { attempt, .. } => {
                let view = state.job_view(attempt.job, batch.at).unwrap();
                let (range, gpus) =
                    (view.spec.gpu_range(), view.attempts[attempt.number as usize - 1].gpus);
                assert!((range.min..=range.max).contains(&gpus), "{event:?}");
                continue;
            }
            Event::HoldPlaced { job, hold } => (*job, hold.shares.iter().map(|s| s.gpus).collect()),
            _ => continue,
        };
        let spec = state.job_view(job, batch.at).unwrap().spec;
        let range = spec.gpu_range();
        // What a live job holds may be only what it is about to gain.
        let is_gain = spec.resize == Resize::Live && matches!(event, Event::HoldPlaced { .. });
        assert!(
            (if is_gain { 1 } else { range.min }..=range.max).contains(&shares.iter().sum()),
            "{event:?}"
        );
        assert!(
            spec.gpus_per_node.is_none_or(|each| shares.iter().all(|n| *n == each)),
            "{event:?}"
        );
    }
}

/// Each node has room for all that is promised on it once the jobs that are stopping have left,
/// and a destination is held only while there is a stop to wait for.
pub(crate) fn destinations_are_sound(state: &State, log: &[Batch], now: Timestamp) {
    let mut holds = holds(log);
    holds.retain(|_, hold| hold.kind == HoldKind::Destination);
    let members = |node: &NodeName| {
        state.assignments(node, now).unwrap().assignments.into_iter().filter(|m| !m.exited)
    };
    for (id, hold) in &holds {
        let job = state.job_view(*id, now).unwrap();
        let is_leaving = job.attempts.last().is_some_and(|attempt| {
            attempt.state == AttemptState::Stopping && attempt.cause.is_some()
        });
        // At a limit, the jobs that it waits for may be anywhere.
        let is_bound = state
            .tenants()
            .lineage(&job.tenant)
            .any(|(_, t)| t.max_running.is_some() || !t.limit.0.is_empty());
        let is_awaited =
            |node: &&NodeName| is_bound || hold.shares.iter().any(|s| s.node == **node);
        let is_blocked = (job.waiting == Some(WaitReason::Moving)
            || job.spec.resize == Resize::Live)
            && state.live_nodes().filter(is_awaited).flat_map(members).any(|m| m.stop.is_some());
        let is_fenced = job.waiting == Some(WaitReason::Lease);
        assert!(is_leaving || is_blocked || is_fenced, "job {id} has no use for its destination");

        for share in &hold.shares {
            let node = state.node_views().into_iter().find(|node| node.name == share.node).unwrap();
            let cards = || node.gpus.iter().filter(|gpu| gpu.model == hold.model);
            let mut taken = BTreeSet::new();
            let mut take = |uuid: &String| {
                usize::from(cards().any(|gpu| gpu.uuid == *uuid) && taken.insert(uuid.clone()))
            };
            let staying = members(&node.name).filter(|member| member.stop.is_none());
            let staying: Vec<_> = staying
                .map(|member| (member.gpus.iter().map(&mut take).sum(), member.spec))
                .collect();
            let arriving = holds.iter().filter_map(|(other, theirs)| {
                let gpus = theirs.shares.iter().find(|share| share.node == node.name)?.gpus;
                let gpus = match &theirs.berth {
                    Some(berth) => take(&node.gpus[usize::from(berth.gpu)].uuid),
                    None if theirs.model == hold.model => gpus as usize,
                    None => 0,
                };
                Some((gpus, state.job_view(*other, now)?.spec))
            });
            let staying = staying.into_iter();
            let (gpus, cpus, memory) = staying.chain(arriving).fold((0, 0, 0), |sum, (n, spec)| {
                (sum.0 + n, sum.1 + spec.cpus.0, sum.2 + spec.memory.0)
            });
            let fits = gpus <= cards().count() && cpus <= node.cpus.0 && memory <= node.memory.0;
            assert!(fits, "{} is overbooked", node.name);
        }
    }
}

/// The jobs that a re-optimisation told to stop, each with the cause.
fn stopped(batch: &Batch) -> impl Iterator<Item = (JobId, &Interruption)> {
    use Interruption::{Migrated, Preempted, Resized};
    batch.events.iter().filter_map(|event| match event {
        Event::StopRequested { attempt, order } => match &order.reason {
            StopReason::Interrupted(cause @ (Preempted { .. } | Resized { .. } | Migrated)) => {
                Some((attempt.job, cause))
            }
            _ => None,
        },
        _ => None,
    })
}

/// Scripts check the exact times. This is the bound that holds whatever has been measured.
pub(crate) fn minimum_runs_are_kept(before: &State, batch: &Batch) {
    let policy = before.policy();
    let least = policy.restart_cost.min(Span::from_secs(10)) * policy.min_run_factor.min(1).into();
    for (id, _) in stopped(batch) {
        let placed_at = before.job_view(id, batch.at).unwrap().attempts.last().unwrap().placed_at;
        assert!(batch.at.since(placed_at) >= least, "job {id} had only just started");
    }
}

/// If the stopped jobs now exit and nothing else happens, every job that they made way for starts.
pub(crate) fn nobody_is_stopped_in_vain(cluster: &Cluster, batch: &Batch) {
    if stopped(batch).next().is_none() || has_unheard_node(cluster) {
        return;
    }
    let mut future = cluster.clone();
    future.finish_stopping();
    let later = future.log[cluster.log.len() - 1..].iter().flat_map(|batch| &batch.events);
    for (id, cause) in stopped(batch) {
        let heir = match cause {
            Interruption::Preempted { by } => by.expect("somebody takes its GPUs"),
            _ => id,
        };
        let is_served = |event: &Event| {
            matches!(
                event,
                Event::AttemptPlaced { .. }
                    | Event::MembersJoined { .. }
                    | Event::JobFinished { .. }
            ) && event.job() == Some(heir)
        };
        assert!(later.clone().any(is_served), "job {id} was stopped, yet {heir} does not start");
    }
}

/// With the clock stopped and no minimum run to damp them, re-optimisations soon change nothing.
pub(crate) fn replanning_comes_to_rest(cluster: &Cluster) {
    if has_unheard_node(cluster) {
        return;
    }
    let mut future = cluster.clone();
    future.must("policy min_run_factor=0");
    for _ in 0..8 {
        future.finish_stopping();
        let proposal = replan(&future.state, future.now);
        if proposal.is_empty() {
            return;
        }
        future.step(Some(Input::Replan(proposal))).unwrap();
    }
    let mut narrator = Narrator::default();
    let events = future.log.iter().flat_map(|batch| &batch.events);
    let told =
        events.map(|event| (narrator.tell(event), event)).filter(|(_, event)| !is_detail(event));
    let story: Vec<String> =
        told.map(|(told, event)| format!("{:?} {told}", event.job().map(|id| id.0))).collect();
    let (end, next) = (&story[story.len().saturating_sub(30)..], replan(&future.state, future.now));
    panic!("jobs are moved for ever:\n{}\nand then {next:?}", end.join("\n"));
}

/// The leader counts on a node that will not answer.
fn has_unheard_node(cluster: &Cluster) -> bool {
    cluster
        .state
        .node_views()
        .iter()
        .any(|node| node.state != NodeState::Lost && !cluster.agents[&node.name].connected)
}

impl Cluster {
    /// Every process that has been told to stop exits at once.
    fn finish_stopping(&mut self) {
        self.agents.values_mut().for_each(|agent| agent.quirk = None);
        self.settle();
        let members = self.agents.values_mut().flat_map(|agent| agent.members.values_mut());
        for member in members.filter(|member| member.assignment.stop.is_some()) {
            member.end(ExitStatus::Code(0), false, "");
        }
        self.settle();
    }
}
