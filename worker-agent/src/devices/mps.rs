//! A card's MPS daemon, which caps the memory and compute of the processes that connect to it.
//!
//! A daemon serves one user at a time, and makes any other wait until that user is done. So it
//! runs as the first user who needs it, in a folder closed to the rest, and they go without.
//! That folder is the only record of it: the daemon outlives the agent, as its clients do.

use std::fs::{self, DirBuilder};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::folder::remove_tree;

pub(super) const PIPES_VARIABLE: &str = "CUDA_MPS_PIPE_DIRECTORY";
const PROGRAM: &str = "nvidia-cuda-mps-control";
const PATIENCE: Duration = Duration::from_secs(10);
const NO_GROUP: u32 = 65_534;

pub(super) struct Mps {
    pipes: PathBuf,
    gpu: String,
}

impl Mps {
    pub(super) fn new(pipes: PathBuf, gpu: &str) -> Self {
        Self { pipes, gpu: gpu.into() }
    }

    /// The pipe folder of a daemon that has just answered this user. Without a daemon its clients
    /// would run all the same, with no limit.
    pub(super) fn serve(&self, user: u32, has_clients: bool) -> Result<&Path> {
        if self.user().is_some_and(|current| current != user) {
            ensure!(!has_clients, "MPS is serving another user on that card");
            self.stop();
        }
        if self.user().is_none() {
            DirBuilder::new().mode(0o700).create(&self.pipes)?;
            chown(&self.pipes, Some(user), None)?;
        } else if self.probe(user).is_ok() {
            return Ok(&self.pipes);
        }
        // The daemon keeps whatever output it is given, so it gets none.
        let mut start = self.command(user);
        let started = start.arg("-d").stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        finish(&mut started.with_context(|| format!("cannot run {PROGRAM}"))?)?;
        self.probe(user)?;
        Ok(&self.pipes)
    }

    pub(super) fn stop(&self) {
        let Some(user) = self.user() else { return };
        if let Err(error) = self.ask(user, "quit") {
            tracing::debug!("no MPS daemon in {:?} took the order to quit: {error:#}", self.pipes);
        }
        if let Err(error) = remove_tree(&self.pipes) {
            tracing::warn!("cannot remove {:?}: {error}", self.pipes);
        }
    }

    fn user(&self) -> Option<u32> {
        fs::symlink_metadata(&self.pipes).ok().map(|folder| folder.uid())
    }

    fn probe(&self, user: u32) -> Result<()> {
        let answer = self.ask(user, "get_default_active_thread_percentage")?;
        ensure!(answer.trim().parse::<f64>().is_ok(), "the MPS daemon does not answer");
        Ok(())
    }

    fn ask(&self, user: u32, question: &str) -> Result<String> {
        let mut child = self.command(user).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // One that finds no daemon exits without reading, and its status says so.
        let _ = child.stdin.take().map(|mut input| writeln!(input, "{question}"));
        finish(&mut child)?;
        let mut output = child.stdout.take().context("it has no output")?;
        // Its user could have kept the other end open.
        rustix::fs::fcntl_setfl(&output, rustix::fs::OFlags::NONBLOCK)?;
        let mut answer = [0; 64];
        let length = output.read(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer[..length]).into())
    }

    fn command(&self, user: u32) -> Command {
        let mut command = Command::new(PROGRAM);
        // Its user can read its environment, and the agent's may hold credentials.
        let kept = ["PATH", "LD_LIBRARY_PATH"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(kept.into_iter().flatten());
        command.env("CUDA_VISIBLE_DEVICES", &self.gpu);
        command.env(PIPES_VARIABLE, &self.pipes).env("CUDA_MPS_LOG_DIRECTORY", &self.pipes);
        command.current_dir("/").process_group(0).stderr(Stdio::null());
        if user != rustix::process::geteuid().as_raw() {
            command.uid(user).gid(NO_GROUP);
        }
        command
    }
}

fn finish(child: &mut Child) -> Result<()> {
    let give_up = Instant::now() + PATIENCE;
    while Instant::now() < give_up {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{PROGRAM} ended with {status}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill()?;
    child.wait()?;
    bail!("{PROGRAM} did not answer within {PATIENCE:?}")
}
