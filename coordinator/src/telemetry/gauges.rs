//! The group and the cluster as they stand. All but [`own_log`] are the leader's alone to show.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use godwit_events::api::{CoordinatorView, JobState};
use godwit_events::units::GpuAmount;
use godwit_events::{TenantName, Timestamp};
use godwit_scheduler::{Census, State};
use godwit_telemetry::Gauges;

use crate::leader::Office;
use crate::raft::Extent;

/// Users choose the words of a demand. The smallest beyond this many are shown as `other`.
const MAX_WANTS: usize = 200;

fn whole(thousandths: u64) -> f64 {
    GpuAmount(thousandths).as_f64()
}

pub(super) fn own_log(gauges: &Gauges, log: &Extent) {
    let set = |name, help, value: u64| gauges.set(name, help, value as f64);
    set("godwit_raft_term", "The newest term that it knows of.", log.term);
    set("godwit_raft_stored_index", "The last entry in its log.", log.stored);
    set("godwit_raft_applied_index", "The last entry that it has applied.", log.applied);
    set("godwit_raft_snapshot_index", "The last entry in its snapshot.", log.snapshot);
}

pub(super) fn group(gauges: &Gauges, members: &[CoordinatorView], lanes: [(&str, usize); 2]) {
    let reachable = gauges.gauge("godwit_raft_member_reachable", "Whether the leader hears it.");
    let lag = gauges.gauge("godwit_raft_member_lag_entries", "How far it is behind the leader.");
    let voter = gauges.gauge("godwit_raft_member_voter", "Whether it counts for a majority.");
    for member in members {
        let labels = [("member", member.name.as_str())];
        reachable.add(member.reachable, &labels);
        voter.add(member.voter, &labels);
        lag.add(member.lag as f64, &labels);
    }
    let waiting = gauges.gauge("godwit_inputs_waiting", "Inputs that wait to be decided.");
    lanes.iter().for_each(|(lane, inputs)| waiting.add(*inputs as f64, &[("lane", lane)]));
}

pub(super) fn streams(gauges: &Gauges, office: &Office) {
    let (troubles, published) = office.streams.summary();
    gauges.set("godwit_stream_troubles", "Feeds and inboxes that are held up.", troubles as f64);
    if let Some(published) = published {
        let lag = office.state().head().seq.saturating_sub(published);
        gauges.set("godwit_feed_lag_events", "Events that the slowest feed lacks.", lag as f64);
    }
}

pub(super) fn cluster(gauges: &Gauges, state: &State, now: Timestamp) {
    let default = TenantName::default();
    let mut census = state.census(now);
    // A tenant that has no jobs has 0, which a graph shows differently from nothing.
    for tenant in state.known_tenants().into_iter().chain([&default]) {
        census.tenants.entry(tenant).or_default();
    }
    let info = gauges.gauge("godwit_cluster_info", "Always 1: the cluster's id and policy.");
    let id = state.cluster().unwrap_or_default().to_string();
    info.add(1, &[("cluster_id", &id), ("policy", state.policy().name.as_str())]);
    hardware(gauges, &census);
    jobs(gauges, &census);
    demand(gauges, &census);
    shares(gauges, state, now);
}

fn hardware(gauges: &Gauges, census: &Census) {
    let nodes = gauges.gauge("godwit_nodes", "Nodes, by state.");
    for region in census.nodes.keys().map(|(region, _)| *region).collect::<BTreeSet<_>>() {
        ["ready", "lost"].iter().for_each(|it| nodes.add(0, &[("region", region), ("state", it)]));
    }
    for ((region, state), count) in &census.nodes {
        nodes.add(*count, &[("region", region), ("state", state)]);
    }
    let gpus = gauges.gauge("godwit_gpus", "GPUs on the nodes that are up, by state.");
    let help = "Free GPU on cards, or on nodes, that are partly in use.";
    let fragmented = gauges.gauge("godwit_gpus_fragmented", help);
    for ((model, region), cards) in &census.cards {
        let with = |label, value| [("gpu_model", *model), ("region", *region), (label, value)];
        gpus.add(whole(cards.allocated), &with("state", "allocated"));
        gpus.add(whole(cards.free), &with("state", "free"));
        gpus.add(whole(cards.quarantined), &with("state", "quarantined"));
        gpus.add(whole(cards.cordoned), &with("state", "cordoned"));
        fragmented.add(whole(cards.free_on_used_cards), &with("within", "card"));
        fragmented.add(whole(cards.free_on_used_nodes), &with("within", "node"));
    }
}

fn jobs(gauges: &Gauges, census: &Census) {
    let jobs = gauges.gauge("godwit_jobs", "Unfinished jobs and array tasks, by state.");
    let queued = gauges.gauge("godwit_jobs_queued", "Pending jobs that need nothing but room.");
    let stalled = gauges.gauge("godwit_jobs_stalled", "Running jobs whose progress has stopped.");
    let held = gauges.gauge("godwit_tenant_gpus", "GPUs that a tenant's own jobs have.");
    let help = "GPUs that queued jobs need beyond their tenant's limits.";
    let over_limit = gauges.gauge("godwit_over_limit_gpus", help);
    for (tenant, own) in &census.tenants {
        let (tenant, mut counts) = (("tenant", tenant.as_str()), own.jobs);
        for state in JobState::ALL.into_iter().filter(|state| !state.is_finished()) {
            jobs.add(*counts.of(state), &[tenant, ("state", state.as_str())]);
        }
        queued.add(own.queued, &[tenant]);
        stalled.add(own.stalled, &[tenant]);
        over_limit.add(whole(own.over_limit), &[tenant]);
        own.held.iter().for_each(|(model, n)| held.add(whole(*n), &[tenant, ("gpu_model", model)]));
    }
    gauges.set("godwit_jobs_multi_node", "Running jobs that span nodes.", census.multi_node_jobs);
    let help = "The longest wait among the jobs that are first in line for what they need.";
    gauges.set(
        "godwit_queue_head_wait_seconds",
        help,
        census.longest_wait.as_duration().as_secs_f64(),
    );
}

fn demand(gauges: &Gauges, census: &Census) {
    let unmet =
        gauges.gauge("godwit_unmet_gpus", "The least GPUs that would start the queued jobs.");
    let add = |gpus, model: &str, region: &str, spot: &str| {
        unmet.add(whole(gpus), &[("gpu_model", model), ("region", region), ("spot", spot)]);
    };
    let words = |list: &[String]| {
        let words: BTreeSet<_> = list.iter().map(|word| word.to_lowercase()).collect();
        if words.is_empty() { "any".into() } else { Vec::from_iter(words).join(",") }
    };
    add(0, "any", "any", "allow");
    let mut wants: Vec<_> = census.unmet.iter().collect();
    wants.sort_by_key(|(_, gpus)| Reverse(**gpus));
    let (named, rest) = wants.split_at(wants.len().min(MAX_WANTS));
    for (want, gpus) in named {
        add(**gpus, &words(want.models), &words(want.regions), &want.spot.to_string());
    }
    if !rest.is_empty() {
        add(rest.iter().map(|(_, gpus)| **gpus).sum(), "other", "other", "allow");
    }
}

fn shares(gauges: &Gauges, state: &State, now: Timestamp) {
    let used = gauges.gauge("godwit_share_used_gpus", "GPUs of a tenant and its descendants.");
    let borrowed = gauges.gauge("godwit_share_borrowed_gpus", "Those beyond its guarantee.");
    let recent = gauges.gauge("godwit_share_recent_gpus", "Its mean use, with the past fading.");
    let weight = gauges.gauge("godwit_share_weight", "Its weight, lowered by its recent use.");
    let guaranteed = gauges.gauge("godwit_share_guaranteed_gpus", "What it can always have.");
    let limit = gauges.gauge("godwit_share_limit_gpus", "The most that it may have.");
    for view in state.tenant_list(None, now).tenants {
        let tenant = ("tenant", view.name.as_str());
        let parent = ("parent", view.terms.parent.as_ref().map_or("", TenantName::as_str));
        used.add(whole(view.used.values().map(|amount| amount.0).sum()), &[tenant, parent]);
        borrowed.add(view.borrowed.as_f64(), &[tenant, parent]);
        recent.add(view.recent.as_f64(), &[tenant, parent]);
        weight.add(view.effective_weight, &[tenant, parent]);
        for (gauge, quota) in [(&guaranteed, &view.terms.guarantee), (&limit, &view.terms.limit)] {
            for (pattern, amount) in &quota.0 {
                gauge.add(amount.as_f64(), &[tenant, parent, ("gpu_model", pattern)]);
            }
        }
    }
}
