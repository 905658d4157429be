//! Has each copy that the log orders made by a coordinator in a region where the data may be.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use godwit_bus::Retry;
use godwit_events::{JobId, codec, subjects};
use godwit_scheduler::{CopyOrder, CopyOutcome, StoreNews};
use serde::de::DeserializeOwned;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};

use crate::copier::{POLL, Progress, Request};
use crate::leader::Office;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// More than the coordinators make at once, so that a few that are stuck hold up no others.
const MAX_ASKED: usize = 256;
const PATIENCE_FOR_ANSWER: Duration = Duration::from_secs(1);
/// How long a copy may keep failing before another store is tried.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn see_to_copies(office: &Arc<Office>) -> Infallible {
    let (mut tasks, mut asked) =
        (JoinSet::new(), BTreeMap::<JobId, (CopyOrder, AbortHandle)>::new());
    loop {
        while tasks.try_join_next().is_some() {}
        let mut orders: BTreeMap<_, _> =
            office.state().copy_orders().map(|it| (it.job, it)).collect();
        let over = asked.extract_if(.., |job, (order, task)| {
            task.is_finished() || orders.remove(job).as_ref() != Some(order)
        });
        let over: Vec<_> = over.map(|(job, (_, task))| (job, task)).collect();
        for (job, task) in over {
            task.abort();
            // Its outcome may have been committed since the orders were read.
            orders.remove(&job);
        }
        for (job, order) in orders.into_iter().take(MAX_ASKED - asked.len()) {
            asked.insert(job, (order.clone(), tasks.spawn(see_through(office.clone(), order))));
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn see_through(office: Arc<Office>, order: CopyOrder) {
    let mut retry = Retry::new(Duration::from_millis(200), Duration::from_secs(5));
    let mut failing_since = None;
    let outcome = loop {
        match have_copied(&office, &order).await {
            Ok(outcome) => break outcome,
            Err(why) if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                tracing::warn!(
                    "cannot copy job {}'s checkpoint to {}: {why:#}",
                    order.job,
                    order.to
                );
                break CopyOutcome::Failed(format!("{why:#}"));
            }
            Err(_) => retry.pause().await,
        }
    };
    let CopyOrder { job, checkpoint, to, .. } = order;
    office.tell(StoreNews::Copy { job, checkpoint: checkpoint.id, to, outcome }).await;
}

/// Best by a coordinator at either end.
async fn have_copied(office: &Office, order: &CopyOrder) -> anyhow::Result<CopyOutcome> {
    let (state, own) = (office.state(), office.coordinator.config.region.to_ascii_lowercase());
    let mut regions = vec![order.to.clone()];
    let others = order.checkpoint.stores.iter().map(String::as_str);
    for region in others.chain(state.stores().map(|(region, _)| region)).chain([own.as_str()]) {
        if state.may_be_in(order.job, region) && !regions.iter().any(|known| known == region) {
            regions.push(region.into());
        }
    }
    for region in &regions {
        let Ok(by) = ask(office, region, &Request::Who, PATIENCE_FOR_ANSWER).await else {
            continue;
        };
        let request = Request::Copy { by, cluster: office.cluster, order: order.clone().into() };
        loop {
            match ask(office, region, &request, POLL + PATIENCE_FOR_ANSWER).await? {
                Progress::Working => {}
                Progress::Done => return Ok(CopyOutcome::Done),
                Progress::Damaged(why) => return Ok(CopyOutcome::Damaged(why)),
                Progress::Failed(why) => bail!(why),
            }
        }
    }
    bail!("no coordinator answers in {}; each needs its region set", regions.join(" or "))
}

async fn ask<T: DeserializeOwned>(
    office: &Office,
    region: &str,
    request: &Request,
    patience: Duration,
) -> anyhow::Result<T> {
    let (subject, payload) = (subjects::copiers(region), codec::to_json(request).into());
    let answer = office.coordinator.bus.request(subject, payload, patience).await;
    Ok(codec::from_json(&answer.with_context(|| format!("asking the coordinator in {region}"))?)?)
}
