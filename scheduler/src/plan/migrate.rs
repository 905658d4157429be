//! A user moves a running job, to the nodes named or to any others.

use std::sync::Arc;

use godwit_events::api::{ApiError, ErrorCode, Migrate, Migration};
use godwit_events::{Interruption, StopReason, TenantName};

use super::domain::Layout;
use super::room::Room;
use crate::Draft;
use crate::replan::Board;
use crate::state::Attempt;

impl Draft<'_> {
    pub(crate) fn migrate(
        &mut self,
        tenant: &TenantName,
        request: Migrate,
    ) -> Result<Migration, ApiError> {
        let job = Arc::clone(self.state.job(self.state.resolve(tenant, &request.job)?));
        let id = job.id;
        let refuse = |why: String| ApiError::new(ErrorCode::Conflict, format!("job {id} {why}"));
        let running = job.running().map(|attempt| attempt.id.number);
        let is_over = |from: &u32| Some(*from) != running && *from < job.next_attempt().number;
        if let Some(attempt) = request.attempt.filter(is_over).filter(|_| job.finished.is_none()) {
            let to = match job.running() {
                Some(next) => next.shares(),
                None => job.destination().map(|hold| hold.shares.clone()).unwrap_or_default(),
            };
            return Ok(Migration { id, attempt, to });
        }
        let Some(attempt) = job.running() else {
            return Err(refuse(match job.tasks() {
                Some(_) => format!("is an array; name one task, such as {id}_0"),
                None if job.finished.is_some() => {
                    "has finished, and only a running job can be moved".into()
                }
                None => format!("is {}, and only a running job can be moved", job.state().as_str()),
            }));
        };
        match (&attempt.stop, job.destination()) {
            // A repeat of this very request, whose first answer was lost.
            (Some(order), Some(hold))
                if order.reason
                    == StopReason::Interrupted(move_to(attempt, Layout::of(hold).gpus())) =>
            {
                return Ok(Migration { id, attempt: attempt.id.number, to: hold.shares.clone() });
            }
            (Some(order), _) => {
                return Err(refuse(format!("is already stopping: {}", order.reason)));
            }
            (None, _) if attempt.active_members() == 0 => {
                return Err(refuse("has exited, and only waits for its last upload".into()));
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
        self.stop(attempt.id, StopReason::Interrupted(move_to(attempt, layout.gpus())), None);
        self.hold_destination(id, layout);
        Ok(Migration { id, attempt: attempt.id.number, to })
    }
}

/// A move to a smaller place is recorded as the resize that it is.
fn move_to(attempt: &Attempt, to: u32) -> Interruption {
    match attempt.gpus() {
        from if from == to => Interruption::Migrated,
        from => Interruption::Resized { from, to },
    }
}
