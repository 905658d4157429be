//! A scratch copy of the state, on which jobs move at once and for free.
//!
//! Moves are made by applying real events, so the indexes and the placement code serve unchanged,
//! and since a clone costs nothing, a trial that fails is simply dropped.

use std::ops::Deref;

use godwit_events::{AttemptOutcome, Event, Interruption, JobId, NodeName, Seat, Timestamp};
use imbl::OrdMap;

use crate::State;
use crate::plan::domain::Layout;

#[derive(Clone)]
pub(crate) struct Board {
    state: State,
    now: Timestamp,
    /// Where each job that was touched is now, if anywhere.
    moved: OrdMap<JobId, Option<Layout>>,
}

impl Deref for Board {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Board {
    pub(crate) fn new(state: &State, now: Timestamp) -> Self {
        Self { state: state.clone(), now, moved: OrdMap::new() }
    }

    /// The cluster as it will be when the moves under way are over, less the idle nodes that came
    /// up too recently to be worth a restart.
    pub(super) fn once_settled(state: &State, now: Timestamp) -> Self {
        let mut board = Self::new(state, now);
        state.index.running.iter().for_each(|id| board.let_leave(*id));
        for id in &state.index.holders {
            if let Some(hold) = state.job(*id).destination() {
                board.arrive(*id, Layout::of(hold));
            }
        }
        for (name, node) in &state.nodes {
            let is_idle = node.usage.members.is_empty() && node.usage.holds.is_empty();
            if is_idle && now < node.up_since + state.policy().node_settle {
                board.close(name);
            }
        }
        board.moved.clear();
        board
    }

    /// Takes off the board as much of a job as has been told to go.
    pub(super) fn let_leave(&mut self, id: JobId) {
        let Some(attempt) = self.job(id).running().cloned() else { return };
        if attempt.stop.is_some() {
            return self.vacate(id);
        }
        for (rank, _) in attempt.leavers() {
            self.state.apply_event(&Event::MemberLost { attempt: attempt.id, rank }, self.now);
        }
    }

    /// Brings a job to its destination, or what a live one gains to it. False if there is no room.
    pub(super) fn arrive(&mut self, id: JobId, layout: Layout) -> bool {
        let grown =
            self.job(id).running().filter(|_| self.job(id).is_growing()).map(|attempt| attempt.id);
        if grown.is_none() {
            self.vacate(id);
        }
        if !layout.is_free_for(self, self.job(id)) {
            return false;
        }
        match grown {
            Some(attempt) => drop(self.state.apply_event(
                &Event::MembersJoined { attempt, seats: layout.seats(self) },
                self.now,
            )),
            None => self.occupy(id, layout),
        }
        true
    }

    pub(crate) fn vacate(&mut self, id: JobId) {
        if let Some(attempt) = self.job(id).current().map(|attempt| attempt.id) {
            let outcome = AttemptOutcome::Interrupted(Interruption::Migrated);
            self.state.apply_event(&Event::AttemptEnded { attempt, outcome }, self.now);
            self.moved.insert(id, None);
        }
    }

    pub(super) fn occupy(&mut self, id: JobId, layout: Layout) {
        self.vacate(id);
        let seats = self.old_seats(id, &layout).unwrap_or_else(|| layout.seats(self));
        let attempt = self.job(id).next_attempt();
        let placed = Event::AttemptPlaced { attempt, seats, port: 0, resume: None };
        self.state.apply_event(&placed, self.now);
        self.moved.insert(id, Some(layout));
    }

    /// A job that is put back where it was keeps its cards, so that no other is promised part of them.
    fn old_seats(&self, id: JobId, layout: &Layout) -> Option<Vec<Seat>> {
        let last = self.job(id).attempts.last().filter(|last| layout.is_where(last))?;
        let is_idle = |seat: &Seat| {
            let (node, cards) = (self.node(&seat.node), seat.gpus.iter().copied().collect());
            node.idle(node.cards(&layout.model)).among(cards) == cards
        };
        let seats: Vec<Seat> = last.crew().map(|member| member.seat.clone()).collect();
        seats.iter().all(is_idle).then_some(seats)
    }

    /// Takes a node out of consideration. What is on it stays.
    pub(crate) fn close(&mut self, node: &NodeName) {
        let closed = Event::NodeCooledDown { node: node.clone(), until: Some(Timestamp::MAX) };
        self.state.apply_event(&closed, self.now);
    }

    pub(super) fn has_moved(&self, id: JobId) -> bool {
        self.moved.contains_key(&id)
    }

    pub(super) fn moves(&self) -> impl Iterator<Item = (JobId, Option<&Layout>)> {
        self.moved.iter().map(|(id, layout)| (*id, layout.as_ref()))
    }
}
