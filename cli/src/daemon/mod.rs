//! `godwit coordinator` and `godwit agent`: settings in, a long-running process out.

mod agent;
mod common;
mod coordinator;
mod gpus;
mod hooks;
mod http;
mod json_log;
mod layers;
mod logging;
mod notices;
mod pod;
mod signals;
mod store;
mod telemetry;

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Builder;

pub(crate) use agent::{AgentArgs, DEFAULT_GPU_MODEL, agent, agent_config, gpu_model, place_name};
pub(crate) use coordinator::{
    CoordinatorArgs, coordinator, coordinator_config, defaults as coordinator_defaults,
};
pub(crate) use hooks::sit_out_if_asked;
pub(crate) use pod::{PodArgs, pod};
pub(crate) use signals::StopSignals;
pub(crate) use store::{StoreFlags, store_location};

/// How long a daemon that has finished waits for threads that are stuck in I/O.
const LAST_IO: Duration = Duration::from_secs(1);

type Shutdown = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Runs a daemon until it fails, or has wound up after a signal.
fn serve<F>(log: logging::Log, run: impl FnOnce(Shutdown) -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    serve_on(&mut Builder::new_multi_thread(), log, run)
}

fn serve_on<F>(
    threads: &mut Builder,
    log: logging::Log,
    run: impl FnOnce(Shutdown) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    logging::start(log);
    let runtime = threads.enable_all().build().context("cannot start threads")?;
    let result = runtime.block_on(async {
        let mut signals = StopSignals::listen()?;
        run(Box::pin(async move {
            let signal = signals.next().await;
            tracing::info!("stopping on {signal}");
        }))
        .await
    });
    runtime.shutdown_timeout(LAST_IO);
    result
}
