//! Sorting jobs into lines. Policies share out GPUs that are all alike, so each model in each
//! region has a line of its own, and a waiting job joins the one where it will do best.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use godwit_events::Timestamp;
use imbl::OrdSet;

use super::domain::domains;
use crate::State;
use crate::policy::{self, Supply};
use crate::state::{Attempt, Job, Turn};

/// A model of GPU, or none, and a region.
pub(crate) type Line = (String, String);

impl State {
    pub(crate) fn line_of(&self, attempt: &Attempt) -> Line {
        let node = self.nodes.get(&attempt.member(0).seat.node);
        (attempt.model.clone(), node.map(|n| n.info.region.clone()).unwrap_or_default())
    }

    /// What each line has free.
    pub(crate) fn supplies(&self) -> BTreeMap<Line, Supply> {
        let mut supplies = BTreeMap::new();
        for (class, nodes) in &self.index.classes {
            let line = (class.model.clone(), class.region.clone());
            let supply =
                supplies.entry(line).or_insert(Supply { gpus: 0, installed: 0, node_size: 0 });
            supply.gpus += nodes.idle();
            supply.installed += nodes.installed();
            supply.node_size = supply.node_size.max(nodes.by_size.get_max().map_or(0, |(n, _)| *n));
        }
        supplies
    }

    /// The least that the cluster's policy would run the job at.
    pub(crate) fn floor(&self, job: &Job) -> u32 {
        policy::named(self.policy().name).floor(job.demand().gpus.min, job.spec.gpus_preferred)
    }

    /// The first jobs of each tenant's queue, about `limit` in all, by turn.
    pub(crate) fn queue_head(&self, limit: usize) -> Vec<Arc<Job>> {
        const LEAST_EACH: usize = 4;
        let queues: Vec<_> = self.index.queue.iter().collect();
        let tenants = queues.chunk_by(|(a, _), (b, _)| a.tenant == b.tenant);
        let each = (limit / tenants.clone().count().max(1)).max(LEAST_EACH);
        let head =
            |own: &[(_, &OrdSet<Turn>)]| self.first_jobs(own.iter().map(|(_, queue)| *queue), each);
        let mut jobs: Vec<_> = tenants.flat_map(head).collect();
        jobs.sort_by_key(|job| job.turn());
        jobs
    }

    /// Leaves out those that fit no node.
    fn first_jobs<'q>(
        &self,
        queues: impl Iterator<Item = &'q OrdSet<Turn>>,
        limit: usize,
    ) -> Vec<Arc<Job>> {
        let mut queues: Vec<_> = queues.map(OrdSet::iter).collect();
        let firsts = queues.iter_mut().enumerate();
        let mut heads: BinaryHeap<_> = firsts
            .filter_map(|(queue, turns)| Some(Reverse((*turns.next()?, queue, true))))
            .collect();
        let mut jobs = Vec::new();
        while let Some(Reverse(((_, id), queue, is_first))) =
            heads.pop().filter(|_| jobs.len() < limit)
        {
            let job = self.job(id);
            if !is_first || self.could_ever_hold(job.demand()) {
                jobs.push(Arc::clone(job));
                heads.extend(queues[queue].next().map(|turn| Reverse((*turn, queue, false))));
            }
        }
        jobs
    }
}

/// What the jobs that have yet to choose may expect of each line.
pub(crate) struct Prospects(BTreeMap<Line, (i64, i64)>);

impl Prospects {
    /// `yielding` is what running jobs could be made to give up in a line.
    pub(crate) fn new(supplies: &BTreeMap<Line, Supply>, yielding: impl Fn(&Line) -> u32) -> Self {
        let prospect = |(line, supply): (&Line, &Supply)| {
            (line.clone(), (supply.gpus.into(), (supply.gpus + yielding(line)).into()))
        };
        Self(supplies.iter().map(prospect).collect())
    }

    /// Among lines with room now, the one that is preferred, then fastest, then has its checkpoint.
    /// Failing that, the one in which most could be freed.
    pub(crate) fn join(&mut self, state: &State, job: &Job, now: Timestamp) -> Option<Line> {
        let (demand, floor) = (job.demand(), state.floor(job));
        let mut open = domains(state, demand);
        open.retain(|domain| domain.node_count(demand, floor).is_some());
        let has_choice = open.len() > 1;
        let scored = open.iter().filter_map(|domain| {
            let line = domain.line();
            let (free, reach) = *self.0.get(&line)?;
            let has_room = free >= floor.into() && (domain.tier > 0 || domain.free() >= floor);
            let size = free.clamp(1, demand.gpus.max.max(1).into()) as u32;
            let speed = || state.contender(job, domain.model, now).curve.rate(size);
            let near = Reverse(state.fetch_time(job, domain.region));
            let merit = (has_room && has_choice).then(|| (Reverse(domain.tier), speed(), near));
            Some(((merit, reach), line))
        });
        let (_, line) = scored.reduce(|best, other| if other.0 > best.0 { other } else { best })?;
        let (free, reach) = self.0.get_mut(&line)?;
        let wants = i64::from(job.natural_size().max(floor));
        (*free, *reach) = (*free - wants, *reach - wants);
        Some(line)
    }
}
