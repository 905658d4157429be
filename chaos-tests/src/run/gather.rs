//! Collects the records once the faults are over.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use godwit_events::api::{
    ClusterStatus, ListNodes, ListTenants, ReadEvents, ReadLog, ReplicaDigest, Verdict,
    Verification, Verify,
};
use godwit_events::output::{FrameReader, Stream};
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{AttemptId, Event, JobId, Key, Rank, Seq, codec};
use serde_json::json;
use uuid::Uuid;

use super::journal::Journal;
use super::site::Site;
use super::workload::Workload;
use crate::records::{End, Execution, Held, Records, Replica};

/// Between the nodes of a staging cluster, which NTP keeps far closer.
const CLOCK_ERROR: Span = Span::from_millis(250);

/// The records, and the problems that the cluster's own audit finds.
pub(super) async fn gather(
    site: &Site,
    workload: &Workload<'_>,
    since: Seq,
) -> Result<(Records, Vec<String>)> {
    site.call(&ClusterStatus {}).await.context("the cluster did not recover")?;
    let count = workload.submissions.borrow().len();
    for index in 0..count {
        workload.look(index).await;
    }
    let submissions = workload.submissions.borrow().clone();
    let jobs: BTreeSet<_> = submissions.iter().flat_map(|it| it.acknowledged.clone()).collect();
    let events = events(site, since, &workload.prefix, jobs.clone()).await?;
    let (replicas, problems) = audit(site).await;
    let (executions, alive) = match &site.own {
        Some(own) => {
            let journals = Journal::all_in(&own.records());
            let alive = journals.iter().filter(|it| it.is_alive()).map(|it| it.execution.attempt);
            let alive = alive.collect();
            (journals.into_iter().map(|journal| journal.execution).collect(), alive)
        }
        None => (logged_executions(site, &events).await?, Vec::new()),
    };
    let tenants = site.call(&ListTenants {}).await?.tenants;
    let used = tenants.iter().filter(|it| it.name == site.tenant).flat_map(|it| it.used.values());
    let end = End {
        unknown: workload.unknown.take(),
        held: held(site, &jobs).await?,
        quota_used: GpuAmount(used.map(|amount| amount.0).sum()),
        alive,
        replicas,
    };
    let may_have_gaps = site.own.is_none();
    let clock_error = if may_have_gaps { CLOCK_ERROR } else { Span::ZERO };
    let records = Records { submissions, executions, events, end, clock_error, may_have_gaps };
    Ok((records, problems))
}

/// Those of the stores, of the acknowledged jobs, and of any other job that has one of the run's keys.
async fn events(
    site: &Site,
    mut after: Seq,
    prefix: &str,
    mut jobs: BTreeSet<JobId>,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    loop {
        let page = site.call(&ReadEvents { after, ..ReadEvents::default() }).await?;
        for view in page.events {
            if view.job.is_none() && !view.kind.starts_with("store_") {
                continue;
            }
            let event: Event = codec::from_json(&codec::to_json(&json!({&view.kind: view.data})))
                .with_context(|| {
                format!("cannot read event {}; use the cluster's release", view.seq)
            })?;
            if matches!(&event, Event::JobSubmitted { key: Some(Key::User(key)), .. } if key.starts_with(prefix))
            {
                jobs.extend(view.job);
            }
            events.extend(view.job.is_none_or(|job| jobs.contains(&job)).then_some(event));
        }
        if page.caught_up {
            return Ok(events);
        }
        after = page.next;
    }
}

/// Each replica's digest, and the problems that the cluster finds in itself.
async fn audit(site: &Site) -> (Vec<Replica>, Vec<String>) {
    let (mut request, mut newest) = (Verify { id: Uuid::new_v4(), quick: false }, None);
    // A member that has just come back may need a while. An audit that stays incomplete says why.
    let is_complete = async || {
        let Some(answer) = site.call(&request).await.transpose() else { return false };
        request.id = Uuid::new_v4();
        !newest.insert(answer).as_ref().is_ok_and(|audit| audit.verdict == Verdict::Incomplete)
    };
    let _ = site.until("the audit is complete", is_complete).await;
    let Verification { seq, checks, replicas, .. } = match newest {
        Some(Ok(audit)) => audit,
        Some(Err(error)) => return (vec![], vec![error.to_string()]),
        None => return (vec![], vec!["it did not end in time".into()]),
    };
    let replica = |ReplicaDigest { name, digest }| Replica {
        name: name.to_string(),
        state: digest.map(|digest| (seq, digest.to_string())),
    };
    let problems = checks.iter().flat_map(|check| {
        let all = check.problems.iter().chain(&check.unchecked);
        all.map(|problem| format!("{}: {problem}", check.name))
    });
    (replicas.into_iter().map(replica).collect(), problems.collect())
}

async fn held(site: &Site, jobs: &BTreeSet<JobId>) -> Result<Vec<Held>> {
    let mut held = Vec::new();
    for gpu in site.call(&ListNodes {}).await?.into_iter().flat_map(|node| node.gpus) {
        let whole = gpu.job.map(|job| (job, GpuAmount::whole(1)));
        let holders = gpu.portions.iter().map(|part| (part.job, part.gpus)).chain(whole);
        let ours = holders.filter(|(job, _)| jobs.contains(job));
        held.extend(ours.map(|(job, share)| Held { device: gpu.uuid.clone(), job, share }));
    }
    Ok(held)
}

/// On a staging cluster the only way to a job's record is through its log.
async fn logged_executions(site: &Site, events: &[Event]) -> Result<Vec<Execution>> {
    let mut executions = Vec::new();
    for event in events {
        let Event::AttemptPlaced { attempt, seats, .. } = event else { continue };
        for rank in 0..seats.len() as Rank {
            let journals = Journal::parse(&log(site, *attempt, rank).await?);
            executions.extend(journals.into_iter().map(|journal| journal.execution));
        }
    }
    Ok(executions)
}

async fn log(site: &Site, attempt: AttemptId, rank: Rank) -> Result<String> {
    let (mut reader, mut text, mut offset) = (FrameReader::default(), Vec::new(), 0);
    loop {
        let chunk = site.call(&ReadLog { attempt, rank, offset, wait: Span::ZERO }).await?;
        let frames = reader.push(&chunk.data)?.into_iter();
        text.extend(frames.filter(|it| it.stream == Stream::Stdout).flat_map(|it| it.data));
        if chunk.end.is_some() || chunk.data.is_empty() {
            return Ok(String::from_utf8_lossy(&text).into());
        }
        offset += chunk.data.len() as u64;
    }
}
