//! What the running jobs do with their GPUs.

mod finding;

use std::collections::HashSet;

use godwit_events::agent::Load;
use godwit_events::api::{
    ApiError, AttemptView, JobLoad, JobState, JobView, ListJobs, ReadTop, TopPage,
};
use godwit_events::{AttemptId, NodeName};

use super::{Asked, Read};
use crate::now;

/// One member's part of a job, as its node last reported it.
struct Measured<'a> {
    node: &'a NodeName,
    cards: u32,
    load: Load,
}

impl Read for ReadTop {
    async fn answer(self, asked: &Asked) -> Result<TopPage, ApiError> {
        let query = ListJobs {
            states: vec![JobState::Running],
            after: self.after,
            all_tenants: self.all_tenants,
            ..ListJobs::default()
        };
        let (state, tenant) = (asked.state(), asked.tenant.clone());
        let look = move || {
            let simulated = state.node_views().into_iter().filter(|node| node.simulated);
            (state.list(&tenant, &query, now()), HashSet::from_iter(simulated.map(|n| n.name)))
        };
        let (page, simulated) = asked.compute(look).await?;
        let page = page?;
        let load = |job: &JobView| {
            let attempt = job.attempts.last().filter(|attempt| attempt.gpus > 0)?;
            let id = AttemptId { job: job.id, number: attempt.number };
            let members = attempt.members.iter().map(|member| {
                let load = asked.progress.load(id, &member.node)?;
                Some(Measured { node: &member.node, cards: member.gpus.len() as u32, load })
            });
            let members = members.collect::<Option<Vec<_>>>().unwrap_or_default();
            Some(describe(job, attempt, &members, &simulated))
        };
        Ok(TopPage { jobs: page.jobs.iter().filter_map(load).collect(), next: page.next })
    }
}

/// `members` is empty unless all have been measured.
fn describe(
    job: &JobView,
    attempt: &AttemptView,
    members: &[Measured],
    simulated: &HashSet<NodeName>,
) -> JobLoad {
    let loads = || members.iter().map(|member| member.load);
    let gpu_memory = attempt.gpu_memory.unwrap_or_default();
    let held = finding::Held {
        gpus: attempt.gpu_amount,
        memory: gpu_memory,
        is_slice: attempt.mig.is_some(),
        step: job.spec.gpu_range().step,
    };
    JobLoad {
        id: job.id,
        task: job.task,
        name: job.name.clone(),
        tenant: job.tenant.clone(),
        nodes: attempt.members.iter().map(|member| member.node.clone()).collect(),
        gpus: attempt.gpu_amount,
        mig: attempt.mig.as_ref().map(|slice| slice.profile.clone()),
        isolation: attempt.isolation,
        gpu_memory,
        busy_percent: mean(members, |load| load.busy_percent),
        mean_busy_percent: mean(members, |load| load.mean_busy_percent),
        memory_used: loads().map(|load| load.memory).max(),
        peak_memory_used: loads().map(|load| load.peak_memory).max(),
        watched_s: loads().map(|load| load.watched).min().map(|t| t.as_duration().as_secs_f64()),
        simulated: attempt.members.iter().any(|member| simulated.contains(&member.node)),
        finding: finding::judge(&held, members),
    }
}

/// Over all the cards, to the nearest percent.
fn mean(members: &[Measured], percent: impl Fn(&Load) -> Option<u8>) -> Option<u8> {
    let weighted =
        |member: &Measured| Some(u32::from(percent(&member.load)?.min(100)) * member.cards);
    let sum: u32 = members.iter().map(weighted).sum::<Option<_>>()?;
    let cards: u32 = members.iter().map(|member| member.cards).sum();
    (sum + cards / 2).checked_div(cards)?.try_into().ok()
}
