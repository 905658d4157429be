//! Having a NATS server on this machine read its users again, and seeing that it did.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use godwit_bus::{Bus, BusError, Retry, Servers};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::Instant;

const PATIENCE: Duration = Duration::from_secs(20);

/// The nats-server that was started with this very file, if this user may see it. A pid file
/// could be stale, and then the signal would end some other program.
pub(crate) fn server_using(config: &Path) -> Option<Pid> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let wanted = inode(config)?;
    fs::read_dir("/proc").ok()?.flatten().find_map(|entry| {
        let (pid, process) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
        fs::read(process.join("comm")).ok().filter(|name| name == b"nats-server\n")?;
        let command_line = fs::read(process.join("cmdline")).ok()?;
        let given = Path::new(OsStr::from_bytes(config_argument(&command_line)?));
        // As the server sees it, which may be from inside a container.
        let seen = match given.strip_prefix("/") {
            Ok(from_root) => process.join("root").join(from_root),
            Err(_) => process.join("cwd").join(given),
        };
        Pid::from_raw(pid).filter(|_| inode(&seen) == Some(wanted))
    })
}

fn config_argument(command_line: &[u8]) -> Option<&[u8]> {
    let mut words = command_line.split(|byte| *byte == 0);
    while let Some(word) = words.next() {
        let mut halves = word.splitn(2, |byte| *byte == b'=');
        if let Some(b"-c" | b"--c" | b"-config" | b"--config") = halves.next() {
            return halves.next().or_else(|| words.next());
        }
    }
    None
}

/// Returns once the server lets `login` in, or once it does not, as `admitted` says.
pub(crate) async fn reload(server: Pid, login: &Servers, admitted: bool) -> Result<()> {
    let pid = server.as_raw_nonzero();
    kill_process(server, Signal::HUP)
        .with_context(|| format!("cannot tell nats-server (pid {pid}) to reload"))?;
    let give_up = Instant::now() + PATIENCE;
    let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(500));
    loop {
        let seen = match Bus::connect(login, "godwit access").await {
            Ok(_) if admitted => return Ok(()),
            Err(BusError::Login { .. }) if !admitted => return Ok(()),
            Ok(_) => "it still accepts the login".into(),
            Err(error) => error.to_string(),
        };
        if Instant::now() >= give_up {
            bail!("nats-server (pid {pid}) was told to reload, but {seen}; see its log");
        }
        retry.pause().await;
    }
}
