//! Nodes join, fall silent, come back, are replaced and are removed.

use std::sync::Arc;

use godwit_events::agent::Join;
use godwit_events::api::{ApiError, ErrorCode, NodeView};
use godwit_events::{
    AttemptId, Event, Gpu, Interruption, JobId, NodeInfo, NodeName, Rank, StopReason,
};

use godwit_events::units::Span;

use crate::state::Node;
use crate::{CutOff, Draft};

/// A node that comes back twice within this time must stay up for a while before it gets work.
const FLAP_MEMORY: Span = Span::from_secs(300);

impl Draft<'_> {
    pub(crate) fn join(&mut self, name: &NodeName, join: Join) -> Result<(), ApiError> {
        let Join { cluster, incarnation, info } = join;
        info.validate().map_err(|message| ApiError::new(ErrorCode::Invalid, message))?;
        if let (Some(theirs), Some(ours)) = (cluster, self.state.cluster())
            && theirs != ours
        {
            return Err(ApiError::new(
                ErrorCode::Conflict,
                format!(
                    "this agent's data folder belongs to cluster {theirs}, but this is {ours}; \
                     point it at its own cluster, or give it an empty folder"
                ),
            ));
        }
        let is_cordoned = |info: &NodeInfo| info.kubernetes.as_ref().is_some_and(|it| it.cordoned);
        let (mut was_cordoned, cordoned) = (false, is_cordoned(&info));
        if let Some(old) = self.state.nodes.get(name).map(Arc::clone) {
            was_cordoned = is_cordoned(&old.info) && old.drain.is_some();
            // How a card may be cut can change while jobs run. Which cards there are cannot.
            let is_same_card = |(a, b): (&Gpu, &Gpu)| a.uuid == b.uuid && a.model == b.model;
            let is_same_machine = old.incarnation == incarnation
                && old.info.gpus.len() == info.gpus.len()
                && old.info.gpus.iter().zip(&info.gpus).all(is_same_card);
            if is_same_machine {
                self.hear_from(name);
                if *old.info == info {
                    return Ok(());
                }
            } else {
                self.lose_members(name);
            }
            if !(is_same_machine && self.keeps_holds(&old, &info)) {
                self.release_holds_on(name);
            }
        }
        self.emit(Event::NodeJoined { node: name.clone(), incarnation, info: info.into() });
        match (was_cordoned, cordoned) {
            (_, true) => self.drain(name, None).map(drop),
            (true, false) => self.uncordon(name).map(drop),
            (false, false) => Ok(()),
        }
    }

    /// On a Kubernetes node, CPUs and memory change whenever another scheduler's pod comes or goes.
    fn keeps_holds(&self, old: &Node, new: &NodeInfo) -> bool {
        let still_fits = |(holder, gpus): (&JobId, &u32)| {
            let need = self.state.job(*holder).demand().member(*gpus);
            need.cpus <= new.cpus.0 && need.memory <= new.memory.0
        };
        new.kubernetes.is_some()
            && *new == NodeInfo { cpus: new.cpus, memory: new.memory, ..NodeInfo::clone(&old.info) }
            && old.usage.holds.iter().all(still_fits)
    }

    /// A lost node that speaks again gets back the attempts that nothing has replaced.
    pub(crate) fn hear_from(&mut self, name: &NodeName) {
        if self.state.node(name).lost.is_none() {
            return;
        }
        let is_flapping =
            self.state.node(name).returned_at.is_some_and(|at| self.now < at + FLAP_MEMORY);
        self.emit(Event::NodeReturned { node: name.clone() });
        if is_flapping {
            self.cool_down(name, self.state.policy().node_settle);
        }
        for (attempt, _) in self.members_on(name) {
            self.release_hold(attempt.job);
            self.emit(Event::AttemptRecovered { attempt });
        }
        self.evacuate(name);
    }

    pub(crate) fn lose_nodes(&mut self, names: &[NodeName]) {
        for name in names {
            if self.state.nodes.get(name).is_none_or(|node| node.lost.is_some()) {
                continue;
            }
            self.emit(Event::NodeLost { node: name.clone() });
            self.release_holds_on(name);
            for (id, rank) in self.members_on(name) {
                // Silence is not death, and waiting costs nothing if the job has no other node.
                // A gang would keep its other nodes idle, so it gives them back.
                let may_return = self
                    .state
                    .current(id)
                    .is_some_and(|a| a.members.len() == 1 && a.stop.is_none());
                if may_return && !self.state.job(id.job).cancelling {
                    self.stop_growing(id.job);
                    self.emit(Event::AttemptSilenced { attempt: id });
                } else {
                    self.lose_member(name, id, rank);
                }
            }
        }
    }

    /// It is stale if the member has since been heard from, or another was cut off.
    pub(crate) fn outlast_leases(&mut self, cut: CutOff) {
        if self.state.index.cut_off.contains(&cut) {
            self.emit(Event::LeasesExpired { job: cut.job });
        }
    }

    pub(crate) fn remove_node(&mut self, name: &NodeName) -> Result<NodeView, ApiError> {
        let view = self.state.node_view(name)?;
        if self.state.node(name).lost.is_none() {
            return Err(ApiError::new(
                ErrorCode::Conflict,
                format!(
                    "the agent of {name} is still heard from, and would join again; \
                     drain the node, stop its agent, and remove it once it is lost"
                ),
            ));
        }
        self.lose_members(name);
        self.emit(Event::NodeRemoved { node: name.clone() });
        Ok(view)
    }

    /// The machine is gone for certain, and so is everything that ran on it.
    pub(crate) fn lose_members(&mut self, name: &NodeName) {
        for (id, rank) in self.members_on(name) {
            self.lose_member(name, id, rank);
        }
    }

    fn lose_member(&mut self, name: &NodeName, id: AttemptId, rank: Rank) {
        let was_active = self.state.current(id).is_some_and(|a| a.member(rank).is_active());
        let cause = Interruption::NodeLost { node: name.clone() };
        let carries_on = was_active && self.shed(id, rank, &cause, Some(self.now));
        self.emit(Event::MemberLost { attempt: id, rank });
        if was_active && !carries_on {
            self.terminate(id, StopReason::Interrupted(cause));
            self.just_displaced.push(id.job);
        }
        self.settle(id);
    }

    pub(crate) fn members_on(&self, name: &NodeName) -> Vec<(AttemptId, Rank)> {
        let members = self.state.node(name).usage.members.iter();
        members
            .filter_map(|(job, rank)| Some((self.state.job(*job).current()?.id, *rank)))
            .collect()
    }
}
