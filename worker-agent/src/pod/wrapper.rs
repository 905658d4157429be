//! The first process of the job's container.
//!
//! It outlasts the job, since the kubelet would end the sidecar with it, and the sidecar has yet
//! to store the job's last checkpoint and, perhaps, its part of one that another member finishes.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use godwit_events::agent::pod::godwit_in;
use godwit_events::units::Span;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::folder_in;
use crate::runner::make_fifo;
use crate::supervisor;
use crate::supervisor::protocol::{Fate, Order};

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Returns once the sidecar has cleared the member away. When the pod is deleted, the job has
/// `grace` to save and end, as it has when a host shuts down.
pub async fn run_job(root: &Path, grace: Span) -> anyhow::Result<()> {
    let folder = folder_in(root);
    // An image may name its own signal for stopping.
    let mut term = signal(SignalKind::terminate())?;
    let (mut int, mut quit) = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let unready = || format!("{:?} has not been set up", folder.0);
    let fate = File::open(folder.fate()).with_context(unready)?;
    let orders = make_fifo(&folder.orders()).with_context(unready)?;
    let news = make_fifo(&folder.news()).with_context(unready)?;
    let has_ended = || Fate::read(&folder.fate()).exit.is_some();

    // After the FIFOs are open: a sidecar that calls it off now leaves its order in one.
    if !has_ended() {
        let [loader, args @ ..] = godwit_in(&root.to_string_lossy());
        let mut supervisor = Command::new(loader)
            .args(args)
            .arg(supervisor::FLAG)
            .arg(&folder.0)
            .stdin(orders)
            .stdout(news)
            .spawn()
            .context("cannot start the supervisor")?;
        let status = loop {
            tokio::select! {
                status = supervisor.wait() => break status?,
                _ = term.recv() => {}
                _ = int.recv() => {}
                _ = quit.recv() => {}
            }
            let _ = Order::Shutdown { within: grace }.send(&folder);
        };
        // The end of this process is the end of whatever it has left running.
        ensure!(status.success(), "the job's supervisor ended with {status}");
    } else {
        drop((orders, news));
    }
    while fate.metadata()?.nlink() > 0 {
        sleep(LOOK_AGAIN).await;
    }
    Ok(())
}
