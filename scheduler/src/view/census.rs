//! The cluster in sums, for metrics. It reads the nodes, the running jobs and the queue's distinct
//! demands, and so costs the same however many jobs wait.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::api::TaskCounts;
use godwit_events::spec::Spot;
use godwit_events::tenants::Quota;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{TenantName, Timestamp};

use crate::State;
use crate::demand::Demand;
use crate::state::{Branch, Node};

/// A job that has reported progress, and then none for this long, counts as stalled.
const STALLED_AFTER: Span = Span::from_secs(30 * 60);
const WHOLE: u64 = GpuAmount::WHOLE as u64;

/// Amounts of GPU are in thousandths.
#[derive(Debug, Default)]
pub struct Census<'a> {
    /// By region and state.
    pub nodes: BTreeMap<(&'a str, &'static str), u32>,
    /// By model and region, on the nodes that are up.
    pub cards: BTreeMap<(&'a str, &'a str), Cards>,
    /// Each without its descendants.
    pub tenants: BTreeMap<&'a TenantName, TenantCensus<'a>>,
    /// The least that would start the queued jobs, as far as their tenants' limits allow.
    pub unmet: BTreeMap<Want<'a>, u64>,
    pub multi_node_jobs: u32,
    /// Among the jobs that are first in line for what they need.
    pub longest_wait: Span,
}

/// The first four add up to all the cards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cards {
    pub allocated: u64,
    pub free: u64,
    pub quarantined: u64,
    /// Unused, on a node that takes no work.
    pub cordoned: u64,
    /// The part of `free` that is on cards which are partly in use.
    pub free_on_used_cards: u64,
    /// The part of `free` that is whole cards, on nodes which are partly in use.
    pub free_on_used_nodes: u64,
}

#[derive(Debug, Default)]
pub struct TenantCensus<'a> {
    /// The unfinished ones.
    pub jobs: TaskCounts,
    /// The pending jobs that need nothing but room.
    pub queued: u32,
    pub stalled: u32,
    /// By model.
    pub held: Vec<(&'a str, u64)>,
    /// What its queued jobs need beyond its limits, and so more nodes would not give them.
    pub over_limit: u64,
}

/// What a job will take, in its author's words. An empty list means any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Want<'a> {
    pub models: &'a [String],
    pub regions: &'a [String],
    pub spot: Spot,
}

/// What is left under each bound: a tenant's limit on a pattern of models, or with none, on jobs.
type Headroom<'a> = BTreeMap<(&'a TenantName, Option<&'a str>), u64>;

impl State {
    pub fn census(&self, now: Timestamp) -> Census<'_> {
        let mut census = Census::default();
        self.nodes.values().for_each(|node| census.count_node(node));
        for branch in self.index.ledger.branches().filter(|branch| branch.is_own) {
            let tally = self.index.ledger.of(branch);
            let held = tally.held.gpus.iter().map(|(model, n)| (model.as_str(), *n)).collect();
            let own = TenantCensus { jobs: tally.jobs, held, ..TenantCensus::default() };
            census.tenants.insert(&branch.tenant, own);
        }
        for job in self.index.running.iter().map(|id| self.job(*id)) {
            let Some(attempt) = job.running().filter(|it| it.stop.is_none()) else { continue };
            census.multi_node_jobs += u32::from(attempt.crew().nth(1).is_some());
            // A job that sets a timeout of its own knows better, and is stopped when that runs out.
            let patience = job.spec.stall_timeout.unwrap_or(STALLED_AFTER).max(STALLED_AFTER);
            if attempt.progress.is_some_and(|(at, _)| now.since(at) > patience) {
                census.tenants.entry(&job.tenant).or_default().stalled += 1;
            }
        }
        self.count_queue(&mut census, now);
        census
    }

    /// The tenants that are declared, have unfinished jobs, or have lately had GPUs.
    pub fn known_tenants(&self) -> BTreeSet<&TenantName> {
        let active = self.index.ledger.branches().map(|branch| &branch.tenant);
        let recent = self.recent_usage(self.time()).map(|(tenant, _)| tenant);
        self.tenants().tenants.keys().chain(active).chain(recent).collect()
    }

    fn count_queue<'a>(&'a self, census: &mut Census<'a>, now: Timestamp) {
        let mut headroom = Headroom::new();
        for (demand, turns) in &self.index.queue {
            let (jobs, each) = (turns.len() as u64, demand.least_amount(demand.gpus.min).0);
            let allowed = self.take_headroom(&mut headroom, demand, jobs, each);
            let tenant = census.tenants.entry(&demand.tenant).or_default();
            tenant.queued += jobs as u32;
            tenant.over_limit += (jobs - allowed) * each;
            if allowed * each > 0 {
                let own = &self.tenants().terms(&demand.tenant).regions;
                let regions = if demand.regions.is_empty() { own } else { &demand.regions };
                let want = Want { models: &demand.models, regions, spot: demand.spot };
                *census.unmet.entry(want).or_default() += allowed * each;
            }
            if let Some((_, first)) = turns.get_min() {
                let job = self.job(*first);
                let wait = now.since(job.ready_since(job.attempts.last()));
                census.longest_wait = census.longest_wait.max(wait);
            }
        }
    }

    /// How many of these jobs the limits would let run, were there GPUs enough.
    fn take_headroom<'a>(
        &'a self,
        headroom: &mut Headroom<'a>,
        demand: &'a Demand,
        jobs: u64,
        each: u64,
    ) -> u64 {
        // A job that could also take another model is not held back by the limit on one.
        let binds = |pattern: &str| match demand.models.as_slice() {
            [] => pattern == Quota::ANY,
            models => models.iter().all(|model| Quota::covers(pattern, model)),
        };
        let mut bounds = Vec::new();
        for (tenant, terms) in self.tenants().lineage(&demand.tenant) {
            let held = || &self.index.ledger.of(&Branch::all(tenant)).held;
            if let Some(most) = terms.max_running {
                bounds.push(((tenant, None), most.saturating_sub(held().jobs).into(), 1));
            }
            for (pattern, most) in terms.limit.0.iter().filter(|(it, _)| each > 0 && binds(it)) {
                let left = most.0.saturating_sub(held().matching(pattern));
                bounds.push(((tenant, Some(pattern.as_str())), left, each));
            }
        }
        let fitting =
            bounds.iter().map(|(key, left, cost)| headroom.get(key).unwrap_or(left) / cost);
        let allowed = fitting.fold(jobs, u64::min);
        for (key, left, cost) in bounds {
            *headroom.entry(key).or_insert(left) -= allowed * cost;
        }
        allowed
    }
}

impl<'a> Census<'a> {
    fn count_node(&mut self, node: &'a Node) {
        let region = node.info.region.as_str();
        *self.nodes.entry((region, node.state().as_str())).or_default() += 1;
        if !node.is_up() {
            return;
        }
        let is_used = node.in_use().len() > 0;
        for (index, gpu) in (0..).zip(&node.info.gpus) {
            let present = node.lodgers(index).filter(|(at, _)| !at.is_booking);
            let allocated = match node.usage.busy.has(index) {
                true => WHOLE,
                false => {
                    present.map(|(_, it)| u64::from(it.portion.milli())).sum::<u64>().min(WHOLE)
                }
            };
            let (cards, rest) =
                (self.cards.entry((&gpu.model, region)).or_default(), WHOLE - allocated);
            cards.allocated += allocated;
            if node.quarantine_of(index).is_some() {
                cards.quarantined += rest;
            } else if !node.is_ready() {
                cards.cordoned += rest;
            } else {
                cards.free += rest;
                if allocated > 0 {
                    cards.free_on_used_cards += rest;
                } else if is_used {
                    cards.free_on_used_nodes += rest;
                }
            }
        }
    }
}
