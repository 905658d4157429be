//! Starting waiting jobs on the room that there is.
//!
//! Jobs are tried by priority, then arrival. A gang starts whole or not at all. The first job
//! that cannot start, but could on an empty cluster, gets a reservation, and later jobs may use
//! only what will not delay it.

mod destination;
mod devices;
pub(crate) mod domain;
pub(crate) mod lines;
mod migrate;
mod opening;
mod outlook;
mod pack;
mod reserve;
pub(crate) mod room;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use godwit_events::{Event, JobId, NodeName};

use crate::Draft;
use domain::Layout;
use opening::{Opening, openings};
use room::Room;

/// Rendezvous ports lie below Linux's range for outgoing connections.
const FIRST_PORT: u64 = 20_000;
const PORTS: u64 = 12_000;

impl Draft<'_> {
    pub(crate) fn place_waiting_jobs(&mut self) {
        self.start_at_destinations();
        self.rehome_displaced();
        if !self.state.index.queue.is_empty() {
            self.start_openings();
            self.start_in_turn();
        }
    }

    fn start_openings(&mut self) {
        let mut claimed = BTreeSet::new();
        for Opening { job, line, gpus } in openings(&self.state, self.now) {
            let job = Arc::clone(self.state.job(job.id));
            let (room, floor) =
                (Room::for_job(&self.state, &job, self.now), self.state.floor(&job));
            let fits_anywhere = room.find(job.demand(), floor).is_some();
            match room.within(Some(&line)).find_largest(job.demand(), gpus, floor) {
                Some(layout) => self.start(job.id, &layout),
                None if fits_anywhere => {}
                None => self.reserve(&job, &mut claimed),
            }
        }
    }

    /// Starts whatever still fits, as small as the policy allows.
    fn start_in_turn(&mut self) {
        // One candidate for each demand: if it does not fit, neither do those behind it.
        let heads = self.state.index.queue.values().filter_map(|queue| queue.get_min());
        let mut heads: BinaryHeap<_> = heads.map(|turn| Reverse(*turn)).collect();
        let mut claimed = BTreeSet::new();
        while let Some(Reverse((_, id))) = heads.pop() {
            let job = Arc::clone(self.state.job(id));
            let room = Room::for_job(&self.state, &job, self.now);
            let Some(layout) = room.find(job.demand(), self.state.floor(&job)) else {
                self.reserve(&job, &mut claimed);
                continue;
            };
            self.start(id, &layout);
            let next = self.state.index.queue.get(job.demand()).and_then(|queue| queue.get_min());
            heads.extend(next.map(|turn| Reverse(*turn)));
        }
    }

    fn start(&mut self, id: JobId, layout: &Layout) {
        if let Some(silent) = self.state.job(id).current() {
            self.give_up(silent.id);
        }
        let job = self.state.job(id);
        if !job.is_ready() {
            return;
        }
        let seats = layout.seats(&self.state);
        let port = self.free_port(&seats[0].node);
        let resume = job.checkpoints.last().map(|checkpoint| checkpoint.id);
        self.emit(Event::AttemptPlaced { attempt: job.next_attempt(), seats, port, resume });
    }

    /// Ports go round in turn, because several nodes, even of several clusters, may share a host.
    fn free_port(&self, node: &NodeName) -> u16 {
        let taken = self.members_on(node).into_iter().filter_map(|(id, _)| self.state.current(id));
        let taken: Vec<u16> = taken.map(|attempt| attempt.port).collect();
        let salt = self.state.cluster().map_or(0, |cluster| cluster.0.as_u64_pair().1 % PORTS);
        let turns = salt + self.state.head().seq..;
        let mut ports = turns.map(|turn| (FIRST_PORT + turn % PORTS) as u16);
        ports
            .find(|port| !taken.contains(port))
            .expect("a node has fewer jobs than there are ports")
    }

    pub(crate) fn release_hold(&mut self, job: JobId) {
        if self.state.job(job).hold.is_some() {
            self.emit(Event::HoldReleased { job });
        }
    }

    pub(crate) fn release_holds_on(&mut self, node: &NodeName) {
        let holders: Vec<JobId> = self.state.node(node).usage.holds.keys().copied().collect();
        self.just_displaced.extend(&holders);
        holders.into_iter().for_each(|job| self.release_hold(job));
    }
}
