//! Starting waiting jobs on the room that there is.
//!
//! Tenants take turns as [`crate::shares`] says, and each one's jobs are tried by priority, then
//! arrival. A gang starts whole or not at all. The first job that cannot start, but could on an
//! empty cluster, gets a reservation, and later jobs may use only what will not delay it.

pub(crate) mod berth;
mod destination;
mod devices;
pub(crate) mod domain;
pub(crate) mod lines;
mod migrate;
mod opening;
mod outlook;
mod pack;
mod pods;
mod reserve;
pub(crate) mod room;
mod search;
mod search_gang;
mod search_part;

use std::collections::BTreeSet;
use std::sync::Arc;

use godwit_events::{Event, JobId, NodeName};

use crate::Draft;
use crate::shares::{Lineup, Weights};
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
        self.renew_reservations();
        if self.state.index.queue.is_empty() {
            return;
        }
        let weights = Weights::between_rivals(&self.state, self.now);
        self.start_openings(&weights);
        self.start_in_turn(&weights);
    }

    fn start_openings(&mut self, weights: &Weights) {
        let openings = openings(&self.state, weights, self.now);
        let mut lineup = Lineup::new(weights, openings.keys().map(|id| &**self.state.job(*id)));
        let mut claimed = BTreeSet::new();
        while let Some(id) = lineup.pop(&self.state) {
            let (job, Opening { line, gpus }) = (Arc::clone(self.state.job(id)), &openings[&id]);
            let (room, floor) =
                (|| Room::for_job(&self.state, &job, self.now), self.state.floor(&job));
            match room().within(line.as_ref()).find_largest(job.demand(), *gpus, floor) {
                Some(layout) => self.start(id, &layout),
                None if room().find(job.demand(), floor).is_some() => {}
                None => self.reserve(&job, &mut claimed),
            }
        }
    }

    /// Starts whatever still fits, as small as the policy allows.
    fn start_in_turn(&mut self, weights: &Weights) {
        // One candidate for each demand: if it does not fit, neither do those behind it.
        let heads = self.state.index.queue.values().filter_map(|queue| queue.get_min());
        let mut lineup = Lineup::new(weights, heads.map(|(_, id)| &**self.state.job(*id)));
        let mut claimed = BTreeSet::new();
        while let Some(id) = lineup.pop(&self.state) {
            let job = Arc::clone(self.state.job(id));
            let room = Room::for_job(&self.state, &job, self.now);
            let Some(layout) = room.find(job.demand(), self.state.floor(&job)) else {
                self.reserve(&job, &mut claimed);
                continue;
            };
            self.start(id, &layout);
            if let Some((_, next)) =
                self.state.index.queue.get(job.demand()).and_then(|queue| queue.get_min())
            {
                lineup.push(self.state.job(*next));
            }
        }
    }

    fn start(&mut self, id: JobId, layout: &Layout) {
        // First, for a silent attempt is worth keeping while nothing can take its place.
        self.strand_if_cut_off(id);
        let job = self.state.job(id);
        if let Some(silent) = job.current().filter(|_| job.is_ready()) {
            self.give_up(silent.id);
        }
        let job = self.state.job(id);
        if !job.is_ready() {
            return;
        }
        let seats = layout.seats(&self.state);
        let port = self.free_port(&seats[0].node);
        let resume = self.state.resume_point(job).map(|checkpoint| checkpoint.id);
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
