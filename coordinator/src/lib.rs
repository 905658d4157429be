//! A coordinator: the shell that gives the pure scheduler a log, a clock and a network.
//!
//! ```text
//! requests ──▶ front ──┬─▶ intake ─▶ Raft ─▶ release ─┬─▶ assignments and replies
//! reports ───▶ nodes ──┘  (decide)  (commit)          └─▶ committed state ─▶ reads
//! ```
//!
//! | module | runs on | its job |
//! |---|---|---|
//! | `raft` | every member | agree on a sequence of batches, and apply them |
//! | `history` | every member | keep every applied batch, in memory and then in the store |
//! | `backup`, `restore` | a stopped member | start the cluster again from an earlier state |
//! | `http` | every member | serve the HTTP API, by asking the leader |
//! | `dashboard` | every member | serve the pages that call that API |
//! | `copier` | every member | copy checkpoints between the regions' stores |
//! | `leader` | the leader | turn inputs into batches, and let nothing out before they commit |
//! | `reads` | the leader | answer questions from committed state |
//! | `telemetry` | every member | show its health, and on the leader the cluster's |

mod background;
mod backup;
mod clock;
mod config;
mod copier;
mod dashboard;
mod history;
mod http;
mod leader;
mod raft;
mod reads;
mod restore;
mod telemetry;
mod witness;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use futures_util::future::BoxFuture;
use godwit_artifacts::Store;
use godwit_bus::Bus;
pub use godwit_scheduler::Settings;

pub use crate::backup::Backup;
pub use crate::clock::{now, shift_clock};
pub use crate::config::{Config, Network};
use crate::history::History;
pub use crate::http::{HttpConfig, Secret, Tls, URL_FILE};
use crate::raft::{Disk, Member};
pub use crate::restore::{Restore, Restored};
use crate::telemetry::Telemetry;
pub use crate::witness::Witness;

/// What outlasts any one spell as leader.
struct Coordinator {
    config: Config,
    /// For clients and agents. Raft has a connection of its own.
    bus: Bus,
    store: Store,
    history: History,
    member: Member,
    telemetry: Telemetry,
}

/// Runs a coordinator until `shutdown` completes, or until it loses its log or its place.
pub fn run(
    config: Config,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> impl Future<Output = anyhow::Result<()>> + Send {
    boxed(config, Box::pin(shutdown))
}

/// Keeps the coordinator's code in this crate. Otherwise each caller compiles all of it again.
#[inline(never)]
fn boxed(
    config: Config,
    shutdown: BoxFuture<'static, ()>,
) -> BoxFuture<'static, anyhow::Result<()>> {
    Box::pin(serve(config, shutdown))
}

async fn serve(config: Config, mut shutdown: BoxFuture<'static, ()>) -> anyhow::Result<()> {
    let config = config.checked()?;
    let telemetry = Telemetry::start(&config)?;
    let store = Store::open_with(&config.store, &config.store_access)
        .context("cannot open the store")?
        .near(&config.region);
    let history = History::new(store.clone());
    let disk = Disk::open(&config, &store, &history).await?;
    let _gateway = http::start(&config, &telemetry.daemon.metrics).await?;

    let connect = async |purpose: &str| {
        Bus::connect_patiently(&config.servers, &format!("godwit {} {purpose}", config.name)).await
    };
    let (bus, raft_bus) = tokio::select! {
        buses = async { (connect("api").await, connect("raft").await) } => buses,
        () = &mut shutdown => return Ok(()),
    };
    telemetry.daemon.watch_bus("api", bus.link());
    telemetry.daemon.watch_bus("raft", raft_bus.link());
    let member = Member::start(&config, disk, raft_bus, store.clone()).await?;
    let coordinator = Arc::new(Coordinator { config, bus, store, history, member, telemetry });
    Telemetry::show(&coordinator);

    let outcome = tokio::select! {
        never = leader::lead_whenever_elected(&coordinator) => match never {},
        never = copier::serve(&coordinator) => match never {},
        never = coordinator.history.keep_short(&coordinator.member) => match never {},
        failure = coordinator.member.take_part() => Err(failure),
        () = shutdown => Ok(()),
    };
    if outcome.is_ok() {
        coordinator.member.hand_over().await;
    }
    coordinator.member.stop().await;
    coordinator.telemetry.daemon.tracer.flush().await;
    outcome
}

/// Every value behind a mutex here is whole between statements, so a panic cannot spoil one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
