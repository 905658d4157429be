//! A process of the run's own cluster, held by a pidfd so that no signal can reach a stranger.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};

pub(super) struct Process {
    pid: Pid,
    handle: OwnedFd,
    /// Set if this process started it, and so has to reap it.
    child: Option<Child>,
    recipe: Recipe,
}

/// How to start it.
#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) words: Vec<OsString>,
    pub(super) folder: PathBuf,
    pub(super) log: PathBuf,
    /// What it gets if the run dies first.
    pub(super) farewell: Signal,
}

impl Process {
    pub(super) fn start(recipe: Recipe) -> Result<Self> {
        let (program, arguments) = recipe.words.split_first().context("it has no command")?;
        let log = File::options().append(true).create(true).open(&recipe.log)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&recipe.folder).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // Variables beat a settings file, and those of the user's shell are for other clusters.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"GODWIT_") && name != "GODWIT_LOG_LEVEL" {
                command.env_remove(name);
            }
        }
        command.env("GODWIT_CONTAINER_ENGINE", "none");
        let farewell = recipe.farewell;
        let arm = move || Ok(process::set_parent_process_death_signal(Some(farewell))?);
        // SAFETY: between fork and exec, `arm` makes one system call and allocates nothing.
        unsafe { command.pre_exec(arm) };
        let child = command.spawn().with_context(|| format!("cannot start {program:?}"))?;
        let pid = Pid::from_child(&child);
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self { pid, handle, child: Some(child), recipe })
    }

    /// Takes over a child of `godwit dev`, and notes how that started it.
    pub(super) fn adopt(pid: i32, log: &Path) -> Result<Self> {
        let pid = Pid::from_raw(pid).context("its pid is not one")?;
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        let words = fs::read_to_string(format!("/proc/{pid}/cmdline"))?;
        let recipe = Recipe {
            words: words.split_terminator('\0').map(OsString::from).collect(),
            folder: fs::read_link(format!("/proc/{pid}/cwd"))?,
            log: log.into(),
            farewell: Signal::KILL,
        };
        Ok(Self { pid, handle, child: None, recipe })
    }

    pub(super) fn start_again(&mut self) -> Result<()> {
        self.child.as_mut().map(Child::try_wait).transpose()?;
        *self = Self::start(self.recipe.clone())?;
        Ok(())
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    pub(super) fn log(&self) -> &Path {
        &self.recipe.log
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(process::pidfd_send_signal(&self.handle, signal)?)
    }

    /// Blocks for up to `patience`.
    pub(super) fn ends_within(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).ok();
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], patience.as_ref()) == Ok(1)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ends_within(Duration::ZERO)
    }

    pub(super) fn is_stopped(&self) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('T'))
    }
}
