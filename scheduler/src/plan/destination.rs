//! A job that is on its way somewhere: its destination is held while it, and any job in its way,
//! saves and exits. The hold is in the log, so it outlasts a change of leader.

use std::sync::Arc;

use godwit_events::api::{ApiError, ErrorCode, Migrate, Migration};
use godwit_events::units::Span;
use godwit_events::{
    Event, Hold, HoldKind, Interruption, JobId, StopReason, TenantName, Timestamp,
};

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
        let stop = |id: &JobId| Some(self.state.job(*id).current()?.stop.as_ref()?.deadline);
        let clear_at = residents.chain([&job]).filter_map(stop).fold(self.now, Timestamp::max);
        let Layout { model, shares } = layout;
        let hold = Hold {
            kind: HoldKind::Destination,
            model,
            shares,
            expires: clear_at + UPLOAD_ALLOWANCE,
        };
        self.emit(Event::HoldPlaced { job, hold });
    }

    pub(super) fn start_at_destinations(&mut self) {
        let holders: Vec<JobId> = self.state.index.holders.iter().copied().collect();
        for id in holders {
            let job = self.state.job(id);
            let Some(hold) = job.destination().filter(|_| job.is_ready()) else { continue };
            let is_clear = hold.shares.iter().all(|share| {
                let node = self.state.node(&share.node);
                node.free(node.cards(&hold.model)).covers(job.demand().member(share.gpus))
            });
            if is_clear {
                self.start(id, &Layout::of(hold));
            }
        }
    }

    /// Finds a place for each job that has just been driven off a node, while it is still saving.
    /// It keeps the nodes that it has left, and shrinks if it must and can.
    pub(super) fn rehome_displaced(&mut self) {
        for id in std::mem::take(&mut self.just_displaced) {
            let Some(job) = self.state.jobs.get(&id).map(Arc::clone) else { continue };
            let Some(attempt) = job.running() else { continue };
            if job.hold.is_some() || !job.will_requeue() {
                continue;
            }
            let mut board = Board::new(&self.state, self.now);
            board.vacate(id);
            let room = Room::for_job(&board, &job, self.now).preferring(attempt.nodes());
            if let Some(layout) = room.find_largest(job.demand(), attempt.gpus(), board.floor(&job))
            {
                self.hold_destination(id, layout);
            }
        }
    }

    pub(crate) fn migrate(
        &mut self,
        tenant: &TenantName,
        request: Migrate,
    ) -> Result<Migration, ApiError> {
        let job = Arc::clone(self.state.job(self.state.resolve(tenant, &request.job)?));
        let id = job.id;
        let refuse = |why: String| ApiError::new(ErrorCode::Conflict, format!("job {id} {why}"));
        let Some(attempt) = job.running() else {
            return Err(refuse(match job.tasks() {
                Some(_) => format!("is an array; name one task, such as {id}_0"),
                None => format!("is {}, and only a running job can be moved", job.state().as_str()),
            }));
        };
        match (&attempt.stop, job.destination()) {
            // A repeat of this very request, whose first answer was lost.
            (Some(order), Some(hold))
                if order.reason == StopReason::Interrupted(Interruption::Migrated) =>
            {
                return Ok(Migration { id, attempt: attempt.id.number, to: hold.shares.clone() });
            }
            (Some(order), _) => {
                return Err(refuse(format!("is already stopping: {}", order.reason)));
            }
            (None, _) => {}
        }
        if !job.can_save() && !request.force {
            return Err(refuse(
                "has no checkpoint section, so it would lose its work; --force accepts that".into(),
            ));
        }
        request.to.iter().try_for_each(|name| self.state.find_node(name).map(drop))?;

        let mut board = Board::new(&self.state, self.now);
        board.vacate(id);
        let home = attempt.nodes();
        for name in self.state.nodes.keys() {
            let is_allowed = if request.to.is_empty() {
                !home.contains(name)
            } else {
                request.to.contains(name)
            };
            if !is_allowed {
                board.close(name);
            }
        }
        let room = Room::for_job(&board, &job, self.now);
        let layout = room.find_largest(job.demand(), attempt.gpus(), board.floor(&job));
        let place = if request.to.is_empty() {
            "on its other nodes, the cluster has"
        } else {
            "the nodes named have"
        };
        let layout =
            layout.ok_or_else(|| refuse(format!("stays where it is: {place} no room for it")))?;
        if layout.is_where(attempt) {
            return Err(refuse("is already there".into()));
        }
        let to = layout.shares.clone();
        self.stop(attempt.id, StopReason::Interrupted(Interruption::Migrated), None);
        self.hold_destination(id, layout);
        Ok(Migration { id, attempt: attempt.id.number, to })
    }
}
