//! A job that is on its way somewhere: its destination is held while it, and any job in its way,
//! saves and exits. The hold is in the log, so it outlasts a change of leader.

use std::collections::BTreeSet;
use std::sync::Arc;

use godwit_events::units::Span;
use godwit_events::{Event, HoldKind, JobId, Seat, Timestamp};

use super::domain::Layout;
use super::room::Room;
use crate::Draft;
use crate::replan::Board;

/// A hold outlasts the stops that it waits for by this, for their last uploads.
const UPLOAD_ALLOWANCE: Span = Span::from_secs(120);

impl Draft<'_> {
    /// Call once the jobs in the way have been told to stop.
    pub(crate) fn hold_destination(&mut self, job: JobId, layout: Layout) {
        let residents =
            layout.shares.iter().flat_map(|s| self.state.node(&s.node).usage.members.keys());
        let stop = |id: &JobId| {
            let attempt = self.state.job(*id).current()?;
            let dismissals = attempt.leavers().flat_map(|(_, member)| &member.dismissal);
            dismissals.chain(&attempt.stop).map(|order| order.deadline).max()
        };
        let clear_at = residents.chain([&job]).filter_map(stop).fold(self.now, Timestamp::max);
        let hold = layout.held(HoldKind::Destination, clear_at + UPLOAD_ALLOWANCE);
        self.emit(Event::HoldPlaced { job, hold });
    }

    pub(super) fn start_at_destinations(&mut self) {
        let holders: Vec<JobId> = self.state.index.holders.iter().copied().collect();
        for id in holders {
            let job = self.state.job(id);
            let Some(hold) = job.destination().filter(|_| job.is_ready() || job.is_growing())
            else {
                continue;
            };
            let layout = Layout::of(hold);
            match job.running() {
                _ if !layout.is_free_for(&self.state, job) => {}
                Some(attempt) => self.emit(Event::MembersJoined {
                    attempt: attempt.id,
                    seats: layout.seats(&self.state),
                }),
                None => self.start(id, &layout),
            }
        }
    }

    /// Finds a place for each job that has just been driven off a node, while it is still saving.
    /// It keeps the nodes that it has left, and shrinks if it must and can. With nowhere to go it
    /// reserves at once, or the ranks that exit first would hand their GPUs to later jobs.
    pub(super) fn rehome_displaced(&mut self) {
        // A mass reclaim displaces thousands of like jobs, and room only gets scarcer among them.
        let mut homeless = BTreeSet::new();
        for id in std::mem::take(&mut self.just_displaced) {
            let Some(job) = self.state.jobs.get(&id).map(Arc::clone) else { continue };
            let Some(attempt) = job.running() else { continue };
            if job.destination().is_some() || !job.will_requeue() {
                continue;
            }
            let is_closed = |seat: &Seat| !self.state.node(&seat.node).is_ready();
            let keeps_nothing = attempt.crew().all(|member| is_closed(&member.seat));
            let likeness = (Arc::clone(job.demand()), job.spec.priority, attempt.gpus());
            // An earlier job may take what is reserved for a later one.
            if keeps_nothing
                && homeless
                    .range((likeness.clone(), JobId(0))..(likeness.clone(), id))
                    .next()
                    .is_some()
            {
                continue;
            }
            let mut board = Board::new(&self.state, self.now);
            board.vacate(id);
            // As the board has it, or its order to stop would pass for the end of its next stay.
            let room = Room::for_job(&board, board.job(id), self.now).preferring(attempt.nodes());
            match room.find_largest(job.demand(), attempt.gpus(), board.floor(&job)) {
                Some(layout) => self.hold_destination(id, layout),
                None => {
                    homeless.extend(keeps_nothing.then_some((likeness, id)));
                    self.reserve(&job, &mut BTreeSet::new());
                }
            }
        }
    }
}
