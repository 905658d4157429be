//! Making room for a job: by preempting lower priorities, or by moving jobs out of its way.

use std::sync::Arc;

use godwit_events::units::Span;

use super::{Board, Round};
use crate::learn::seconds;
use crate::plan::lines::Line;
use crate::state::Job;

/// How many different sets of jobs are tried for moving.
const TRIES: usize = 8;
/// The wait that defragmenting is credited with saving, unless the job is shorter than this.
const WAIT_AVOIDED: Span = Span::from_secs(600);

impl Round<'_> {
    /// The board with the job placed and the cheapest sufficient victims gone. Victims get their
    /// turn to be placed again, perhaps smaller, when their own priority is planned.
    pub(super) fn preempt_for(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
        must_have: bool,
    ) -> Option<Board> {
        let lower = self.undisturbed().filter(|other| other.spec.priority < job.spec.priority);
        let mut victims: Vec<_> =
            lower.filter(|other| must_have || self.surplus(other) > 0).collect();
        victims.sort_by_cached_key(|other| {
            (other.spec.priority, self.surplus(other) == 0, self.price(other))
        });
        let (board, victims) = self.clear_way(job, line, gpus, &victims)?;
        let survives = || {
            let at_floor = |other: &Job| self.before.floor(other);
            self.place_again(&mut board.clone(), victims, at_floor).is_none()
        };
        (must_have || survives()).then_some(board)
    }

    /// The board with the job placed and those that were in its way placed elsewhere, if the
    /// GPU-time that their restarts cost is less than what the job would otherwise leave idle.
    pub(super) fn defragment_for(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
    ) -> Option<Board> {
        let free = self.board.supplies().get(line?)?.gpus;
        if free < gpus {
            return None;
        }
        let length = self.before.contender(job, &line?.0, self.now).curve.remaining(gpus);
        let gain = length.min(seconds(WAIT_AVOIDED)) * f64::from(gpus);
        let may_move =
            |other: &&Arc<Job>| other.can_save() && other.spec.priority <= job.spec.priority;
        let mut movers: Vec<_> = self.undisturbed().filter(may_move).collect();
        movers.sort_by_cached_key(|other| self.price(other));

        for _ in 0..TRIES {
            let (mut board, moved) = self.clear_way(job, line, gpus, &movers)?;
            if moved.iter().map(|other| seconds(self.price(other))).sum::<f64>() >= gain {
                return None;
            }
            match self.place_again(&mut board, moved, size_of) {
                None => return Some(board),
                Some(stranded) => movers.retain(|other| other.id != stranded.id),
            }
        }
        None
    }

    /// Places jobs that were taken off the board, largest first. Returns the first with no room.
    fn place_again<'j>(
        &self,
        board: &mut Board,
        mut jobs: Vec<&'j Arc<Job>>,
        size: impl Fn(&Job) -> u32,
    ) -> Option<&'j Arc<Job>> {
        jobs.sort_by_key(|job| std::cmp::Reverse(size(job)));
        jobs.into_iter().find(|job| {
            let line = job.running().map(|attempt| self.before.line_of(attempt));
            let layout = self.room(board, job, line.as_ref()).find(job.demand(), size(job));
            layout.map(|layout| board.occupy(job.id, layout)).is_none()
        })
    }

    /// Removes candidates in order until the job fits, then spares, last first, all that it can.
    fn clear_way<'j>(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
        candidates: &[&'j Arc<Job>],
    ) -> Option<(Board, Vec<&'j Arc<Job>>)> {
        let is_in_line = |other: &&Arc<Job>| {
            let theirs = other.running().map(|attempt| self.before.line_of(attempt));
            line.zip(theirs).is_none_or(|(line, theirs)| {
                theirs == *line || (theirs.0.is_empty() && theirs.1 == line.1)
            })
        };
        let without = |jobs: &[&Arc<Job>]| {
            let mut board = self.board.clone();
            jobs.iter().for_each(|other| board.vacate(other.id));
            let layout = self.room(&board, job, line).find(job.demand(), gpus);
            layout.map(|layout| (board, layout))
        };

        let mut board = self.board.clone();
        let mut removed = Vec::new();
        let layout = candidates.iter().copied().filter(is_in_line).find_map(|other| {
            board.vacate(other.id);
            removed.push(other);
            self.room(&board, job, line).find(job.demand(), gpus)
        })?;
        removed.retain(|other| {
            let nodes = other.running().map(|attempt| attempt.nodes()).unwrap_or_default();
            layout.shares.iter().any(|share| nodes.contains(&share.node))
        });
        for index in (0..removed.len()).rev() {
            let spared = removed.remove(index);
            if without(&removed).is_none() {
                removed.insert(index, spared);
            }
        }
        let (mut board, layout) = without(&removed)?;
        board.occupy(job.id, layout);
        Some((board, removed))
    }

    fn price(&self, job: &Job) -> Span {
        self.before.price_of_stopping(job, self.now)
    }
}

fn size_of(job: &Job) -> u32 {
    job.running().map_or(0, |attempt| attempt.gpus())
}
