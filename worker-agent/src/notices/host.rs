//! A host that shuts down. Its agent gets the same TERM as one that is merely restarted, so it asks
//! systemd which this is.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

use super::{Board, NoticeSettings};
use crate::folder::Folder;

const SYSTEMD_PATIENCE: Duration = Duration::from_secs(5);
/// Between looks at whether the jobs are gone. The first also lets the notice go out.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// For an agent that is told to stop. If the host is going too, this gives a notice, and returns
/// when the jobs have been saved and cleared away or the time is up.
pub(crate) async fn see_out_a_shutdown(settings: &NoticeSettings, board: &Board, attempts: &Path) {
    let Some(grace) = settings.shutdown_grace else { return };
    match is_shutting_down().await {
        Ok(true) => board.post_shutdown(grace),
        Ok(false) => return,
        Err(error) => {
            return tracing::warn!("taking this for a restart, not a shutdown: {error:#}");
        }
    }
    let give_up = Instant::now() + grace;
    loop {
        sleep(LOOK_AGAIN).await;
        if Instant::now() >= give_up || Folder::all(attempts).is_ok_and(|left| left.is_empty()) {
            return;
        }
    }
}

async fn is_shutting_down() -> Result<bool> {
    let mut ask = tokio::process::Command::new("systemctl");
    ask.arg("is-system-running").stdin(Stdio::null()).kill_on_drop(true);
    let answer = timeout(SYSTEMD_PATIENCE, ask.output()).await;
    let answer = answer.context("systemctl does not answer")?.context("cannot run systemctl")?;
    Ok(answer.stdout.trim_ascii() == b"stopping")
}
