//! Which running jobs are worth weighing as the ones to stop or move for another.
//!
//! Among few, all are. Among many, jobs are sorted once into groups whose members would be judged
//! alike, and a search looks at the cheapest of the likeliest groups and at their neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use godwit_events::JobId;

use super::Round;
use crate::plan::lines::Line;
use crate::state::Job;

/// Up to this many movable jobs, a search weighs them all.
const MANY: usize = 2_048;
/// A search looks at this many nodes more than the job could need.
const SPARE_NODES: usize = 4;

impl Round<'_> {
    pub(super) fn has_many_jobs(&self) -> bool {
        self.movable.len() > MANY
    }

    /// `rank` is `None` for a job that must be left alone, and otherwise less for a likelier one.
    pub(super) fn suspects<K: Ord>(
        &self,
        line: Option<&Line>,
        gpus: u32,
        rank: impl Fn(&Job) -> Option<K>,
    ) -> Vec<(K, &Arc<Job>)> {
        let ranked = |job| Some((rank(Arc::as_ref(job))?, job));
        if !self.has_many_jobs() {
            return self.undisturbed().filter_map(ranked).collect();
        }
        let groups = self.groups.get_or_init(|| self.group()).iter().filter_map(|group| {
            let mut jobs = group.iter().filter(|job| self.is_undisturbed(job.id)).peekable();
            let first = jobs.peek().filter(|job| self.is_in_line(job, line))?;
            Some((rank(first)?, jobs))
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by(|a, b| a.0.cmp(&b.0));

        let (mut seen, mut suspects) = (BTreeSet::new(), BTreeMap::new());
        let (mut cleared, mut spare_nodes) = (0, SPARE_NODES);
        for job in groups.into_iter().flat_map(|(_, jobs)| jobs) {
            let Some(attempt) = job.running() else { continue };
            let name = &attempt.member(0).seat.node;
            if !seen.insert(name) {
                continue;
            }
            let node = self.board.node(name);
            let here = node.usage.members.keys().filter_map(|id| self.undisturbed_job(*id));
            let here: Vec<_> = here.filter_map(ranked).collect();
            let cards = node.cards(&attempt.model);
            let seats = here.iter().flat_map(|(_, job)| job.running()).flat_map(|it| it.crew());
            let theirs =
                seats.filter(|it| it.seat.node == *name).flat_map(|it| it.seat.gpus.clone());
            let freed = node.idle(cards).with(theirs.collect()).len();
            let would_do = freed >= gpus.min(cards.len());
            // The first few count anyway, since a job may need room under a limit and not on a node.
            if would_do || suspects.len() < gpus as usize {
                suspects.extend(here.into_iter().map(|(rank, job)| (job.id, (rank, job))));
            }
            if would_do && cleared >= gpus {
                spare_nodes -= 1;
            }
            cleared += if would_do { freed } else { 0 };
            if spare_nodes == 0 {
                break;
            }
        }
        suspects.into_values().collect()
    }

    fn undisturbed_job(&self, id: JobId) -> Option<&Arc<Job>> {
        let at = self.movable.binary_search_by_key(&id, |job| job.id).ok()?;
        Some(&self.movable[at]).filter(|_| self.is_undisturbed(id))
    }

    /// Each has its cheapest job first.
    fn group(&self) -> Vec<Vec<Arc<Job>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for job in self.movable.iter().rev() {
            let Some(attempt) = job.running() else { continue };
            let region = &self.before.node(&attempt.member(0).seat.node).info.region;
            let standing = (job.spec.priority, job.can_save(), self.surplus(job) > 0);
            let likeness = (standing, attempt.amount(), &job.tenant, &attempt.model, region);
            groups.entry(likeness).or_default().push(Arc::clone(job));
        }
        groups.values_mut().for_each(|jobs| jobs.sort_by_cached_key(|job| self.price(job)));
        groups.into_values().collect()
    }
}
