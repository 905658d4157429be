//! Hearing of a job's progress and saves, from lines that its first pod prints.
//!
//! ```text
//! GODWIT_PROGRESS {"step": 10, "total": 500}
//! GODWIT_SAVED {"step": 10}
//! ```

use std::sync::Arc;
use std::time::Duration;

use futures_util::AsyncBufReadExt;
use godwit_events::Progress;
use godwit_events::agent::{Assignment, Mark, MemberReport};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::bridge::Bridge;
use crate::cluster::Pod;

/// How far back it reads at first, which covers a change of replica.
const FIRST_LOOK: Duration = Duration::from_secs(60);
const TRY_AGAIN: Duration = Duration::from_secs(2);
/// Only the end of a longer line is kept. Progress bars print without ever ending theirs.
const MAX_LINE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Heard {
    progress: Option<Progress>,
    saved: Option<u64>,
}

/// Follows one pod's output until it is dropped.
pub(super) struct Listener {
    pub(super) pod: String,
    heard: watch::Receiver<Heard>,
    /// The newest save that the leader has taken.
    committed: Option<u64>,
    _task: JoinSet<()>,
}

impl Listener {
    pub(super) fn start(bridge: &Arc<Bridge>, pod: &Pod) -> Self {
        let (teller, heard) = watch::channel(Heard::default());
        let mut task = JoinSet::new();
        task.spawn(listen(Arc::clone(bridge), pod.clone(), teller));
        Self { pod: pod.uid.clone(), heard, committed: None, _task: task }
    }

    pub(super) fn add_to(
        &mut self,
        report: &mut MemberReport,
        member: &Assignment,
        total: Option<u64>,
    ) {
        let Heard { progress, saved } = *self.heard.borrow();
        report.progress = progress.map(|own| Progress { total: own.total.or(total), ..own });
        let Some(step) = saved.filter(|_| saved > self.committed) else { return };
        let entry = format!("step-{step}");
        if member.kept_entries.contains(&entry)
            || member.resume.iter().any(|kept| kept.entry == entry)
        {
            self.committed = saved;
        } else {
            report.mark = Some(Mark { entry, step: saved, saves_seen: member.saves_started });
        }
    }
}

async fn listen(bridge: Arc<Bridge>, pod: Pod, heard: watch::Sender<Heard>) {
    let mut unread = (Instant::now(), FIRST_LOOK);
    loop {
        match bridge.server.output(&pod, unread.0.elapsed() + unread.1).await {
            Ok(output) => {
                let (mut output, mut line) = (std::pin::pin!(output), Vec::new());
                while let Ok(bytes @ [_, ..]) = output.fill_buf().await {
                    let count = bytes.len();
                    heard.send_modify(|heard| heard.take(&mut line, bytes));
                    output.consume_unpin(count);
                    unread = (Instant::now(), TRY_AGAIN);
                }
            }
            Err(trouble) => {
                tracing::debug!("cannot read the output of pod {}: {trouble}", pod.name)
            }
        }
        sleep(TRY_AGAIN).await;
    }
}

impl Heard {
    /// `line` is the one that is not yet whole.
    fn take(&mut self, line: &mut Vec<u8>, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            line.drain(..line.len().saturating_sub(MAX_LINE_BYTES));
            if piece.ends_with(b"\n") {
                self.read(&String::from_utf8_lossy(&std::mem::take(line)));
            }
        }
    }

    /// Launchers put a worker's rank before each line, and a line may be read twice.
    fn read(&mut self, line: &str) {
        let after = |word: &str| {
            let json = serde_json::Deserializer::from_str(line.rsplit_once(word)?.1);
            json.into_iter::<Progress>().next()?.ok()
        };
        let told = after("GODWIT_PROGRESS");
        self.progress = self.progress.into_iter().chain(told).max_by_key(|progress| progress.step);
        self.saved = self.saved.max(after("GODWIT_SAVED").map(|saved| saved.step));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_heard_however_they_are_cut_prefixed_or_repeated() {
        let bar = "\r 42%|####".repeat(1000);
        let output = format!(
            "{bar}[0]<stdout>:GODWIT_PROGRESS {{\"step\": 12, \"total\": 50}}\r\n\
             GODWIT_SAVED {{\"step\":10}} done\nGODWIT_PROGRESS {{\"step\": 11}}\nGODWIT_SAVED soon\n"
        );
        for size in [1, 7, 100_000] {
            let (mut heard, mut line) = (Heard::default(), Vec::new());
            output.as_bytes().chunks(size).for_each(|bytes| heard.take(&mut line, bytes));
            let progress = Some(Progress { step: 12, total: Some(50) });
            assert_eq!(heard, Heard { progress, saved: Some(10) });
        }
    }
}
