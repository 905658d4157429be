//! A job's container. It holds only a shell that waits, and the job's commands enter it.
//!
//! So it outlasts any one of them, as a cgroup does, and ranks keep their grace when the shell
//! above them dies. The holder reads its standard input, whose other end only the supervisor has:
//! however the supervisor ends, the container does too. The job's variables go in that way as
//! well, to a file in memory, so the engine keeps no record of a secret.

use std::fs;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use godwit_events::ExitStatus;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;

use super::cgroup;
use super::limits::Limit;
use super::processes::{self, Process, ProcessId};
use super::protocol::TAG_VARIABLE;
use crate::containers::Blueprint;
use crate::text::clip;

pub(super) const VARIABLES: &str = "/run/godwit/env";
/// `$0` ends the variables. The subshell is there to be waited for, which reaps orphans too.
const HOLDER: &str = r#"LC_ALL=C; umask 077; echo open
while IFS= read -r line && [ "$line" != "$0" ]; do printf '%s\n' "$line"; done >"$1" || exit
echo kept; until (while read -r line; do echo alive; done); do :; done"#;
const HOLDER_PATIENCE: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// What an engine says when it is the node that cannot run an image.
const NODE_TROUBLES: [&str; 7] = [
    "no space left on device",
    "could not select device driver",
    "unresolvable cdi device",
    "nvidia-container-cli: initialization error",
    "nvidia-container-cli: device error",
    "rlimit",
    "cgroup",
];

pub(super) struct Container {
    blueprint: Blueprint,
    tag: String,
    client: Option<ProcessId>,
    to_holder: PipeWriter,
    from_holder: PipeReader,
    /// Known once it is open. With it dies everything in the container.
    holder: Option<ProcessId>,
}

pub(super) enum Opening {
    NotYet,
    Open,
    Failed,
}

impl Container {
    /// Returns at once: the engine may first have to fetch the image.
    pub(super) fn start(blueprint: &Blueprint, tag: &str, remarks: PipeWriter) -> io::Result<Self> {
        let ((input, to_holder), (from_holder, output)) = (io::pipe()?, io::pipe()?);
        fcntl_setfl(&to_holder, OFlags::NONBLOCK)?;
        fcntl_setfl(&from_holder, OFlags::NONBLOCK)?;
        let mut run = blueprint.engine.command();
        run.args(["run", "--rm", "--interactive", "--sig-proxy=false", "--log-driver=none"]);
        run.args(["--no-healthcheck", "--stop-timeout=0", "--tmpfs=/run/godwit:mode=1777"]);
        run.arg(format!("--name={}", cgroup::name(tag))).args(&blueprint.options);
        run.args(["--entrypoint=/bin/sh", "--", &blueprint.image, "-c", HOLDER, tag, VARIABLES]);
        let child = run.stdin(input).stdout(output).stderr(remarks).process_group(0).spawn()?;
        let client = Process::read(child.id().cast_signed()).map(|process| process.id);
        let (blueprint, tag) = (blueprint.clone(), tag.into());
        Ok(Self { blueprint, tag, client, to_holder, from_holder, holder: None })
    }

    /// Readable when there is news of its opening.
    pub(super) fn news(&self) -> Option<BorrowedFd<'_>> {
        self.holder.is_none().then(|| self.from_holder.as_fd())
    }

    pub(super) fn opening(&mut self) -> Opening {
        match self.from_holder.read(&mut [0; 64]) {
            Ok(1..) => Opening::Open,
            Err(error) if error.kind() == ErrorKind::WouldBlock => Opening::NotYet,
            Ok(0) | Err(_) => Opening::Failed,
        }
    }

    /// Whose fault it is that it did not open, given what the engine said.
    pub(super) fn blame(&self, remarks: &str) -> ExitStatus {
        let Blueprint { engine, image, .. } = &self.blueprint;
        if let Err(why) = engine.check() {
            return ExitStatus::NodeFault(clip(format!("its container engine is down: {why}")));
        }
        let is_advice = |line: &&str| line.trim().is_empty() || line.contains(" --help'");
        let said = remarks.lines().rfind(|line| !is_advice(line)).unwrap_or("it gave no reason");
        if NODE_TROUBLES.iter().any(|trouble| said.to_lowercase().contains(trouble))
            && !NODE_TROUBLES.iter().any(|trouble| image.contains(trouble))
        {
            return ExitStatus::NodeFault(clip(format!("it cannot run a container: {said}")));
        }
        let fix = match engine.ask(&["image", "inspect", "--format={{.Id}}", "--", image]) {
            Ok(_) if said.contains("/bin/sh") => "has no /bin/sh that runs on this node; add one",
            Ok(_) => "could not be started",
            Err(_) => "is not on the node and could not be fetched; check its name and tag",
        };
        ExitStatus::CannotStart(clip(format!("image: {image} {fix} ({said})")))
    }

    /// Finds the holder among the node's processes, and hands it the script that sets the job's
    /// variables.
    pub(super) fn furnish(&mut self, mut script: Vec<u8>) -> Result<ProcessId, ExitStatus> {
        let fault = |why: String| ExitStatus::NodeFault(clip(why));
        let question = ["inspect", "--format={{.State.Pid}}", &cgroup::name(&self.tag)];
        let pid = self.blueprint.engine.ask(&question);
        script.extend(format!("{}\n", self.tag).bytes());
        if !self.exchange(&script) {
            return Err(self.blame("its /bin/sh did not act as a shell"));
        }
        let pid = pid.map_err(|why| fault(format!("cannot find the job's container: {why}")))?;
        let is_holder = |process: &Process| {
            let words = fs::read(format!("/proc/{}/cmdline", process.id.pid)).unwrap_or_default();
            words.split(|byte| *byte == 0).any(|word| word == self.tag.as_bytes())
                && namespace(process.id.pid).is_some_and(|its| Some(its) != namespace("self"))
        };
        self.holder = pid.parse().ok().and_then(Process::read).filter(is_holder).map(|p| p.id);
        let why = "the agent cannot see its containers' processes; run it beside the engine, in \
                   the host's PID namespace";
        self.holder.ok_or_else(|| fault(why.into()))
    }

    /// The process from which all those in the container descend.
    pub(super) fn ancestor(&self, supervisor: ProcessId) -> Option<ProcessId> {
        let monitor = self.holder?.parent()?;
        // Podman leaves us a monitor for each command, and Docker keeps one for the container.
        monitor.parent().filter(|above| *above == supervisor).or(Some(monitor))
    }

    pub(super) fn memory_limit(&self) -> Option<Limit> {
        Limit::set_by_engine(self.holder?.pid, self.blueprint.memory?)
    }

    /// The job's processes, as the node numbers them.
    pub(super) fn processes(&self) -> Vec<Process> {
        let Some(holder) = self.holder else { return Vec::new() };
        let Some(inside) = namespace(holder.pid) else { return Vec::new() };
        let is_tagged = |variable: &[u8]| variable.starts_with(TAG_VARIABLE.as_bytes());
        let mut found = processes::family(|process| {
            let holds = process.id == holder
                || (process.parent == holder.pid
                    && process.is_fork
                    && !process.id.has_variable(is_tagged));
            !holds && namespace(process.id.pid).as_ref() == Some(&inside)
        });
        // A dead container's number goes to the next.
        found.retain(|_| holder.is_alive());
        found
    }

    /// Those of the job's processes that have not detached from a command.
    pub(super) fn attached(&self) -> Vec<Process> {
        let orphans = processes::family(|process| Some(process.id) == self.holder);
        let mut all = self.processes();
        all.retain(|process| orphans.iter().all(|orphan| orphan.id != process.id));
        all
    }

    /// False if the engine or the container is gone, in which case no exit status means anything.
    pub(super) fn answers(&mut self) -> bool {
        self.exchange(b"\n")
    }

    fn exchange(&mut self, mut unsent: &[u8]) -> bool {
        let give_up = Instant::now() + HOLDER_PATIENCE;
        while let Some(left) = give_up.checked_duration_since(Instant::now()) {
            let mut end = match unsent {
                [] => [PollFd::new(&self.from_holder, PollFlags::IN)],
                _ => [PollFd::new(&self.to_holder, PollFlags::OUT)],
            };
            let _ = poll(&mut end, left.try_into().ok().as_ref());
            let moved = match unsent {
                [] => self.from_holder.read(&mut [0; 64]),
                _ => self.to_holder.write(unsent),
            };
            match moved {
                Ok(1..) if unsent.is_empty() => return true,
                Ok(length @ 1..) => unsent = &unsent[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => break,
            }
        }
        false
    }

    /// Returns once nothing runs in it. That needs no help from the engine.
    pub(super) fn close(self) {
        let Self { blueprint, tag, client, to_holder, holder, .. } = self;
        drop(to_holder);
        // With no holder yet, the client may still be fetching the image.
        if let Some(first) = holder.or(client) {
            while first.signal(Signal::KILL) {
                std::thread::sleep(LOOK_AGAIN);
            }
        }
        remove(&blueprint, &tag);
    }
}

/// The engine does this unasked once the holder ends, but in its own time.
pub(crate) fn remove(blueprint: &Blueprint, tag: &str) {
    let name = cgroup::name(tag);
    let give_up = Instant::now() + HOLDER_PATIENCE;
    while blueprint
        .engine
        .ask(&["rm", "--force", "--volumes", &name])
        .is_err_and(|why| why.contains("already in progress") && Instant::now() < give_up)
    {
        std::thread::sleep(LOOK_AGAIN);
    }
}

/// What runs a command in an open container.
pub(super) fn enter(blueprint: &Blueprint, tag: &str, options: &[&str]) -> Command {
    let mut exec = blueprint.engine.command();
    exec.arg("exec").args(options).arg(cgroup::name(tag));
    exec
}

fn namespace(pid: impl std::fmt::Display) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/ns/pid")).ok()
}
