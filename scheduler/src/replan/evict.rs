//! Making room for a job: by preempting those that it has a ground to, or by moving jobs out of its way.

use std::cmp::Reverse;
use std::iter::Peekable;
use std::sync::Arc;

use godwit_events::units::{GpuAmount, Span};

use super::suspects::Suspects;
use super::{Board, Round};
use crate::learn::seconds;
use crate::plan::lines::Line;
use crate::shares::Ground;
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
        let model = line.map_or("", |line| &line.0);
        let amount = self.board.amount_on(job.demand(), gpus, model);
        let ground =
            |board: &Board, other: &Job| self.weights.ground(board, job, model, amount, other);
        // A priority shrinks others in order to grow, and stops them only in order to run at all.
        let must_survive = |ground| ground == Ground::Priority && !must_have;
        let mut candidates = self.suspects(job.demand(), line, gpus, |other| {
            let ground = ground(&self.board, other)
                .filter(|g| !must_survive(*g) || self.surplus(other) > 0)?;
            let loses_work = ground == Ground::Guarantee && !other.can_save();
            let lead = Reverse(self.weights.lead_over(&self.board, job, other));
            let is_at_floor = self.surplus(other) == 0;
            let cost = (is_at_floor, self.price(other));
            Some((loses_work, other.spec.priority, lead, cost, Reverse(other.id)))
        });

        for _ in 0..TRIES {
            let (mut board, mut victims) = self.clear_way(job, line, gpus, &mut candidates)?;
            // Each victim leaves its tenant with less, which may end the ground for the next.
            victims.sort_by_key(|other| (other.tenant != job.tenant, other.can_save()));
            let (mut before, mut shrunk, mut moved) = (self.board.clone(), Vec::new(), Vec::new());
            for victim in victims {
                let Some(ground) = ground(&before, victim) else {
                    moved.push(victim);
                    continue;
                };
                before.vacate(victim.id);
                // One that straddles its guarantee would only come back for its minimum.
                if must_survive(ground) || before.could_claim_from(victim, job, model) {
                    shrunk.push(victim);
                }
            }
            let unsavable = moved.iter().copied().find(|other| !other.can_save());
            let at_floor = |other: &Job| self.before.floor(other);
            let stranded = unsavable
                .or_else(|| self.place_again(&mut board, moved, size_of))
                .or_else(|| self.place_again(&mut board.clone(), shrunk, at_floor));
            match stranded {
                None => return Some(board),
                // A smaller size of its own is better than a search for others to shrink.
                Some(stranded) if stranded.tenant == job.tenant => return None,
                Some(stranded) => candidates.peek_mut()?.retain(|other| other.id != stranded.id),
            }
        }
        None
    }

    /// The board with the job placed and those that were in its way placed elsewhere, if the
    /// GPU-time that their restarts cost is less than what the job would otherwise leave idle.
    pub(super) fn defragment_for(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
    ) -> Option<Board> {
        let classes = self.board.index.classes.iter().filter(|(class, _)| {
            line.is_some_and(|(model, region)| class.model == *model && class.region == *region)
        });
        let free = GpuAmount(classes.map(|(_, nodes)| u64::from(nodes.free_milli)).sum());
        let need = self.board.amount_on(job.demand(), gpus, &line?.0);
        if free < need {
            return None;
        }
        let length = self.before.contender(job, &line?.0, self.now).curve.remaining(gpus);
        let gain = length.min(seconds(WAIT_AVOIDED)) * need.as_f64();
        let may_move = |other: &Job| other.can_save() && other.spec.priority <= job.spec.priority;
        let price = |other: &Job| may_move(other).then(|| self.price(other));
        let mut movers = self.suspects(job.demand(), line, gpus, price);

        for _ in 0..TRIES {
            let (mut board, moved) = self.clear_way(job, line, gpus, &mut movers)?;
            if moved.iter().map(|other| seconds(self.price(other))).sum::<f64>() >= gain {
                return None;
            }
            match self.place_again(&mut board, moved, size_of) {
                None => return Some(board),
                Some(stranded) => movers.peek_mut()?.retain(|other| other.id != stranded.id),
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
        jobs.sort_by_key(|job| Reverse(size(job)));
        jobs.into_iter().find(|job| {
            let line = job.running().map(|attempt| self.before.line_of(attempt));
            let layout = self.room(board, job, line.as_ref()).find(job.demand(), size(job));
            layout.map(|layout| board.occupy(job.id, layout)).is_none()
        })
    }

    /// With the first of the lists that is enough, which stays at their head.
    fn clear_way<'j>(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
        lists: &mut Peekable<impl Iterator<Item = Suspects<'j>>>,
    ) -> Option<(Board, Suspects<'j>)> {
        loop {
            match self.clear_way_among(job, line, gpus, lists.peek()?) {
                None => lists.next(),
                cleared => return cleared,
            };
        }
    }

    /// Removes candidates in order until the job fits, then spares, last first, all that it can.
    fn clear_way_among<'j>(
        &self,
        job: &Job,
        line: Option<&Line>,
        gpus: u32,
        candidates: &[&'j Arc<Job>],
    ) -> Option<(Board, Vec<&'j Arc<Job>>)> {
        let is_in_line = |other: &&Arc<Job>| self.is_in_line(other, line);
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
            let bounded = self.before.bounded_ancestor(&job.tenant);
            layout.shares.iter().any(|share| nodes.contains(&share.node))
                || (bounded.is_some() && bounded == self.before.bounded_ancestor(&other.tenant))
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

    /// A job without GPUs may be in the way of any in its region.
    pub(super) fn is_in_line(&self, job: &Job, line: Option<&Line>) -> bool {
        let theirs = job.running().map(|attempt| self.before.line_of(attempt));
        line.zip(theirs).is_none_or(|(line, theirs)| {
            theirs == *line || (theirs.0.is_empty() && theirs.1 == line.1)
        })
    }

    pub(super) fn price(&self, job: &Job) -> Span {
        self.before.price_of_stopping(job, self.now)
    }
}

fn size_of(job: &Job) -> u32 {
    job.running().map_or(0, |attempt| attempt.gpus())
}
