//! Re-optimising the whole cluster: resizing, preempting and moving jobs that run.
//!
//! This reads a snapshot and may take its time, beside the intake loop. It works on a [`Board`],
//! from the highest priority down. The policy gives sizes; the jobs whose size is unchanged stay
//! where they are, and the others are placed anew. A job is evicted only on a board where the job
//! that needs its room is already placed. What differs between the board and the snapshot is the
//! [`Proposal`], which the leader checks again before it acts.

mod board;
mod carry_out;
mod evict;
mod forecast;
mod proposal;
mod relocate;
mod separate;
mod suspects;
mod tier;
mod yielding;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use godwit_events::{JobId, Timestamp};

pub(crate) use board::Board;
pub use proposal::Proposal;

use crate::State;
use crate::demand::Demand;
use crate::plan::lines::Line;
use crate::shares::Weights;
use crate::state::Job;

/// How far into the queue one re-optimisation looks.
const WINDOW: usize = 1_000;

/// What should change, for [`crate::Input::Replan`]. Empty if nothing should.
pub fn replan(state: &State, now: Timestamp) -> Proposal {
    let now = now.max(state.time());
    let waiting = state.queue_head(WINDOW);
    let running = state.index.running.iter().map(|id| state.job(*id));
    let movable: Vec<_> = running.filter(|job| is_movable(state, job, now)).cloned().collect();
    let may_resize = |job: &Arc<Job>| {
        job.can_resize() && (job.is_elastic() || state.knows(job) || state.is_crowded(job))
    };
    if waiting.is_empty() && !movable.iter().any(may_resize) {
        return Proposal::default();
    }

    let mut tiers: BTreeMap<i32, Vec<Arc<Job>>> = BTreeMap::new();
    for job in movable.iter().chain(&waiting) {
        tiers.entry(job.spec.priority).or_default().push(Arc::clone(job));
    }
    let (board, weights) = (Board::once_settled(state, now), Weights::between_rivals(state, now));
    let (groups, hopeless) = Default::default();
    let mut round = Round { before: state, board, weights, movable, groups, hopeless, now };
    for mut tier in tiers.into_values().rev() {
        tier.sort_by_key(|job| job.id);
        round.plan_tier(&tier);
    }
    round.relocate();
    round.separate_heavy_jobs();
    Proposal::between(state, &round.board)
}

struct Round<'a> {
    before: &'a State,
    board: Board,
    weights: Weights,
    /// The running jobs that may be disturbed, as they are in `before`. By id.
    movable: Vec<Arc<Job>>,
    /// The same, as [`suspects`] groups them.
    groups: OnceCell<Vec<Vec<Arc<Job>>>>,
    /// The demands, each with a priority, line and size, that no eviction or move made room for.
    hopeless: BTreeSet<(Arc<Demand>, i32, Option<Line>, u32)>,
    now: Timestamp,
}

impl Round<'_> {
    /// The movable jobs that the board still has where they were.
    fn undisturbed(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.movable.iter().filter(|job| !self.board.has_moved(job.id))
    }

    fn is_undisturbed(&self, id: JobId) -> bool {
        self.before.job(id).running().is_some() && !self.board.has_moved(id)
    }
}

fn is_movable(state: &State, job: &Job, now: Timestamp) -> bool {
    job.running().is_some_and(|attempt| {
        attempt.stop.is_none()
            && state.protected_until(job) <= now
            && job.hold.is_none()
            && attempt.leavers().next().is_none()
            && attempt.crew().all(|m| m.is_active() && state.node(&m.seat.node).is_ready())
    })
}
