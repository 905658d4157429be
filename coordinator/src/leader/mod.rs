//! Everything that only the leader does.
//!
//! A spell in [`Office`] starts from the applied state and owns every leader-only task. Whatever
//! goes wrong (a lost election, a lost majority, a batch that did not commit) the remedy is the
//! same: drop the whole spell. That unsubscribes, tells every waiting caller to ask again, and
//! throws away all that was decided but not committed.

mod caller;
mod cloudevents;
mod collection;
pub(crate) mod fairness;
pub(crate) mod feed;
mod front;
mod housekeeping;
mod intake;
mod leases;
mod nodes;
mod office;
mod origin;
mod progress;
mod queue;
mod release;
mod renewals;
mod replanning;
mod submission;
mod unread;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use godwit_bus::Retry;
use godwit_scheduler::{Draft, Input, State};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use uuid::Uuid;

pub(crate) use self::caller::{Caller, unavailable};
pub(crate) use self::office::Office;
pub(crate) use self::origin::Origin;
use crate::raft::Term;
use crate::{Coordinator, now, telemetry};

/// Batches that may await their commit at once. Inputs that arrive meanwhile share the next one.
const ROUNDS_IN_FLIGHT: usize = 3;
/// A store that is failing holds up joins, but not the rest of the leader's work.
const PATIENCE_FOR_MARKER: Duration = Duration::from_millis(250);

pub(crate) async fn lead_whenever_elected(coordinator: &Arc<Coordinator>) -> Infallible {
    let member = &coordinator.member;
    let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(250));
    loop {
        let term = member.elected().await;
        coordinator.config.witness.iter().for_each(|witness| witness.elected(term));
        let mut served = false;
        let reason = tokio::select! {
            reason = member.deposed(term) => reason,
            Err(reason) = serve(coordinator, term, &mut served) => reason,
        };
        if served {
            tracing::warn!("stopped serving as leader: {reason:#}");
            retry.reset();
        } else {
            tracing::debug!("cannot serve as leader yet: {reason:#}");
        }
        retry.pause().await;
    }
}

async fn serve(
    coordinator: &Arc<Coordinator>,
    term: Term,
    served: &mut bool,
) -> anyhow::Result<Infallible> {
    let author = Uuid::new_v4().as_u64_pair().1;
    let state = coordinator.member.settled_state().await?;
    let state = form_cluster(coordinator, state, author).await?;
    let cluster = state.cluster().context("the cluster did not form")?;
    let office = Arc::new(Office::new(coordinator.clone(), term, cluster, state.clone()));

    let (rounds, decided) = mpsc::channel(ROUNDS_IN_FLIGHT - 1);
    let (settled, to_collect) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    tasks.spawn(intake::decide(office.clone(), state, author, rounds));
    tasks.spawn(release::release(office.clone(), decided, settled));
    tasks.spawn(housekeeping::keep_house(office.clone(), to_collect));
    tasks.spawn(replanning::keep_replanning(office.clone()));

    let mut marked = office.store_marked.subscribe();
    let _ = tokio::time::timeout(PATIENCE_FOR_MARKER, marked.wait_for(|marked| *marked)).await;
    tasks.spawn(nodes::listen(office.clone()));
    tasks.spawn(renewals::keep_leases(office.clone()));
    tasks.spawn(front::listen(office.clone()));
    if let Some(settings) = coordinator.config.streams {
        tasks.spawn(feed::serve(office.clone(), settings));
    }
    tasks.spawn(telemetry::answer_members(office.clone()));
    coordinator.telemetry.took_office(&office);
    tracing::info!("serving cluster {cluster} from event {}", office.state().head().seq);
    *served = true;

    tasks.join_next().await.unwrap_or_else(|| Ok(Err(anyhow!("nothing was started"))))?
}

async fn form_cluster(
    coordinator: &Coordinator,
    state: State,
    author: u64,
) -> anyhow::Result<State> {
    let mut draft = Draft::new(state, &coordinator.config.scheduling, now());
    draft.decide(Input::FormCluster(coordinator.member.cluster().context("it has no group")?))?;
    let decided = draft.finish(author);
    if let Some(batch) = decided.batch {
        coordinator.member.propose(batch.into(), &decided.state).await?.applied().await?;
    }
    Ok(decided.state)
}
