//! Sizing and placing the jobs of one priority.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use godwit_events::units::GpuAmount;
use godwit_events::{JobId, TenantName};

use super::Round;
use super::yielding::Yielding;
use crate::plan::domain::Layout;
use crate::plan::lines::{Line, Prospects};
use crate::plan::room::Room;
use crate::policy::{Contender, Supply};
use crate::shares::{Bid, Division};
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
    fn next_try(&self, failed: u32, fits: u32, others_may_yield: bool) -> u32 {
        let Contender { current, step, .. } = self.contender;
        // Other jobs may yet make way for a size that free room would not hold.
        let by_force = match failed.checked_sub(self.floor + step) {
            None => 0,
            Some(_) if !others_may_yield => self.floor,
            Some(span) => self.floor + span / step * 3 / 4 * step,
        };
        fits.max(by_force).max(current.min(failed - 1))
    }
}

impl Round<'_> {
    /// `tier` is oldest first.
    pub(super) fn plan_tier(&mut self, tier: &[Arc<Job>]) {
        let stranded = self.place_parts(tier);
        let (supplies, mut yielding) = (self.board.supplies(), self.yielding(tier));
        let mut prospects = Prospects::new(&supplies, |line| {
            yielding.get(line).map_or(0, |y| y.lower_total() + y.own_surplus)
        });
        let mut lines: BTreeMap<Line, Vec<Entry>> = BTreeMap::new();
        for job in tier {
            let stays = self.is_undisturbed(job.id);
            let was_moved_aside = !stays && self.board.job(job.id).running().is_some();
            // Among equals, nobody's unsaved work is thrown away.
            if was_moved_aside || (stays && !(job.can_resize() && job.demand().wants_gpus())) {
                continue;
            }
            if !job.demand().wants_gpus() {
                self.place(job, None, 0, 0);
                continue;
            }
            if job.demand().part.is_some() && !stranded.contains(&job.id) {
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
            self.plan_line(&line, entries, *supply, &yielding.remove(&line).unwrap_or_default());
        }
        if !stranded.is_empty() {
            self.place_parts(tier);
        }
        if !self.weights.is_empty() {
            self.resettle(tier[0].spec.priority);
        }
    }

    /// Places the waiting jobs that need part of a card and have room. Policies deal in whole GPUs, so
    /// of the rest it returns one for each card that they would fill, to bid for it.
    fn place_parts(&mut self, tier: &[Arc<Job>]) -> BTreeSet<JobId> {
        let (mut misfits, mut bidders) = (BTreeSet::new(), BTreeSet::new());
        let mut left_on_card: BTreeMap<&TenantName, u64> = BTreeMap::new();
        for job in tier.iter().filter(|job| job.demand().part.is_some()) {
            if self.board.job(job.id).running().is_some() {
                continue;
            }
            let room = (!misfits.contains(job.demand())).then(|| self.room(&self.board, job, None));
            if let Some(layout) = room.and_then(|room| room.find(job.demand(), 1)) {
                self.board.occupy(job.id, layout);
                continue;
            }
            misfits.insert(job.demand());
            let (left, need) =
                (left_on_card.entry(&job.tenant).or_default(), job.demand().least_amount(1).0);
            if *left < need {
                bidders.insert(job.id);
                *left = GpuAmount::WHOLE.into();
            }
            *left -= need;
        }
        bidders
    }

    fn plan_line(
        &mut self,
        line: &Line,
        mut entries: Vec<Entry>,
        free: Supply,
        yielding: &Yielding,
    ) {
        let start = self.board.clone();
        let others_may_yield = yielding.lower_surplus > 0 || !self.weights.is_empty();
        for ask in 0..ASKS {
            let supply = Supply { gpus: budget(&entries, free.gpus, yielding), ..free };
            let bids = entries.iter().map(|Entry { job, contender, floor }| Bid {
                tenant: &job.tenant,
                contender,
                floor: *floor,
            });
            let (weights, model, lower) = (&self.weights, &line.0, &yielding.lower);
            let division =
                Division { state: &start, weights, model, supply, lower, may_reclaim: true };
            let sizes = division.sizes(&bids.collect::<Vec<_>>());
            let misfits = self.place_sizes(line, &entries, &sizes);
            // A live job that cannot save may be resized, but a stop would lose its work.
            let would_restart = |entry: &&Entry| {
                let is_stopped =
                    |to: Option<&Layout>| !to.is_some_and(|to| to.is_live_change_for(&entry.job));
                entry.contender.current > 0
                    && !entry.job.can_save()
                    && self.board.moves().any(|(id, to)| id == entry.job.id && is_stopped(to))
            };
            let fixed: Vec<JobId> =
                entries.iter().filter(would_restart).map(|entry| entry.job.id).collect();
            if misfits.is_empty() && fixed.is_empty() {
                return;
            }
            self.board = start.clone();
            for (index, fits) in misfits {
                entries[index].contender.max =
                    entries[index].next_try(sizes[index], fits, others_may_yield);
                let Entry { job, contender, floor } = &entries[index];
                if contender.max < *floor && contender.current == 0 {
                    // Those like it would fail in the same way, one ask after another. Once the asks
                    // run short, so will any that is as large.
                    let (demand, floor) = (Arc::clone(job.demand()), *floor);
                    let is_like = |e: &&mut Entry| {
                        let is_as_large = e.job.tenant == demand.tenant && e.floor >= floor;
                        let is_same = e.floor == floor && *e.job.demand() == demand;
                        e.contender.current == 0 && (is_same || (is_as_large && ask >= ASKS / 2))
                    };
                    entries[index..]
                        .iter_mut()
                        .filter(is_like)
                        .for_each(|entry| entry.contender.max = 0);
                }
            }
            // A running job that found no place at a smaller size stays as it is.
            entries.retain(|entry| {
                entry.contender.max >= entry.floor.max(entry.contender.current)
                    && !fixed.contains(&entry.job.id)
            });
        }
    }

    /// Returns the jobs that found no place, each with the largest size that would have had one.
    fn place_sizes(&mut self, line: &Line, entries: &[Entry], sizes: &[u32]) -> Vec<(usize, u32)> {
        let mut changed: Vec<usize> = (0..entries.len())
            .filter(|index| sizes[*index] != entries[*index].contender.current)
            .collect();
        // Workers that are to run on stay on the board until their job's turn, or lose their seats.
        let runs_on = |index: usize| {
            let Entry { job, contender, .. } = &entries[index];
            job.resizes_in_place() && contender.current > 0 && sizes[index] > 0
        };
        let leaving = changed.iter().filter(|index| !runs_on(**index));
        leaving.for_each(|index| self.board.vacate(entries[*index].job.id));
        changed.retain(|index| sizes[*index] > 0);
        if !self.before.policy().scatter {
            // Small jobs fill the gaps that large ones leave. A reservation binds the others
            // until its holder is placed.
            changed.sort_by_cached_key(|index| {
                let job = &entries[*index].job;
                (job.hold.is_none(), !self.board.is_guaranteed(job), Reverse(sizes[*index]))
            });
        }
        changed.sort_by_key(|index| {
            !(runs_on(*index) && sizes[*index] < entries[*index].contender.current)
        });
        let mut misfits = Vec::new();
        for index in changed {
            let Entry { job, floor, contender } = &entries[index];
            if runs_on(index) {
                self.board.vacate(job.id);
            }
            if !self.place(job, Some(line), sizes[index], *floor) {
                let smaller = sizes[index].saturating_sub(contender.step);
                let room = self.room(&self.board, job, Some(line));
                let layout = room.find_largest(job.demand(), smaller, *floor);
                misfits.push((index, layout.map_or(0, |layout| layout.gpus())));
            }
        }
        misfits
    }

    /// On free room if it can, else at the cost of jobs that it may stop, else by moving its equals.
    fn place(&mut self, job: &Arc<Job>, line: Option<&Line>, gpus: u32, floor: u32) -> bool {
        let room = self.room(&self.board, job, line);
        let scattered =
            || self.before.policy().scatter.then(|| room.find_scattered(job.demand(), gpus))?;
        if let Some(layout) = scattered().or_else(|| room.find(job.demand(), gpus)) {
            self.board.occupy(job.id, layout);
            return true;
        }
        let must_have = gpus <= floor;
        // Among tenants, the search is long and every ask would repeat it.
        let wish = (Arc::clone(job.demand()), job.spec.priority, line.cloned(), gpus);
        if self.hopeless.contains(&wish) {
            return false;
        }
        let board = self.preempt_for(job, line, gpus, must_have).or_else(|| {
            let may_defragment = must_have && self.before.policy().defragment;
            may_defragment.then(|| self.defragment_for(job, line, gpus))?
        });
        if board.is_none() && (!self.weights.is_empty() || self.has_many_jobs()) {
            self.hopeless.insert(wish);
        }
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

    /// A job that another tenant's claim took off the board carries on in the room that is left.
    fn resettle(&mut self, priority: i32) {
        let is_off = |job: &&Arc<Job>| {
            job.spec.priority >= priority && self.board.job(job.id).running().is_none()
        };
        let mut jobs: Vec<_> = self.movable.iter().filter(is_off).cloned().collect();
        jobs.sort_by_key(|job| job.turn());
        for job in jobs {
            let had = job.running().map_or(0, |attempt| attempt.gpus());
            let room = self.room(&self.board, &job, None);
            if let Some(layout) = room.find_largest(job.demand(), had, self.before.floor(&job)) {
                self.board.occupy(job.id, layout);
            }
        }
    }
}

/// A tier shrinks lower priorities in order to grow, but evicts them only in order to run at all.
fn budget(entries: &[Entry], free: u32, yielding: &Yielding) -> u32 {
    let own: u32 = entries.iter().map(|entry| entry.contender.current).sum();
    let utmost = free + own + yielding.lower_total();
    let running_first = entries
        .iter()
        .filter(|e| e.contender.current > 0)
        .chain(entries.iter().filter(|e| e.contender.current == 0));
    let needed = running_first
        .fold(0, |sum, entry| if sum + entry.floor <= utmost { sum + entry.floor } else { sum });
    needed.max(free + own + yielding.lower_surplus)
}
