//! The leader's chores in the store. No commit waits for them.

mod stores;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use godwit_bus::Retry;
use godwit_events::JobId;
use godwit_scheduler::Input;
use tokio::sync::{mpsc, oneshot};

use super::Office;
use super::collection::{Settled, collect};
use super::release::Asker;
use crate::now;

const FORGET_EVERY: Duration = Duration::from_secs(2);
const FORGET_AT_ONCE: usize = 1_024;

pub(super) async fn keep_house(
    office: Arc<Office>,
    settled: mpsc::UnboundedReceiver<Settled>,
) -> anyhow::Result<Infallible> {
    // Those of several regions are marked as they are watched.
    if office.coordinator.store.regions().is_empty() {
        mark_store(&office).await;
    }
    tokio::select! {
        () = collect(&office, settled) => bail!("nothing releases decisions"),
        failure = stores::tend(office.clone()) => failure,
        never = forget_finished_jobs(&office) => Ok(never),
    }
}

async fn mark_store(office: &Office) {
    let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(10));
    // Looking first keeps a full store from shutting agents out.
    while !office.store.is_marked().await.unwrap_or(false) {
        if let Err(error) = office.store.mark().await {
            tracing::warn!("no agent can join until the store takes a write: {error}");
            retry.pause().await;
        }
    }
    office.store_marked.send_replace(true);
}

async fn forget_finished_jobs(office: &Office) -> Infallible {
    loop {
        match forget_some(office).await {
            Ok(FORGET_AT_ONCE) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!("cannot archive finished jobs yet: {error:#}"),
        }
        tokio::time::sleep(FORGET_EVERY).await;
    }
}

/// A job leaves live state only once its last view is in the store, where `status` finds it.
async fn forget_some(office: &Office) -> anyhow::Result<usize> {
    let (state, now) = (office.state(), now());
    let jobs = state.forgettable(&office.coordinator.config.scheduling, now, FORGET_AT_ONCE);
    let count = jobs.len();
    if count == 0 {
        return Ok(0);
    }
    let with_tasks: Vec<_> = jobs.iter().flat_map(|job| state.family(*job)).collect();
    for id in with_tasks.iter().copied().map(JobId) {
        // A borrowed one is no longer kept for a job that has left.
        let own = state.kept_checkpoints(id).iter().filter(|kept| kept.origin.is_none());
        let own: Vec<_> = own.cloned().collect();
        if let Some(tenant) = state.tenant_of(id).filter(|_| !own.is_empty()) {
            office.store.history().put_checkpoints(tenant, id, &own).await?;
        }
    }
    let views = with_tasks.into_iter().filter_map(|id| state.job_view(JobId(id), now));
    office.store.history().put_jobs(views).await?;

    let (done, committed) = oneshot::channel();
    office.queue.push(Input::Forget(jobs), 0, Asker::Task(done)).await;
    committed.await.context("too many requests are waiting")?;
    Ok(count)
}
