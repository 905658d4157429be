//! What must always hold, worked out from what agents and users are shown.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::api::{JobState, JobView, ListJobs, NodeState, NodeView, WaitReason};
use godwit_events::policy::PolicyName;
use godwit_events::spec::{JobSpec, Spot, model_matches};
use godwit_events::{Batch, Event, Hold, JobId, Portion, Timestamp};
use godwit_scheduler::{Decided, State};

use crate::cluster::Cluster;

pub(crate) fn nothing_is_given_out_twice(state: &State) {
    for node in state.node_views() {
        let set = state.assignments(&node.name, Timestamp(0)).unwrap();
        let (mut owned, mut cpus, mut memory) = (BTreeMap::new(), 0, 0);
        for member in set.assignments.iter().filter(|member| !member.exited) {
            assert_eq!(member.gpus.len() as u32, member.gang[member.rank as usize].gpus);
            for gpu in &member.gpus {
                let (milli, slots) = owned.entry(gpu).or_insert((0, 0));
                match &member.portion {
                    Some(Portion::Mig(slice)) => {
                        assert_eq!(*slots & slice.slots(), 0, "two slices of {gpu} overlap");
                        *slots |= slice.slots();
                    }
                    portion => *milli += portion.as_ref().map_or(1000, Portion::milli),
                }
                assert!(*milli <= if *slots == 0 { 1000 } else { 0 }, "{gpu} is given out twice");
            }
            let pods =
                member.spec.workload().map_or(1, |it| member.gpus.len() as u32 / it.gpus_per_pod);
            cpus += member.spec.cpus.0 * u64::from(pods);
            memory += member.spec.memory.0 * u64::from(pods);
        }
        assert!(cpus <= node.cpus.0 && memory <= node.memory.0, "{} is overfull", node.name);
        let owned: BTreeSet<_> = owned.into_keys().collect();
        let shown = node
            .gpus
            .iter()
            .filter(|gpu| gpu.job.is_some() || !gpu.portions.is_empty())
            .map(|gpu| &gpu.uuid);
        assert_eq!((cpus, memory, owned), (node.cpus_used.0, node.memory_used.0, shown.collect()));
    }
}

/// An agent ignores a set whose stamp it has seen, and is sent one only if it is listed.
pub(crate) fn changed_sets_are_stamped_and_sent(before: &State, decided: &Decided) {
    for NodeView { name, .. } in decided.state.node_views() {
        let set = |state: &State| state.assignments(&name, Timestamp::MAX);
        let (old, new) = (set(before), set(&decided.state).unwrap());
        let is_newer = old.as_ref().is_none_or(|old| new.stamp.supersedes(&old.stamp));
        assert!(is_newer || old == Some(new), "the set of {name} changed under the same stamp");
        assert_eq!(is_newer, decided.changed_nodes.contains(&name), "whether {name} is sent one");
    }
}

pub(crate) fn every_wait_is_explained_and_needed(cluster: &Cluster) {
    let (state, now) = (&cluster.state, cluster.now);
    let (jobs, nodes, holds) = (cluster.jobs(), state.node_views(), holds(&cluster.log));
    let held: BTreeSet<_> = holds.values().flat_map(|hold| &hold.shares).map(|s| &s.node).collect();
    let unheld = nodes.iter().filter(|n| n.state == NodeState::Ready && !held.contains(&n.name));
    let unheld: Vec<&NodeView> = unheld.collect();
    for job in &jobs {
        let why = state.why(job.id, now).unwrap();
        assert!(!why.lines.is_empty());
        let waits = matches!(job.state, JobState::Pending | JobState::Suspended);
        assert_eq!(job.waiting.is_some(), waits, "job {} is {:?}", job.id, job.state);
        assert!(!waits || why.waiting == job.waiting);
        if let Some(WaitReason::Resources | WaitReason::Held | WaitReason::NeverFits) = job.waiting
        {
            let is_tiresias = state.policy().name == PolicyName::Tiresias;
            let preferred = job.spec.gpus_preferred.filter(|_| is_tiresias);
            let gpus = preferred.unwrap_or(job.spec.gpu_range().min);
            // A tenant's terms have checks of their own.
            let is_bound = state
                .tenants()
                .lineage(&job.tenant)
                .any(|(_, t)| !t.regions.is_empty() || !t.limit.0.is_empty());
            let mut able = unheld.clone();
            able.retain(|node| {
                // What suits a Kubernetes node is shown by the scripts that have one.
                let info = &cluster.agents[&node.name].join.info;
                (job.spec.image.is_none() || info.containers)
                    && info.kubernetes.is_none()
                    && job.spec.kubernetes.is_none()
            });
            let fits = job.spec.mig.is_none() && plainly_fits(&job.spec, gpus, &able);
            assert!(is_bound || !fits, "job {} fits, yet {why:?}", job.id);
        }
    }
    let everything = ListJobs { states: JobState::ALL.into(), ..ListJobs::default() };
    let listed = state.list(&cluster.tenant, &everything, now).unwrap().jobs;
    let runnable = jobs.iter().filter(|job| job.tasks.is_none() && job.tenant == cluster.tenant);
    let brief = |job: &JobView| (job.id, job.state);
    assert!(listed.iter().map(brief).eq(runnable.map(brief)), "the list differs from the jobs");
}

/// The holds that the log leaves standing.
pub(crate) fn holds(log: &[Batch]) -> BTreeMap<JobId, &Hold> {
    let mut holds = BTreeMap::new();
    for event in log.iter().flat_map(|batch| &batch.events) {
        match event {
            Event::HoldPlaced { job, hold } => holds.insert(*job, hold),
            Event::HoldReleased { job } | Event::JobFinished { job, .. } => holds.remove(job),
            Event::AttemptPlaced { attempt, .. } | Event::MembersJoined { attempt, .. } => {
                holds.remove(&attempt.job)
            }
            _ => None,
        };
    }
    holds
}

/// Every GPU-second of every attempt is in just one part of the receipt.
pub(crate) fn receipts_add_up(cluster: &Cluster) {
    let events = cluster.log.iter().flat_map(|batch| &batch.events);
    let silences = events.filter(|event| matches!(event, Event::AttemptSilenced { .. }));
    // No view says when an attempt fell silent, which is where its count ends.
    let silenced: BTreeSet<JobId> = silences.filter_map(Event::job).collect();
    for JobView { id, attempts, receipt, .. } in cluster.jobs() {
        let held = attempts.iter().flat_map(|attempt| {
            let ends = attempt
                .sizes
                .iter()
                .skip(1)
                .map(|next| next.since)
                .chain([attempt.ended_at.unwrap_or(cluster.now)]);
            attempt.sizes.iter().zip(ends).map(|(size, end)| {
                end.since(size.since).as_duration().as_secs_f64() * size.gpus.as_f64()
            })
        });
        let missing = held.sum::<f64>()
            - (receipt.useful_gpu_s + receipt.redone_gpu_s)
            - (receipt.saving_gpu_s + receipt.restarting_gpu_s);
        assert!(missing > -0.01 && (missing < 0.01 || silenced.contains(&id)), "{id}: {receipt:?}");
    }
}

/// Judges only what needs no packing: one node, or equal shares anywhere in a region.
fn plainly_fits(spec: &JobSpec, gpus: u32, nodes: &[&NodeView]) -> bool {
    let each = spec.gpus_per_node.unwrap_or(gpus);
    let count = gpus.checked_div(each).unwrap_or(1);
    let (place, wanted) = (&spec.placement, spec.gpu_models());
    let suits = |node: &&&NodeView| {
        node.cpus.0 - node.cpus_used.0 >= spec.cpus.0
            && node.memory.0 - node.memory_used.0 >= spec.memory.0
            && place.spot != if node.spot { Spot::Never } else { Spot::Only }
            && (place.regions.is_empty() || place.regions.contains(&node.region))
    };
    let mut roomy = BTreeMap::new();
    for node in nodes.iter().filter(suits) {
        if gpus == 0 {
            return true;
        }
        let mut free = BTreeMap::new();
        let idle = node.gpus.iter().filter(|gpu| {
            gpu.job.is_none() && gpu.portions.is_empty() && !gpu.mig && gpu.quarantine.is_none()
        });
        for gpu in idle.filter(|gpu| Some(gpu.memory) >= spec.gpu_memory) {
            if wanted.is_empty() || wanted.iter().any(|model| model_matches(model, &gpu.model)) {
                *free.entry(&gpu.model).or_insert(0) += 1;
            }
        }
        for (model, _) in free.into_iter().filter(|(_, free)| *free >= each) {
            *roomy.entry((&node.region, model)).or_insert(0) += 1;
        }
    }
    (count == 1 || place.within.is_none()) && roomy.values().any(|nodes| *nodes >= count)
}

/// A snapshot taken after `cut` batches plus the rest, and the whole log taken one event at a
/// time, both give the live state.
pub(crate) fn history_gives_the_live_state(cluster: &Cluster, cut: usize) {
    let (mut whole, mut stepped) = (State::default(), State::default());
    for (position, batch) in cluster.log.iter().enumerate() {
        if position == cut {
            whole = State::from_snapshot(&whole.to_snapshot()).unwrap();
        }
        assert!(whole.apply(batch));
        for record in batch.records() {
            stepped.apply_through(batch, record.seq);
            assert_eq!(stepped.head().seq, record.seq);
        }
        assert!(whole == stepped, "applying {batch:?} event by event gives another state");
    }
    assert!(whole == cluster.state, "a snapshot and the log after it give another state");
}
