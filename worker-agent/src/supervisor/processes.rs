//! The process table, as `/proc` shows it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use godwit_artifacts::User;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// A pid is reused, but not within the clock tick in which its process started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub(crate) pid: i32,
    started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process {
    pub(crate) id: ProcessId,
    pub(crate) parent: i32,
    /// It has forked and not yet run a program of its own, as a subshell has.
    pub(crate) is_fork: bool,
    /// It holds nothing any more, and only waits to be reaped.
    is_dead: bool,
}

impl Process {
    pub(crate) fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        const PF_FORKNOEXEC: u64 = 0x40;
        // The name before the last parenthesis is the process's own choice.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            id: ProcessId { pid, started: field(22)? },
            parent: field(4)? as i32,
            is_fork: field(9)? & PF_FORKNOEXEC != 0,
            // A first thread that has exited is a zombie while the others run on.
            is_dead: matches!(fields[0], "Z" | "X") && field(20)? <= 1,
        })
    }
}

impl ProcessId {
    pub(crate) fn is_alive(self) -> bool {
        Process::read(self.pid).is_some_and(|now| now.id == self && !now.is_dead)
    }

    pub(crate) fn parent(self) -> Option<Self> {
        let process = Process::read(self.pid).filter(|now| now.id == self)?;
        Some(Process::read(process.parent)?.id)
    }

    /// Whether the signal was sent.
    pub(crate) fn signal(self, signal: Signal) -> bool {
        self.is_alive()
            && Pid::from_raw(self.pid).is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    /// With the program first. Empty once it is gone.
    pub(super) fn arguments(self) -> Vec<OsString> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let words = line.strip_suffix(b"\0").into_iter().flat_map(|it| it.split(|byte| *byte == 0));
        words.map(|word| OsStr::from_bytes(word).into()).collect()
    }

    /// Whether any `NAME=value` that the process started with passes the test.
    pub(crate) fn has_variable(self, test: impl Fn(&[u8]) -> bool) -> bool {
        let path = format!("/proc/{}/environ", self.pid);
        let environment = match fs::read(&path) {
            // In a container, root seldom has the right to look into another user's process.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => fs::metadata(&path)
                .and_then(|of| User { uid: of.uid(), gid: of.gid() }.act(|| fs::read(&path))),
            read => read,
        };
        environment.is_ok_and(|bytes| bytes.split(|byte| *byte == 0).any(test))
    }
}

pub(super) fn all() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

/// The living processes that pass `is_root`, and all their descendants. Parents come first.
pub(crate) fn family(is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let mut family = Vec::new();
    let mut children = HashMap::<i32, Vec<Process>>::new();
    for process in all() {
        if is_root(&process) {
            family.push(process);
        } else {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(&parent.id.pid).unwrap_or_default());
        next += 1;
    }
    family.retain(|process| !process.is_dead);
    family
}

/// Everything below this process. For a subreaper, that includes daemons that have detached.
pub(super) fn descendants() -> Vec<Process> {
    let own = std::process::id().cast_signed();
    family(|process| process.parent == own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = "9 (a) Z 1 (b) S 7 9 9 0 -1 4194368 0 0 0 0 0 0 0 0 20 0 1 0 555 0 0";
        let id = ProcessId { pid: 9, started: 555 };
        let expected = Process { id, parent: 7, is_fork: true, is_dead: false };
        assert_eq!(Process::parse(9, stat), Some(expected));
    }

    #[test]
    fn a_reused_pid_is_another_process() {
        let own = Process::read(std::process::id().cast_signed()).unwrap().id;
        assert!(own.is_alive());
        assert!(!ProcessId { started: own.started + 1, ..own }.is_alive());
    }
}
