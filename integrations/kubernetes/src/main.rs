//! `godwit-kube` stands in for the agents on a Kubernetes cluster: it reports the nodes, and carries
//! out their assignment sets with pods.
//!
//! | module | its job |
//! |---|---|
//! | `cluster` | mirrors the API server, and makes the few changes that the bridge makes |
//! | `lease` | lets one of several replicas act |
//! | `nodes` | describes each node, and speaks for it to the leader |
//! | `kubeflow` | makes Kubeflow's objects Godwit's jobs, and binds, resizes and stops their pods |
//! | `own` | runs Godwit's own jobs as pods |
//! | `bridge` | runs all of those, for as long as this replica holds the lease |
//!
//! It keeps nothing on disk. What it has done is written on the objects, so any replica can carry on.

mod bridge;
mod cluster;
mod health;
mod kubeflow;
mod lease;
mod nodes;
mod own;
mod settings;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::settings::Settings;

/// Libraries that report every retry, which the bridge sums up in its own words.
const CHATTY: [&str; 3] = ["kube_client", "kube_runtime", "async_nats"];

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let settings = Arc::new(Settings::parse());
    let quiet = CHATTY.map(|module| (module, LevelFilter::OFF));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let levels = Targets::new().with_default(settings.log_level).with_targets(quiet);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(levels).init();
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring is the one provider, for the bus as well")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    match bridge::run(settings, told_to_stop()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn told_to_stop() {
    let wait = |kind| async move {
        match signal(kind) {
            Ok(mut signals) => drop(signals.recv().await),
            Err(_) => std::future::pending().await,
        }
    };
    tokio::select! {
        () = wait(SignalKind::terminate()) => {}
        () = wait(SignalKind::interrupt()) => {}
    }
}
