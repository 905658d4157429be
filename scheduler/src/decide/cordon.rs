//! A node is to be emptied, by a drain or a reclaim notice.
//!
//! Jobs that can save are told at once, on all their nodes. Stopping the others early would gain
//! nothing, so they may run, and perhaps finish, until just before the deadline.

use std::sync::Arc;

use godwit_events::api::{ApiError, ErrorCode, NodeView};
use godwit_events::units::Span;
use godwit_events::{Event, Interruption, NodeName, StopReason, Timestamp};

use crate::Draft;

impl Draft<'_> {
    pub(crate) fn drain(
        &mut self,
        name: &NodeName,
        within: Option<Span>,
    ) -> Result<NodeView, ApiError> {
        let deadline = within.map(|within| self.now + within);
        let is_news = match self.state.find_node(name)?.drain {
            None => true,
            Some(old) => deadline.is_some_and(|new| old.deadline.is_none_or(|old| new < old)),
        };
        if is_news {
            self.emit(Event::NodeDrained { node: name.clone(), deadline });
            self.evacuate(name);
        }
        self.state.node_view(name)
    }

    pub(crate) fn notice(
        &mut self,
        name: &NodeName,
        within: Span,
        source: Option<String>,
    ) -> Result<NodeView, ApiError> {
        let deadline = self.now + within;
        let earlier = self.state.find_node(name)?.notice.and_then(|notice| notice.deadline);
        if earlier.is_none_or(|earlier| deadline < earlier) {
            self.emit(Event::NodeNoticed { node: name.clone(), deadline, source });
            self.evacuate(name);
        }
        self.state.node_view(name)
    }

    pub(crate) fn announce_reclaim(
        &mut self,
        name: &NodeName,
        made_at: Timestamp,
        deadline: Timestamp,
    ) -> Result<NodeView, ApiError> {
        let joined_at = self.state.find_node(name)?.joined_at;
        if made_at < joined_at {
            let why = format!(
                "it was made at {made_at}, and so is about an earlier machine than the {name} that \
                 joined at {joined_at}"
            );
            return Err(ApiError { code: ErrorCode::Conflict, ..ApiError::invalid("time", why) });
        }
        self.notice(name, deadline.since(self.now), None)
    }

    pub(crate) fn uncordon(&mut self, name: &NodeName) -> Result<NodeView, ApiError> {
        let node = self.state.find_node(name)?;
        if node.cordon().is_some() || node.cooldown.is_some() {
            self.emit(Event::NodeUncordoned { node: name.clone() });
        }
        self.state.node_view(name)
    }

    /// Keeps a node that cannot start jobs, or cannot stay up, from swallowing the whole queue.
    pub(crate) fn cool_down(&mut self, name: &NodeName, pause: Span) {
        let until = Some(self.now + pause);
        self.emit(Event::NodeCooledDown { node: name.clone(), until });
        self.release_holds_on(name);
    }

    /// Stops the jobs on a cordoned node whose time has come.
    pub(crate) fn evacuate(&mut self, name: &NodeName) {
        let node = Arc::clone(self.state.node(name));
        let Some(cordon) = node.cordon() else { return };
        self.release_holds_on(name);
        let cause = match node.notice {
            Some(_) => Interruption::Notice { node: name.clone() },
            None => Interruption::Drain { node: name.clone() },
        };
        for (id, rank) in self.members_on(name) {
            let is_here = self.state.current(id).is_some_and(|a| a.member(rank).is_active());
            if !is_here || self.shed(id, rank, &cause, cordon.kill_at()) {
                continue;
            }
            if node.closing || self.state.job(id.job).can_save() {
                self.stop(id, StopReason::Interrupted(cause.clone()), cordon.kill_at());
                self.just_displaced.push(id.job);
            }
        }
    }
}
