//! Copies checkpoints between regions' stores when the leader asks. Every coordinator does this
//! for its own region, so the bytes pass through no third one, and the load is shared.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use godwit_artifacts::{StoreError, is_region};
use godwit_events::limits::MAX_REPORT_BYTES;
use godwit_events::{CheckpointId, ClusterId, CoordinatorName, JobId, codec, subjects};
use godwit_scheduler::CopyOrder;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, interval, timeout};

use crate::Coordinator;

/// Each holds a few pieces in memory.
const AT_ONCE: usize = 4;
/// How long an answer waits for the copy to end.
pub(crate) const POLL: Duration = Duration::from_secs(1);
/// A copy outlives a change of leader, but not a leader's loss of interest.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// A region may have several coordinators. Each answers with its name.
    Who,
    /// Repeated until the answer is not [`Progress::Working`].
    Copy { by: CoordinatorName, cluster: ClusterId, order: Box<CopyOrder> },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Progress {
    Working,
    Done,
    Failed(String),
    Damaged(String),
}

struct Work {
    progress: watch::Receiver<Progress>,
    asked_at: Instant,
    task: AbortHandle,
}

pub(crate) async fn serve(coordinator: &Coordinator) -> Infallible {
    let region = coordinator.config.region.to_ascii_lowercase();
    if !coordinator.store.regions().is_empty() && is_region(&region) {
        answer_requests(coordinator, &region).await;
        tracing::warn!("stopped copying checkpoints, as the bus is closed");
    }
    pending().await
}

async fn answer_requests(coordinator: &Coordinator, region: &str) -> Option<Infallible> {
    let Coordinator { bus, config, store, .. } = coordinator;
    let mut requests = bus.listen(subjects::copiers(region), MAX_REPORT_BYTES).await.ok()?;
    let mut works = HashMap::<(JobId, CheckpointId, String), Work>::new();
    let (mut tasks, turns) = (JoinSet::new(), Arc::new(Semaphore::new(AT_ONCE)));
    let (answered, mut finished) = tokio::sync::mpsc::unbounded_channel();
    let mut ticks = interval(POLL);
    loop {
        let incoming = tokio::select! {
            biased;
            Some(key) = finished.recv() => {
                works.remove(&key);
                continue;
            }
            Some(_) = tasks.join_next() => continue,
            _ = ticks.tick() => {
                let forgotten = works.extract_if(|_, work| work.asked_at.elapsed() > FORGOTTEN_AFTER);
                forgotten.for_each(|(_, work)| work.task.abort());
                continue;
            }
            incoming = requests.next() => incoming?,
        };
        let request = incoming.payload.ok().and_then(|bytes| codec::from_json(&bytes).ok());
        let Some(reply_to) = incoming.reply else { continue };
        match request {
            Some(Request::Who) => {
                drop(bus.publish(reply_to, codec::to_json(&config.name).into()).await)
            }
            Some(Request::Copy { by, cluster, order }) if by == config.name => {
                let key = (order.job, order.checkpoint.id, order.to.clone());
                let work = works.entry(key.clone()).or_insert_with(|| {
                    let (tell, progress) = watch::channel(Progress::Working);
                    let (checkpoints, turns) =
                        (store.cluster(cluster).checkpoints(), turns.clone());
                    let task = tasks.spawn(async move {
                        let _turn = turns.acquire().await;
                        let CopyOrder { tenant, job, checkpoint, to } = &*order;
                        tell.send_replace(
                            match checkpoints.copy_to(to, tenant, *job, checkpoint).await {
                                Ok(()) => Progress::Done,
                                Err(StoreError::Damaged(why)) => Progress::Damaged(why),
                                Err(other) => Progress::Failed(other.to_string()),
                            },
                        );
                    });
                    Work { progress, asked_at: Instant::now(), task }
                });
                work.asked_at = Instant::now();
                let (mut progress, bus, answered) =
                    (work.progress.clone(), bus.clone(), answered.clone());
                tasks.spawn(async move {
                    let _ = timeout(POLL, progress.wait_for(|it| *it != Progress::Working)).await;
                    let progress = progress.borrow().clone();
                    // If the answer is lost, the copy is made again.
                    if progress != Progress::Working {
                        let _ = answered.send(key);
                    }
                    let _ = bus.publish(reply_to, codec::to_json(&progress).into()).await;
                });
            }
            _ => {}
        }
    }
}
