//! One seed's fill. Each pod is submitted to the scheduler as a job, and cancelled if it waits.

use std::collections::BTreeSet;
use std::{iter, mem};

use godwit_events::agent::Join;
use godwit_events::api::Selection;
use godwit_events::policy::{PlacementRule, PolicyName, PolicySettings};
use godwit_events::spec::{Gpus, JobSpec, Placement, Run, Within};
use godwit_events::units::GpuAmount;
use godwit_events::{ClusterId, Incarnation, NodeInfo, TenantName, Timestamp};
use godwit_scheduler::{Action, Answer, Draft, Input, Settings, State};
use uuid::Uuid;

use super::report::{Fill, Tally};
use super::trace::{Node, Pod, Trace};
use crate::Error;
use crate::engine::{numbered_node, uniform_node};

/// In one fill.
const MAX_PODS: usize = 1_000_000;

pub(super) fn fill(
    trace: &Trace,
    placement: PlacementRule,
    load: f64,
    seed: u64,
) -> Result<Fill, Error> {
    let mut random = fastrand::Rng::with_seed(seed);
    let pods = arrivals(trace, load, &mut random)?;
    // Ties go to the first name, so this is the paper's random order of nodes.
    let mut nodes: Vec<&Node> = trace.nodes.iter().collect();
    random.shuffle(&mut nodes);

    let mut cluster = Cluster::new(&nodes, placement)?;
    // The paper's FGD is told the list in advance. The live one learns from what is submitted.
    if placement == PlacementRule::Fgd {
        let mut list: Vec<&Pod> = trace.pods.iter().collect();
        random.shuffle(&mut list);
        for pod in list {
            cluster.offer(pod, |_| {})?;
        }
    }
    let mut tally = Tally::new(trace);
    for pod in pods {
        tally.record(pod, cluster.offer(pod, |draft| draft.plan())?);
    }
    Ok(tally.finish(seed, load, cluster.state.totals().gpus_used))
}

/// The list shuffled, and then draws from it, up to the first pod that would pass the load.
fn arrivals<'a>(
    trace: &'a Trace,
    load: f64,
    random: &mut fastrand::Rng,
) -> Result<Vec<&'a Pod>, Error> {
    let mut shuffled: Vec<&Pod> = trace.pods.iter().collect();
    random.shuffle(&mut shuffled);
    let endless = shuffled.into_iter().chain(iter::from_fn(|| random.choice(&trace.pods)));
    let limit = (load * GpuAmount::whole(trace.gpus()).0 as f64).round() as u64;
    let within = endless.scan(limit, |left, pod| {
        *left = left.checked_sub(pod.demand())?;
        Some(pod)
    });
    let pods: Vec<_> = within.take(MAX_PODS + 1).collect();
    if pods.len() > MAX_PODS {
        let message = format!("this load takes over {MAX_PODS} pods; lower it, or use fewer nodes");
        return Err(Error::Input(message));
    }
    Ok(pods)
}

struct Cluster<'a> {
    state: State,
    settings: Settings,
    /// Those of the nodes, sorted.
    models: Vec<&'a str>,
}

impl<'a> Cluster<'a> {
    fn new(nodes: &[&'a Node], placement: PlacementRule) -> Result<Self, Error> {
        let models: BTreeSet<&str> = nodes.iter().map(|node| node.model.as_str()).collect();
        let (state, settings) = (State::default(), Settings::default());
        let mut cluster = Self { state, settings, models: Vec::from_iter(models) };

        let mut draft = Draft::new(State::default(), &cluster.settings, Timestamp(0));
        draft.decide(Input::FormCluster(ClusterId::default()))?;
        // It places as the default policy does, but reserves no node for a pod that is about to go.
        let policy = PolicySettings { name: PolicyName::Fifo, placement, ..Default::default() };
        draft.decide(Input::SetPolicy(policy))?;
        for (number, node) in nodes.iter().enumerate() {
            let id = Uuid::from_u128(number as u128);
            let incarnation = Incarnation { disk: id, boot: id };
            let join = Join { cluster: None, incarnation, info: cluster.info(node) };
            draft.decide(Input::Join { node: numbered_node(number), join })?;
        }
        cluster.state = draft.finish(0).state;
        Ok(cluster)
    }

    /// Submits the pod, and cancels it unless `plan` starts it. Returns whether it started.
    fn offer(&mut self, pod: &Pod, plan: impl Fn(&mut Draft)) -> Result<bool, Error> {
        let (tenant, spec) = (TenantName::default(), self.spec(pod));
        let mut draft = Draft::new(mem::take(&mut self.state), &self.settings, Timestamp(0));
        let running = draft.state().totals().jobs.running;
        let submit = Input::Submit {
            tenant: tenant.clone(),
            spec,
            key: None,
            workdir: None,
            traceparent: None,
        };
        let Answer::Submitted(job) = draft.decide(submit)? else {
            unreachable!("a submission is answered with its job");
        };
        plan(&mut draft);
        let has_started = draft.state().totals().jobs.running > running;
        if !has_started {
            let selection = Selection { jobs: vec![job.id.into()], ..Selection::default() };
            draft.decide(Input::Control { tenant, action: Action::Cancel, selection })?;
        }
        self.state = draft.finish(0).state;
        Ok(has_started)
    }

    /// The trace's models match only in full, but to the scheduler `a100` is also `a100-80gb`.
    fn alias(&self, model: &str) -> String {
        self.models.binary_search(&model).map_or("absent".into(), |number| format!("m{number}"))
    }

    fn info(&self, node: &Node) -> NodeInfo {
        let mut info = NodeInfo::clone(&uniform_node(node.gpus, false));
        (info.cpus, info.memory) = (node.cpus, node.memory);
        info.gpus.iter_mut().for_each(|gpu| gpu.model = self.alias(&node.model));
        info
    }

    fn spec(&self, pod: &Pod) -> JobSpec {
        let milli = Some(pod.milli).filter(|milli| (1..GpuAmount::WHOLE).contains(milli));
        JobSpec {
            gpus: Some(Gpus { min: pod.gpus, max: pod.gpus, milli, model: None }),
            gpu_model: pod.models.iter().map(|model| self.alias(model)).collect(),
            cpus: pod.cpus,
            memory: pod.memory,
            placement: Placement { within: Some(Within::Node), ..Placement::default() },
            ..JobSpec::new(Run::Shell("pod".into()))
        }
    }
}
