//! Docker or Podman, through its command, so that the admin's logins and settings for it apply.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};

use super::ContainerSettings;

/// For a question. Fetching an image has no limit.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Engine {
    program: PathBuf,
    is_podman: bool,
}

impl Engine {
    /// One that the settings name is taken even if it is down, as it may be when a machine boots.
    /// This blocks.
    pub fn find(settings: &ContainerSettings) -> anyhow::Result<Option<Self>> {
        let named = settings.engine.as_deref().map(str::trim).unwrap_or_default();
        match named.to_ascii_lowercase().as_str() {
            "none" => Ok(None),
            "" | "auto" => {
                let mut installed = ["docker", "podman"].into_iter().flat_map(Self::named);
                Ok(installed.find(|engine| engine.check().is_ok()))
            }
            known @ ("docker" | "podman") => Self::named(known).map(Some),
            _ => Self::named(named).map(Some),
        }
        .map_err(|why| anyhow!("container_engine: {why:#}; write docker, podman, a path or none"))
    }

    fn named(name: &str) -> anyhow::Result<Self> {
        let program = if name.contains('/') {
            std::path::absolute(name)?
        } else {
            let search = std::env::var_os("PATH").unwrap_or_default();
            let mut places = std::env::split_paths(&search).map(|folder| folder.join(name));
            let found = places.find(|path| path.is_absolute() && path.is_file());
            found.with_context(|| format!("{name:?} is not on the agent's PATH"))?
        };
        let mut engine = Self { program, is_podman: false };
        // Podman is often installed under Docker's name.
        let version = engine.ask(&["--version"]).map_err(anyhow::Error::msg)?;
        engine.is_podman = version.to_ascii_lowercase().contains("podman");
        Ok(engine)
    }

    /// The version of an engine that can run containers, or else why it cannot. This blocks.
    pub fn check(&self) -> Result<String, String> {
        match self.is_podman {
            true => self.ask(&["info", "--format", "{{.Version.Version}}"]),
            false => self.ask(&["version", "--format", "{{.Server.Version}}"]),
        }
    }

    pub(crate) fn is_podman(&self) -> bool {
        self.is_podman
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // These hold the agent's credentials, or a job's secrets.
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"GODWIT_")) {
            command.env_remove(name);
        }
        // Or Podman would report to systemd as if it were the agent.
        command.env_remove("NOTIFY_SOCKET").current_dir("/");
        // SAFETY: it makes two calls, which are safe after a fork.
        unsafe {
            command.pre_exec(|| {
                // A supervisor blocks every signal.
                let mut none = std::mem::MaybeUninit::uninit();
                libc::sigemptyset(none.as_mut_ptr());
                libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
                Ok(())
            })
        };
        command
    }

    /// The short answer that it prints, or its complaint.
    pub(crate) fn ask(&self, args: &[&str]) -> Result<String, String> {
        let ask = || {
            let mut command = self.command();
            command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = command.spawn()?;
            let give_up = Instant::now() + PATIENCE;
            while Instant::now() < give_up {
                match child.try_wait()? {
                    Some(status) if status.success() => return Ok(Ok(said(child.stdout)?)),
                    Some(_) => return Ok(Err(said(child.stderr)?)),
                    None => std::thread::sleep(Duration::from_millis(2)),
                }
            }
            child.kill()?;
            child.wait()?;
            io::Result::Ok(Err(format!("{self} did not answer within {PATIENCE:?}")))
        };
        ask().unwrap_or_else(|error| Err(format!("cannot run {self}: {error}")))
    }
}

/// A helper that the engine left running may hold the pipe open, so this does not wait for its end.
fn said(pipe: Option<impl Read + std::os::fd::AsFd>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        rustix::fs::fcntl_setfl(&pipe, rustix::fs::OFlags::NONBLOCK)?;
        let _ = pipe.read_to_end(&mut bytes);
    }
    Ok(String::from_utf8_lossy(&bytes).trim().into())
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.display().fmt(f)
    }
}
