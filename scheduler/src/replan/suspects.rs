//! Which running jobs are worth weighing as the ones to stop or move for another.
//!
//! Among few, all are. Among many, jobs are sorted once into groups whose members would be judged
//! alike, and a search looks at the cheapest of the likeliest groups and at their neighbours. If
//! those make no room, it looks at more.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::{Peekable, from_fn};
use std::sync::Arc;

use godwit_events::JobId;

use super::Round;
use crate::demand::Demand;
use crate::plan::lines::Line;
use crate::state::Job;

/// Up to this many movable jobs, a search weighs them all.
const MANY: usize = 2_048;
/// A search first looks at this many nodes more than the job could need.
const SPARE_NODES: usize = 4;
/// Each further look takes in this many times more.
const WIDENING: usize = 8;

pub(super) type Suspects<'r> = Vec<&'r Arc<Job>>;

impl Round<'_> {
    pub(super) fn has_many_jobs(&self) -> bool {
        self.movable.len() > MANY
    }

    /// Ever longer lists, each with the likeliest first. `rank` is `None` for a job that must be left
    /// alone, and otherwise less for a likelier one.
    pub(super) fn suspects<K: Ord>(
        &self,
        demand: &Demand,
        line: Option<&Line>,
        gpus: u32,
        rank: impl Fn(&Job) -> Option<K>,
    ) -> Peekable<impl Iterator<Item = Suspects<'_>>> {
        let mut spare_nodes = Some(SPARE_NODES);
        let next = move || {
            let spare = spare_nodes.take()?;
            let (mut jobs, has_more) = match self.has_many_jobs() {
                true => self.shortlist(demand, line, gpus, spare, &rank),
                false => {
                    (self.undisturbed().filter_map(|it| Some((rank(it)?, it))).collect(), false)
                }
            };
            spare_nodes = has_more.then_some(spare * WIDENING);
            jobs.sort_by(|a, b| a.0.cmp(&b.0));
            Some(jobs.into_iter().map(|(_, job)| job).collect())
        };
        from_fn(next).peekable()
    }

    /// By id, and with whether it stopped short of the last node.
    fn shortlist<K: Ord>(
        &self,
        demand: &Demand,
        line: Option<&Line>,
        gpus: u32,
        mut spare_nodes: usize,
        rank: impl Fn(&Job) -> Option<K>,
    ) -> (Vec<(K, &Arc<Job>)>, bool) {
        let ranked = |job| Some((rank(Arc::as_ref(job))?, job));
        let classes = self.before.index.classes.iter().filter(|(class, _)| demand.accepts(class));
        let usable: Vec<_> = classes.flat_map(|(_, nodes)| nodes.by_size.values()).collect();
        let on_one_node = demand.per_node.or(demand.per_pod).unwrap_or(gpus).min(gpus);
        let groups = self.groups.get_or_init(|| self.group()).iter().filter_map(|group| {
            let mut jobs = group.iter().filter(|job| self.is_undisturbed(job.id)).peekable();
            let first = jobs.peek().filter(|job| self.is_in_line(job, line))?;
            Some((rank(first)?, jobs))
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by(|a, b| a.0.cmp(&b.0));

        let (mut seen, mut suspects) = (BTreeSet::new(), BTreeMap::new());
        let mut cleared = 0;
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
            let would_do = freed >= on_one_node.min(cards.len())
                && usable.iter().any(|nodes| nodes.contains(name));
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
        (suspects.into_values().collect(), spare_nodes == 0)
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
