//! Reads a job's output as it passes, for the error that set off its failure.
//!
//! When one rank fails, the others complain that they lost it, and the launcher that they all
//! failed. Those come last and loudest, so the end of the output seldom shows the cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use godwit_events::output::Stream;
use godwit_events::{ExitStatus, FirstError};

/// The job outlived any error that is older than this at its end.
const RECENT: Duration = Duration::from_secs(60);
/// Errors of one process this close together are one chain.
const CHAIN: Duration = Duration::from_secs(5);
const MAX_LINE_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 300;
/// Far more than the ranks on a node.
const MAX_WORKERS: usize = 256;

/// What Gloo, NCCL and the rendezvous store say, in lower case, when another process has gone.
const PEER_LOSS: [&str; 14] = [
    "closed by peer",
    "reset by peer",
    "broken pipe",
    "gloo/transport",
    "remote process exited",
    "ncclremoteerror",
    "nccl communicator was aborted",
    "collective operation timeout",
    "failed to recv",
    "connection was likely closed",
    "distnetworkerror",
    "diststoreerror",
    "rendezvousconnectionerror",
    "horovodinternalerror",
];
/// These only pass on that a worker failed, or that the job was told to stop.
const HEARSAY: [&str; 4] =
    ["ChildFailedError", "SignalException", "KeyboardInterrupt", "ProcessRaisedException"];
const FATAL_SIGNALS: [(i32, &str); 7] = [
    (libc::SIGILL, "SIGILL"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGBUS, "SIGBUS, often for want of shared memory"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGKILL, "SIGKILL, often for want of memory"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGTERM, "SIGTERM"),
];

type Worker = Option<u32>;

struct Sighting {
    /// The last of its chain.
    message: String,
    order: u64,
    at: Instant,
}

/// The first entry of torchrun's summary.
#[derive(Clone, Copy, Default)]
struct RootCause {
    worker: Worker,
    exit_code: Option<i32>,
}

#[derive(Default)]
pub(super) struct Errors {
    /// Of standard output and standard error.
    unfinished: [Vec<u8>; 2],
    in_traceback: BTreeSet<Worker>,
    /// By worker, and by whether it is an echo.
    seen: BTreeMap<(Worker, bool), Sighting>,
    count: u64,
    root: Option<RootCause>,
    is_stopping: bool,
}

impl Errors {
    pub(super) fn read(&mut self, stream: Stream, data: &[u8], now: Instant) {
        let slot = usize::from(stream != Stream::Stdout);
        let mut line = std::mem::take(&mut self.unfinished[slot]);
        for piece in data.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            line.extend(&piece[..piece.len().min(MAX_LINE_BYTES - line.len())]);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                self.read_line(&String::from_utf8_lossy(&line), now);
                line.clear();
            }
        }
        self.unfinished[slot] = line;
    }

    /// From here on, whatever goes wrong is a consequence.
    pub(super) fn note_stop(&mut self) {
        self.is_stopping = true;
    }

    fn read_line(&mut self, line: &str, now: Instant) {
        let (worker, text) = split_prefixes(line.trim_end());
        if text.starts_with("Root Cause (first observed failure)") {
            self.root = Some(RootCause::default());
        } else if text.ends_with("Traceback (most recent call last):") {
            if self.in_traceback.len() < MAX_WORKERS {
                self.in_traceback.insert(worker);
            }
        } else if let Some(message) = text.strip_prefix("  what():") {
            self.see(worker, message.trim(), now);
        } else if text.starts_with(' ') {
            self.read_summary(text);
        } else if !text.is_empty() {
            let ends_traceback = self.in_traceback.remove(&worker);
            let is_error = match exception(text) {
                Some(kind) if HEARSAY.contains(&kind) => false,
                Some(kind) if ends_traceback || is_named_as_error(kind) => true,
                _ => {
                    text.ends_with(": command not found")
                        || text.contains("CUDA out of memory")
                        || text.contains("Watchdog caught collective operation timeout")
                }
            };
            if is_error {
                self.see(worker, text, now);
            }
        }
    }

    fn read_summary(&mut self, line: &str) {
        let Some(root) = self.root.as_mut().filter(|root| root.exit_code.is_none()) else { return };
        let Some((key, value)) = line.split_once(':') else { return };
        let number = value.split_whitespace().next().unwrap_or_default();
        match key.trim() {
            "rank" => root.worker = number.parse().ok(),
            "exitcode" => root.exit_code = number.parse().ok(),
            _ => {}
        }
    }

    fn see(&mut self, worker: Worker, message: &str, now: Instant) {
        let lower = message.to_lowercase();
        let is_echo = self.is_stopping || PEER_LOSS.iter().any(|words| lower.contains(words));
        self.seen.retain(|_, old| now - old.at < RECENT);
        self.count += 1;
        let chain = self.seen.get(&(worker, is_echo)).filter(|last| now - last.at < CHAIN);
        if chain.is_some() || self.seen.len() < 2 * MAX_WORKERS {
            let order = chain.map_or(self.count, |last| last.order);
            let message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
            self.seen.insert((worker, is_echo), Sighting { message, order, at: now });
        }
    }

    /// For a job that ended so. With `is_private`, it repeats nothing that could be a secret.
    pub(super) fn first(
        mut self,
        status: &ExitStatus,
        is_private: impl Fn(&str) -> bool,
        now: Instant,
    ) -> Option<FirstError> {
        [Stream::Stdout, Stream::Stderr].into_iter().for_each(|s| self.read(s, b"\n", now));
        self.seen.retain(|_, sighting| now - sighting.at < RECENT);
        let RootCause { worker: root, exit_code } = self.root.unwrap_or_default();
        let told = |(&(worker, is_echo), sighting): (&(Worker, bool), &Sighting)| {
            let kind = exception(&sighting.message).filter(|kind| is_named_as_error(kind));
            let message = match kind.filter(|kind| !is_private(kind)) {
                _ if !is_private(&sighting.message) => sighting.message.clone(),
                kind => format!("{} (only the log has its message)", kind.unwrap_or("an error")),
            };
            FirstError { message, worker: worker.or(root), is_echo }
        };
        let earliest = |wanted: &dyn Fn(Worker, bool, &Sighting) -> bool| {
            let all = self.seen.iter().filter(|((worker, echo), s)| wanted(*worker, *echo, s));
            all.min_by_key(|((worker, _), s)| (root.is_some() && *worker != root, s.order))
                .map(told)
        };
        let own = earliest(&|worker, is_echo, sighting| {
            // A process that has lost a peer may go on to raise an error of its own about that.
            let echo = worker.and(self.seen.get(&(worker, true)));
            !is_echo && echo.is_none_or(|echo| sighting.order < echo.order)
        });
        let echo = earliest(&|_, is_echo, _| is_echo);
        // A shell, or a container's engine, reports a signal as a status.
        let signal =
            exit_code.map_or(status.shell_code().map(|code| code - 128), |code| Some(-code));
        let killed = FATAL_SIGNALS.iter().find(|(number, _)| match *number {
            _ if Some(*number) != signal => false,
            libc::SIGTERM | libc::SIGKILL if self.is_stopping && exit_code.is_none() => false,
            libc::SIGTERM => !self.is_stopping,
            // NCCL's watchdog aborts a process that has lost a peer.
            libc::SIGABRT => echo.is_none(),
            _ => true,
        });
        let unspoken = |message| FirstError { message, worker: root, is_echo: false };
        let root_spoke = self.seen.keys().any(|(worker, _)| worker.is_none() || *worker == root);
        own.or(killed.map(|(number, name)| unspoken(format!("killed by signal {number} ({name})"))))
            .or(exit_code
                .filter(|code| *code > 0 && !root_spoke)
                .map(|code| unspoken(format!("exited with status {code}"))))
            .or(echo)
    }
}

/// Takes off what launchers put before a line: `[rank3]: `, `[default0]:`, `[3]<stderr>:` and
/// `[1,3]<stderr>:`. The second counts within a node, so it does not name a worker.
fn split_prefixes(mut line: &str) -> (Worker, &str) {
    let mut worker = None;
    while let Some((label, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
        if let Some(rest) = ["<stderr>:", "<stdout>:"].iter().find_map(|s| rest.strip_prefix(s)) {
            (worker, line) = (label.rsplit(',').next().and_then(|n| n.parse().ok()), rest);
        } else if let (Some(number), Some(rest)) =
            (label.strip_prefix("rank"), rest.strip_prefix(':'))
        {
            (worker, line) = (number.parse().ok(), rest.strip_prefix(' ').unwrap_or(rest));
        } else if let Some(rest) = rest.strip_prefix(':') {
            line = rest;
        } else {
            break;
        }
    }
    (worker, line)
}

/// The class in a line such as `torch.OutOfMemoryError: CUDA out of memory`.
fn exception(line: &str) -> Option<&str> {
    let end = line.find(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let (path, rest) = line.split_at(end.unwrap_or(line.len()));
    let class = path.rsplit('.').next()?;
    let is_class = class.starts_with(|c: char| c.is_ascii_uppercase());
    (is_class && (rest.is_empty() || rest.starts_with(':'))).then_some(class)
}

fn is_named_as_error(class: &str) -> bool {
    let ends_as = |end| class.strip_suffix(end).is_some_and(|start| !start.is_empty());
    class.len() <= 64 && (ends_as("Error") || ends_as("Exception"))
}

#[cfg(test)]
mod tests;
