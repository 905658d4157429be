//! The processes of a development cluster: starting them, noticing deaths, and stopping them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{self, Pid, Signal};
use serde::Serialize;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::timeout;

use super::folder::Folder;

const LOG_TAIL_LINES: usize = 10;
const LOG_TAIL_BYTES: u64 = 8 * 1024;
/// KILL takes effect at once, unless the process is stuck in a driver or on a dead disk.
const KILL_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Nats,
    Coordinator,
    Agent,
}

impl Role {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Nats => "nats",
            Self::Coordinator => "coordinator",
            Self::Agent => "agent",
        }
    }
}

/// An entry of `processes.json`.
#[derive(Serialize)]
pub(super) struct Listed<'a> {
    role: &'static str,
    name: &'a str,
    pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<&'a str>,
}

struct Running {
    role: Role,
    name: String,
    region: Option<String>,
    process: Child,
    command: String,
    log: PathBuf,
    /// Where this run's lines start in the log.
    log_start: u64,
}

/// The children that are not yet reaped, so their ids cannot have passed to other processes.
pub(super) struct Children {
    root: PathBuf,
    logs: PathBuf,
    running: Vec<Running>,
    exits: unix::Signal,
}

impl Children {
    pub(super) fn new(folder: &Folder) -> Result<Self> {
        let (root, logs) = (folder.root().into(), folder.logs());
        Ok(Self { root, logs, running: Vec::new(), exits: unix::signal(SignalKind::child())? })
    }

    pub(super) fn start(
        &mut self,
        role: Role,
        name: &str,
        region: Option<&str>,
        program: &Path,
        args: &[&str],
    ) -> Result<u32> {
        let log = self.logs.join(format!("{name}.log"));
        let output = File::options().append(true).create(true).open(&log);
        let output = output.with_context(|| format!("cannot open {}", log.display()))?;
        let log_start = output.metadata()?.len();

        let mut command = Command::new(program);
        command.args(args).current_dir(&self.root);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // Ctrl-C then reaches only this process, which stops the others in order.
        command.process_group(0);
        forget_settings(&mut command);
        die_with_parent(&mut command);
        let process = command.spawn().with_context(|| format!("cannot start {name}"))?;

        let pid = process.id();
        let program = program.to_string_lossy();
        let words: Vec<_> = [&*program].iter().chain(args).map(|word| quoted(word)).collect();
        let (name, command) = (name.to_owned(), words.join(" "));
        self.running.push(Running {
            role,
            name,
            region: region.map(String::from),
            process,
            command,
            log,
            log_start,
        });
        Ok(pid)
    }

    pub(super) fn listing(&self) -> Vec<Listed<'_>> {
        let children = self.running.iter();
        children
            .map(|c| Listed {
                role: c.role.as_str(),
                name: &c.name,
                pid: c.process.id(),
                region: c.region.as_deref(),
            })
            .collect()
    }

    pub(super) fn pids_of(&self, role: Role) -> Vec<(String, u32)> {
        let children = self.running.iter().filter(|child| child.role == role);
        children.map(|child| (child.name.clone(), child.process.id())).collect()
    }

    /// Waits for a child to end, and reaps it. Safe to cancel.
    pub(super) async fn next_death(&mut self) -> Death {
        loop {
            let mut children = self.running.iter_mut().enumerate();
            let dead = children.find_map(|(index, c)| Some((index, c.process.try_wait().ok()??)));
            if let Some((index, status)) = dead {
                let Running { name, command, log, log_start, .. } = self.running.remove(index);
                return Death { name, status, command, log, log_start };
            }
            self.exits.recv().await;
        }
    }

    /// Asks the children of these roles to stop, and kills those that outstay `grace`.
    pub(super) async fn stop(&mut self, roles: &[Role], grace: Duration) {
        self.stop_if(|child| roles.contains(&child.role), grace).await;
    }

    /// With no chance to wind up.
    pub(super) async fn kill_outright(&mut self, is_meant: impl Fn(Role) -> bool) {
        let is_meant = |child: &Running| is_meant(child.role);
        self.running.iter_mut().filter(|it| is_meant(it)).for_each(|it| drop(it.process.kill()));
        while self.running.iter().any(is_meant) {
            self.next_death().await;
        }
    }

    pub(super) async fn kill(&mut self, name: &str) {
        self.stop_if(|child| child.name == name, Duration::ZERO).await;
    }

    async fn stop_if(&mut self, is_meant: impl Fn(&Running) -> bool, grace: Duration) {
        // A frozen child acts on TERM only once it is continued.
        let steps: [(&[Signal], _); 2] =
            [(&[Signal::TERM, Signal::CONT], grace), (&[Signal::KILL], KILL_WAIT)];
        for (signals, patience) in steps {
            for child in self.running.iter().filter(|child| is_meant(child)) {
                for signal in signals {
                    let _ = process::kill_process(Pid::from_child(&child.process), *signal);
                }
            }
            let all_gone = async {
                while self.running.iter().any(&is_meant) {
                    self.next_death().await;
                }
            };
            let _ = timeout(patience, all_gone).await;
        }
    }
}

/// Variables beat a settings file, and those of the user's shell are meant for other clusters.
fn forget_settings(command: &mut Command) {
    const PASSED_ON: [&str; 3] =
        ["GODWIT_LOG_LEVEL", "GODWIT_LOG_FORMAT", "GODWIT_CONTAINER_ENGINE"];
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"GODWIT_") && !PASSED_ON.iter().any(|v| name == *v)
        {
            command.env_remove(name);
        }
    }
}

/// If this process is killed, its children must not live on to hold the folder and the port.
fn die_with_parent(command: &mut Command) {
    let parent = process::getpid();
    let arm = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the line above.
        match process::getppid() {
            Some(pid) if pid == parent => Ok(()),
            _ => Err(io::ErrorKind::Interrupted.into()),
        }
    };
    // SAFETY: between fork and exec, `arm` makes two system calls and allocates nothing.
    unsafe { command.pre_exec(arm) };
}

/// A word as a shell would need it typed.
pub(crate) fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

pub(super) struct Death {
    name: String,
    status: ExitStatus,
    /// What started it, ready to paste into a shell.
    pub(super) command: String,
    log: PathBuf,
    log_start: u64,
}

impl Death {
    /// As the reason that the cluster did not start.
    pub(super) fn into_error(self) -> anyhow::Error {
        let tail = self.log_tail().unwrap_or_else(|error| error.to_string());
        anyhow!("{self} while the cluster was starting. The end of {}:\n{tail}", self.log.display())
    }

    fn log_tail(&self) -> io::Result<String> {
        let mut file = File::open(&self.log)?;
        let start = file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start);
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().map(|line| format!("  {line}")).collect();
        Ok(lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n"))
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ended with {}", self.name, self.status)
    }
}
