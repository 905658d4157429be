//! Watches the regions' stores, and refills one that comes back.

mod copies;

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use godwit_artifacts::{Condition, StoreError};
use godwit_scheduler::{Input, StoreNews};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::copies::see_to_copies;
use crate::leader::Office;
use crate::leader::release::Asker;

/// After an election, in case the last leader did not finish, and after a failure.
const REFILL_SOON: Duration = Duration::from_secs(60);
const REFILL_EVERY: Duration = Duration::from_secs(24 * 3600);
/// Until then, some processes still pass the store over.
const SETTLING: Duration = Duration::from_secs(3);

/// Does nothing in a cluster that has one store.
pub(super) async fn tend(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let (regions, returned) = (office.coordinator.store.regions(), Notify::new());
    if regions.is_empty() {
        return pending().await;
    }
    let logged: Vec<String> = office.state().stores().map(|(region, _)| region.into()).collect();
    for dropped in logged.into_iter().filter(|region| !regions.contains(region)) {
        office.tell(StoreNews::Lost(dropped)).await;
    }
    let mut watches = Vec::new();
    for region in &regions {
        watches.push(watch(&office, region, &returned));
    }
    tokio::select! {
        _ = join_all(watches) => anyhow::bail!("no store is watched"),
        never = see_to_copies(&office) => Ok(never),
        never = keep_filled(&office, &returned) => Ok(never),
    }
}

impl Office {
    /// Whether the news was taken and committed.
    pub(super) async fn tell(&self, news: StoreNews) -> bool {
        let (done, committed) = oneshot::channel();
        self.queue.push(Input::Stores(news), 0, Asker::Task(done)).await;
        committed.await.is_ok()
    }

    /// `None` for a store that the log has not heard of.
    fn is_lost(&self, region: &str) -> Option<bool> {
        self.state().stores().find(|(known, _)| *known == region).map(|(_, is_lost)| is_lost)
    }
}

/// A store is given up in half the time that a node is, so that a lost region's jobs are placed
/// with the knowledge of which checkpoints are left.
async fn watch(office: &Office, region: &str, returned: &Notify) -> Infallible {
    let config = &office.coordinator.config;
    let (patience, pause) =
        (config.node_timeout.as_duration() / 2, config.heartbeat().as_duration() / 4);
    let give_up = async |why: String| {
        if office.is_lost(region) == Some(false) {
            tracing::warn!("the store in {region} is lost: {why}");
            office.tell(StoreNews::Lost(region.into())).await;
        }
    };
    let (mut deadline, mut has_warned) = (Instant::now() + patience, false);
    loop {
        let mut look = pin!(look_at(office, region));
        let seen = match timeout_at(deadline.max(Instant::now() + pause), &mut look).await {
            Ok(seen) => seen,
            Err(_) => {
                give_up("it does not answer".into()).await;
                look.await
            }
        };
        match seen {
            Ok(()) => {
                let was = office.is_lost(region);
                if was == Some(false) || office.tell(StoreNews::Reached(region.into())).await {
                    office.store_marked.send_replace(true);
                }
                if was == Some(true) {
                    tracing::info!("the store in {region} is back");
                    returned.notify_one();
                }
                deadline = Instant::now() + pause + patience;
            }
            Err(error) if office.is_lost(region).is_none() && !has_warned => {
                tracing::warn!("the store in {region} cannot be used yet: {error}");
                has_warned = true;
            }
            Err(error) if Instant::now() >= deadline => give_up(error.to_string()).await,
            Err(_) => {}
        }
        sleep(pause).await;
    }
}

/// Succeeds if the store can be used. One that is new, or has been emptied, is marked.
async fn look_at(office: &Office, region: &str) -> Result<(), StoreError> {
    let store = office.store.only(&[region.into()]);
    match (store.condition().await, office.is_lost(region)) {
        (Ok(Condition::Marked), _) => Ok(()),
        (_, None) => store.mark().await,
        (Ok(Condition::Blank), Some(_)) => {
            tracing::warn!("the store in {region} has lost all that it held");
            match office.tell(StoreNews::Emptied(region.into())).await {
                true => store.mark().await,
                false => Err(StoreError::Unavailable("it is empty".into())),
            }
        }
        (Err(error), Some(_)) => Err(error),
    }
}

async fn keep_filled(office: &Office, returned: &Notify) -> Infallible {
    let mut wait = REFILL_SOON;
    loop {
        let _ = timeout(wait, returned.notified()).await;
        sleep(SETTLING).await;
        wait = match refill(office).await {
            Ok(()) => REFILL_EVERY,
            Err(error) => {
                tracing::warn!("cannot bring the stores level yet: {error}");
                REFILL_SOON
            }
        };
    }
}

async fn refill(office: &Office) -> Result<(), StoreError> {
    let state = office.state();
    let workdirs = tokio::task::spawn_blocking(move || state.workdirs_in_use()).await;
    let mut outcome = Ok(());
    for (tenant, id, stores) in workdirs.unwrap_or_default() {
        match office.store.only(&stores).workdirs().refill(&tenant, id).await {
            Err(error) if error.is_transient() => outcome = Err(error),
            // The job that needs a damaged one is told.
            _ => {}
        }
    }
    if let copied @ 1.. = office.store.history().refill().await? {
        tracing::info!("copied {copied} objects of history to stores that lacked them");
    }
    outcome
}
