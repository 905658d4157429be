//! `godwit coordinator` and `godwit agent`: settings in, a long-running process out.

mod agent;
mod coordinator;
mod layers;
mod logging;
mod signals;

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result};

pub(crate) use agent::{AgentArgs, DEFAULT_GPU_MODEL, agent, gpu_model, place_name};
pub(crate) use coordinator::{CoordinatorArgs, coordinator};
pub(crate) use signals::StopSignals;

/// Where a nats-server listens when it is given no settings.
const DEFAULT_NATS: &str = "nats://127.0.0.1:4222";
/// How long a daemon that has finished waits for threads that are stuck in I/O.
const LAST_IO: Duration = Duration::from_secs(1);

type Shutdown = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Runs a daemon until it fails, or has wound up after a signal.
fn serve<F>(log: logging::LogLevel, run: impl FnOnce(Shutdown) -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    logging::start(log);
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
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

/// This machine's name, made fit to be a node's or a coordinator's.
fn host_name() -> String {
    valid_name(&rustix::system::uname().nodename().to_string_lossy())
}

/// Dots become dashes rather than ending the name, since `gpu1.east` and `gpu1.west` differ.
fn valid_name(host: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = host.chars().map(fit).take(godwit_events::limits::MAX_NAME_BYTES).collect();
    match name.trim_matches('-') {
        "" => "localhost".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::valid_name;

    #[test]
    fn any_host_name_becomes_a_valid_name() {
        assert_eq!(valid_name("gpu1.east.example"), "gpu1-east-example");
        assert_eq!(valid_name("(none)"), "none");
        assert_eq!(valid_name(""), "localhost");
        assert_eq!(valid_name(&"x".repeat(200)).len(), 63);
    }
}
