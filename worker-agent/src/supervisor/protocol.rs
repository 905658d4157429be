//! What an agent and a supervisor tell each other. After an upgrade they are of different releases.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use godwit_artifacts::User;
use godwit_events::limits::MAX_TAIL_BYTES;
use godwit_events::spec::{Run, Signal};
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use serde::{Deserialize, Serialize};

use super::cgroup;
use super::lease::Term;
use super::limits::Limit;
use super::processes::ProcessId;
use crate::containers::Blueprint;
use crate::folder::Folder;
use crate::records;

/// In the environment of every process of a job. It finds them when nothing else can.
pub(crate) const TAG_VARIABLE: &str = "GODWIT_PROCESS_TAG";
/// The fault with which a job ends after [`Order::Shutdown`].
pub(crate) const SHUT_DOWN: &str = "the node shut down";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) setup: Option<String>,
    pub(crate) run: Run,
    /// With one, the engine imposes the limits, and there is no cgroup of ours.
    pub(crate) container: Option<Blueprint>,
    /// Added to the supervisor's own environment, or to the image's.
    pub(crate) env: BTreeMap<String, String>,
    /// `None` for the supervisor's own.
    pub(crate) user: Option<User>,
    /// The job has a `checkpoint` section.
    pub(crate) saves: bool,
    /// Sent to the ranks when the job is asked to save and stop.
    pub(crate) signal: Option<Signal>,
    /// The first, for a job that may run only while it has one.
    pub(crate) lease: Option<Term>,
    pub(crate) tag: String,
    /// The cgroup to create, if that is allowed.
    pub(crate) cgroup: Option<PathBuf>,
    pub(crate) limits: Vec<Limit>,
    /// The process ids of another boot mean nothing.
    pub(crate) boot: uuid::Uuid,
}

impl Launch {
    /// Once the job's processes are gone.
    pub(crate) fn remove_cgroups(&self) {
        let limited = self.limits.iter().map(|limit| &limit.cgroup);
        limited.chain(&self.cgroup).for_each(|path| cgroup::remove(path));
    }
}

/// Any order may be repeated: each signal is sent once, and a deadline only comes forward.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Stop {
        manner: StopManner,
        reason: String,
        within: Span,
    },
    /// End the job as the node's own doing. One that can save is asked to.
    Shutdown {
        within: Span,
    },
    /// Add a remark to the job's output.
    Note(String),
    /// Start the process of the exec session with this name.
    Exec(String),
    Renew(Term),
}

impl Order {
    /// Orders go through a FIFO, not a file, so that a job can be stopped on a full disk.
    /// This fails if the supervisor is gone.
    pub(crate) fn send(&self, folder: &Folder) -> io::Result<()> {
        let mut line = records::encode(self)?;
        line.push(b'\n');
        // Only this much is written whole or not at all.
        if line.len() > libc::PIPE_BUF {
            return Err(io::Error::other("the order is too long"));
        }
        let mut fifo =
            File::options().write(true).custom_flags(libc::O_NONBLOCK).open(folder.orders())?;
        fifo.write_all(&line)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fate {
    pub(crate) supervisor: Option<ProcessId>,
    /// All the job's processes descend from this one.
    pub(crate) ancestor: Option<ProcessId>,
    /// The first process in its container.
    pub(crate) holder: Option<ProcessId>,
    /// The first process of `setup`, and then of the command.
    pub(crate) main: Option<ProcessId>,
    /// The command has been started.
    pub(crate) started: bool,
    /// Recorded only when every process is gone.
    pub(crate) exit: Option<Exit>,
}

impl Fate {
    /// JSON may spend six bytes on one control character.
    const FILE_BYTES: usize = 6 * MAX_TAIL_BYTES + 4096;

    /// The file keeps one size and is rewritten in place, so that an exit fits on a full disk.
    pub(crate) fn write(&self, path: &Path) -> io::Result<()> {
        let mut bytes = records::encode(self)?;
        bytes.resize(Self::FILE_BYTES.max(bytes.len()), b' ');
        File::options().write(true).create(true).truncate(false).open(path)?.write_all(&bytes)
    }

    /// A torn read counts as nothing yet. News follows every write, so the reader looks again.
    pub(crate) fn read(path: &Path) -> Self {
        let mut bytes = Vec::with_capacity(Self::FILE_BYTES + 1);
        // In a pod, the job can make the file as long as it likes.
        let file = File::open(path).map(|file| file.take(2 * Self::FILE_BYTES as u64));
        let read = file.and_then(|mut file| file.read_to_end(&mut bytes));
        read.and_then(|_| records::decode(bytes.trim_ascii_end())).unwrap_or_default()
    }
}

/// The end of a member that has no exit status of its own.
pub(crate) fn bare_exit(status: ExitStatus) -> Exit {
    Exit { stopped: status == ExitStatus::NotRun, ..status.into() }
}
