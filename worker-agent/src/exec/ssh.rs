//! Stands in for ssh on a launcher's PATH. A command for a member of the attempt goes there as a
//! session, and any other host is left to the real ssh.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use godwit_bus::{Retry, Session};
use godwit_events::agent::exec::{Answer, Exec, Program, Start, Step};
use godwit_events::api::ErrorCode;
use godwit_events::{AttemptId, Rank};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use super::{hosts, socket, words};
use crate::folder::Folder;
use crate::records;

pub(super) const NAME: &str = "ssh";
/// These two are in the launcher's folder.
pub(super) const BRIEF: &str = "brief";
pub(super) const SOCKET: &str = "socket";
/// ssh's status for its own failures.
const FAILED: u8 = 255;
/// The letters of ssh's options that take a value.
const WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";
const HANG_UP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) attempt: AttemptId,
    /// The attempt's, on this node.
    pub(super) folder: String,
    /// The variables of which each node has a value of its own, secrets among them.
    pub(super) own_variables: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
struct Call {
    host: Option<String>,
    script: String,
    without_input: bool,
}

pub(super) fn main(args: Vec<OsString>) -> ExitCode {
    ExitCode::from(run(&args).unwrap_or_else(|error| {
        eprintln!("ssh (godwit): {error:#}");
        FAILED
    }))
}

fn run(args: &[OsString]) -> Result<u8> {
    let own = std::env::current_exe()?;
    let folder = own.ancestors().nth(2).context("it is not in a job's folder")?;
    let Call { host, script, without_input } = parse(args);
    let hosts = hosts::read(folder);
    let is_named =
        |it: &hosts::Host| [&it.name, &it.node].into_iter().any(|n| Some(n) == host.as_ref());
    // A node that has rejoined is there twice.
    let Some(rank) = hosts.iter().rposition(is_named) else { return Err(real_ssh(&own, args)) };
    let node = &hosts[rank].node;
    ensure!(!hosts[rank].has_left, "{node} has left the job");
    ensure!(!script.is_empty(), "name a command; for a shell, use `godwit exec -it --rank {rank}`");
    ensure!(args.iter().all(|arg| arg.to_str().is_some()), "the command must be UTF-8");
    if rank == 0 {
        let mut shell = Command::new("/bin/sh");
        if without_input {
            shell.stdin(std::process::Stdio::null());
        }
        return Err(shell.args(["-c", &script]).exec().into());
    }

    let brief: Brief = records::read(&folder.join(BRIEF))?.context("the job has ended")?;
    let value_here = |name: &str| {
        brief.own_variables.iter().any(|own| own == name).then(|| std::env::var(name).ok())?
    };
    let text = words::leave_to_the_node(&script, value_here);
    let stop_file = Folder(PathBuf::from(&brief.folder)).control().join("stop");
    let program = Program::Script { text, folder: brief.folder };
    let (socket, session) = (folder.join(SOCKET), Uuid::new_v4());
    let peer = Peer { socket, stop_file, attempt: brief.attempt, rank: rank as Rank, session };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(peer.run(program, !without_input));
    runtime.shutdown_background();
    status.with_context(|| node.clone())
}

/// Options may come before the host and after it. Only `-n` matters here.
fn parse(args: &[OsString]) -> Call {
    let mut call = Call::default();
    let mut args = args.iter().map(|arg| arg.to_string_lossy()).peekable();
    let mut has_options = true;
    loop {
        if let Some(option) = args.next_if(|arg| has_options && arg.starts_with('-')) {
            has_options = option != "--";
            let flags = option.split(|letter| WITH_VALUE.contains(letter)).next().unwrap_or("");
            call.without_input |= flags.contains('n');
            if flags.len() + 1 == option.len() {
                args.next();
            }
        } else if let Some(host) = args.next_if(|_| call.host.is_none()) {
            call.host = host.rsplit('@').next().map(String::from);
        } else {
            return Call { script: args.collect::<Vec<_>>().join(" "), ..call };
        }
    }
}

/// Returns only if that fails.
fn real_ssh(own: &Path, args: &[OsString]) -> anyhow::Error {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let is_another = |path: &PathBuf| path.canonicalize().is_ok_and(|it| it.is_file() && it != own);
    match std::env::split_paths(&search).map(|folder| folder.join(NAME)).find(is_another) {
        Some(ssh) => Command::new(ssh).args(args).exec().into(),
        None => anyhow!("that host is not in $GODWIT_HOSTFILE, and there is no other ssh on PATH"),
    }
}

struct Peer {
    socket: PathBuf,
    stop_file: PathBuf,
    attempt: AttemptId,
    rank: Rank,
    session: Uuid,
}

impl Peer {
    async fn run(&self, program: Program, with_input: bool) -> Result<u8> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let told_to_go = async {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                    _ = hang_up.recv() => {}
                }
                // That is the checkpoint signal, which the worker gets from its own node.
                if !self.stop_file.exists() {
                    break;
                }
            }
        };
        for signal in [libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2] {
            // SAFETY: the action is not a handler.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        let attend = async {
            // With no lease, the workers run on while the cluster has no leader.
            self.start(Start { program, terminal: None, lease: None }).await?;
            self.attend(with_input).await
        };
        let status = tokio::select! {
            status = attend => status,
            () = told_to_go => Ok(FAILED),
        };
        let _ = tokio::time::timeout(HANG_UP_PATIENCE, self.ask(Step::HangUp)).await;
        status
    }
}

impl Session for Peer {
    type Error = anyhow::Error;

    /// It never gives up on the agent or the leader, since the job outlasts their absence.
    async fn ask(&self, step: Step) -> Result<Answer> {
        let exec = Exec { attempt: self.attempt, rank: self.rank, session: self.session, step };
        let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(500));
        loop {
            match socket::ask(&self.socket, &exec).await {
                Ok(Err(error)) if error.code == ErrorCode::Unavailable => {}
                Ok(answered) => return Ok(answered?),
                Err(_) => {}
            }
            retry.pause().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_and_command_are_found_among_the_options_that_launchers_pass() {
        let cases = [
            ("-o PasswordAuthentication=no -o StrictHostKeyChecking=no h -p 22 ls -l", false),
            ("-x -oBatchMode=on -2 -l me h ls -l", false),
            ("-qni key me@h ls -l", true),
            ("-- h ls -l", false),
            ("h -n -- ls -l", true),
        ];
        for (line, without_input) in cases {
            let args: Vec<_> = line.split(' ').map(OsString::from).collect();
            let expected = Call { host: Some("h".into()), script: "ls -l".into(), without_input };
            assert_eq!(parse(&args), expected, "{line}");
        }
        assert_eq!(parse(&["-V".into()]).host, None);
    }
}
