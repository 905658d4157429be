//! Sizing and placing the jobs of one priority.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Round;
use crate::plan::lines::{Line, Prospects};
use crate::plan::room::Room;
use crate::policy::{self, Contender, Supply};
use crate::state::Job;

/// How often the policy is asked again after sizes that had no place. Then the line stays as it is.
const ASKS: usize = 16;

struct Entry {
    job: Arc<Job>,
    contender: Contender,
    floor: u32,
}

impl Entry {
    /// The most to allow it once `failed` has found no place, when `fits` would on free room.
    fn next_try(&self, failed: u32, fits: u32, yielding: Yielding) -> u32 {
        let Contender { current, step, .. } = self.contender;
        // Other jobs may yet make way for a size that free room would not hold.
        let by_force = match failed.checked_sub(self.floor + step) {
            None => 0,
            Some(_) if yielding.lower_surplus == 0 => self.floor,
            Some(span) => self.floor + span / step * 3 / 4 * step,
        };
        fits.max(by_force).max(current.min(failed - 1))
    }
}

impl Round<'_> {
    /// `tier` is oldest first.
    pub(super) fn plan_tier(&mut self, tier: &[Arc<Job>]) {
        let priority = tier[0].spec.priority;
        let supplies = self.board.supplies();
        let yielding = self.yielding(priority);
        let mut prospects = Prospects::new(&supplies, |line| {
            yielding.get(line).map_or(0, |y| y.lower + y.own_surplus)
        });
        let mut lines: BTreeMap<Line, Vec<Entry>> = BTreeMap::new();
        for job in tier {
            let stays = self.is_undisturbed(job.id);
            let was_moved_aside = !stays && self.board.job(job.id).running().is_some();
            // Among equals, nobody's unsaved work is thrown away.
            if was_moved_aside || (stays && !(job.can_save() && job.demand().wants_gpus())) {
                continue;
            }
            if !job.demand().wants_gpus() {
                self.place(job, None, 0, 0);
                continue;
            }
            let line = match job.running() {
                Some(attempt) if stays => Some(self.before.line_of(attempt)),
                _ => prospects.join(&self.board, job, self.now),
            };
            let Some(line) = line else { continue };
            let mut contender = self.before.contender(job, &line.0, self.now);
            if !stays {
                contender.current = 0;
            }
            let entry = Entry { job: Arc::clone(job), contender, floor: self.before.floor(job) };
            lines.entry(line).or_default().push(entry);
        }
        for (line, entries) in lines {
            let Some(supply) = supplies.get(&line) else { continue };
            self.plan_line(
                &line,
                entries,
                *supply,
                yielding.get(&line).copied().unwrap_or_default(),
            );
        }
    }

    fn plan_line(
        &mut self,
        line: &Line,
        mut entries: Vec<Entry>,
        free: Supply,
        yielding: Yielding,
    ) {
        let start = self.board.clone();
        for _ in 0..ASKS {
            let supply = Supply { gpus: budget(&entries, free.gpus, yielding), ..free };
            let contenders: Vec<_> = entries.iter().map(|entry| entry.contender.clone()).collect();
            let sizes = policy::named(start.policy().name).sizes(&contenders, supply);
            let misfits = self.place_sizes(line, &entries, &sizes);
            if misfits.is_empty() {
                return;
            }
            self.board = start.clone();
            for (index, fits) in misfits {
                entries[index].contender.max =
                    entries[index].next_try(sizes[index], fits, yielding);
                let Entry { job, contender, floor } = &entries[index];
                if contender.max < *floor && contender.current == 0 {
                    // Those like it would fail in the same way, one ask after another.
                    let (demand, floor) = (Arc::clone(job.demand()), *floor);
                    let is_like = |e: &&mut Entry| {
                        e.contender.current == 0 && e.floor == floor && *e.job.demand() == demand
                    };
                    entries[index..]
                        .iter_mut()
                        .filter(is_like)
                        .for_each(|entry| entry.contender.max = 0);
                }
            }
            // A running job that found no place at a smaller size stays as it is.
            entries.retain(|entry| entry.contender.max >= entry.floor.max(entry.contender.current));
        }
    }

    /// Returns the jobs that found no place, each with the largest size that would have had one.
    fn place_sizes(&mut self, line: &Line, entries: &[Entry], sizes: &[u32]) -> Vec<(usize, u32)> {
        let mut changed: Vec<usize> = (0..entries.len())
            .filter(|index| sizes[*index] != entries[*index].contender.current)
            .collect();
        changed.iter().for_each(|index| self.board.vacate(entries[*index].job.id));
        changed.retain(|index| sizes[*index] > 0);
        if !self.before.policy().scatter {
            // Small jobs fill the gaps that large ones leave. A reservation binds the others
            // until its holder is placed.
            changed
                .sort_by_key(|index| (entries[*index].job.hold.is_none(), Reverse(sizes[*index])));
        }
        let mut misfits = Vec::new();
        for index in changed {
            let Entry { job, floor, contender } = &entries[index];
            if !self.place(job, Some(line), sizes[index], *floor) {
                let smaller = sizes[index].saturating_sub(contender.step);
                let room = self.room(&self.board, job, Some(line));
                let layout = room.find_largest(job.demand(), smaller, *floor);
                misfits.push((index, layout.map_or(0, |layout| layout.gpus())));
            }
        }
        misfits
    }

    /// On free room if it can, else at the cost of lower priorities, else by moving its equals.
    fn place(&mut self, job: &Arc<Job>, line: Option<&Line>, gpus: u32, floor: u32) -> bool {
        let room = self.room(&self.board, job, line);
        let scattered =
            || self.before.policy().scatter.then(|| room.find_scattered(job.demand(), gpus))?;
        if let Some(layout) = scattered().or_else(|| room.find(job.demand(), gpus)) {
            self.board.occupy(job.id, layout);
            return true;
        }
        let must_have = gpus <= floor;
        let board = self.preempt_for(job, line, gpus, must_have).or_else(|| {
            let may_defragment = must_have && self.before.policy().defragment;
            may_defragment.then(|| self.defragment_for(job, line, gpus))?
        });
        board.map(|board| self.board = board).is_some()
    }

    pub(super) fn room<'r>(
        &self,
        board: &'r crate::State,
        job: &'r Job,
        line: Option<&'r Line>,
    ) -> Room<'r> {
        let home = job.running().map(|attempt| attempt.nodes()).unwrap_or_default();
        Room::for_job(board, job, self.now).preferring(home).within(line)
    }

    fn yielding(&self, priority: i32) -> BTreeMap<Line, Yielding> {
        let mut lines: BTreeMap<Line, Yielding> = BTreeMap::new();
        for job in self.undisturbed().filter(|job| job.spec.priority <= priority) {
            let Some(attempt) = job.running() else { continue };
            let yielding = lines.entry(self.before.line_of(attempt)).or_default();
            if job.spec.priority < priority {
                yielding.lower += attempt.gpus();
                yielding.lower_surplus += self.surplus(job);
            } else {
                yielding.own_surplus += self.surplus(job);
            }
        }
        lines
    }

    /// What a running job could give up and still run.
    pub(super) fn surplus(&self, job: &Job) -> u32 {
        let held = job.running().filter(|_| job.can_save()).map_or(0, |attempt| attempt.gpus());
        held.saturating_sub(self.before.floor(job))
    }
}

/// The GPUs of a line that running jobs could give up.
#[derive(Clone, Copy, Default)]
struct Yielding {
    /// All that lower priorities hold, and the part of it that they could do without.
    lower: u32,
    lower_surplus: u32,
    own_surplus: u32,
}

/// A tier shrinks lower priorities in order to grow, but evicts them only in order to run at all.
fn budget(entries: &[Entry], free: u32, yielding: Yielding) -> u32 {
    let own: u32 = entries.iter().map(|entry| entry.contender.current).sum();
    let utmost = free + own + yielding.lower;
    let running_first = entries
        .iter()
        .filter(|e| e.contender.current > 0)
        .chain(entries.iter().filter(|e| e.contender.current == 0));
    let needed = running_first
        .fold(0, |sum, entry| if sum + entry.floor <= utmost { sum + entry.floor } else { sum });
    needed.max(free + own + yielding.lower_surplus)
}
