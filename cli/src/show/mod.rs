//! Everything that reaches the user's eyes.
//!
//! Results go to standard output and remarks to standard error. Nothing here uses `println!`,
//! which panics when the reader has gone. SIGPIPE stays ignored, so that a broken socket is an
//! error to retry and not the end of the process.

pub(crate) mod csv;
pub(crate) mod events;
pub(crate) mod failure;
pub(crate) mod gpus;
pub(crate) mod jobs;
pub(crate) mod kubeflow;
pub(crate) mod nodes;
pub(crate) mod policy;
pub(crate) mod progress;
pub(crate) mod table;
pub(crate) mod tenants;
pub(crate) mod text;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use console::{StyledObject, style};
use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::failure::ClosedPipe;

/// The `--json` flag.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints `value` as JSON, or as `describe` words it.
    pub(crate) fn print<T: Serialize + ?Sized>(
        self,
        value: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if self.json { json(value) } else { print(describe(value)) }
    }
}

pub(crate) fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| {
        match error.kind() {
            ErrorKind::BrokenPipe => ClosedPipe.into(),
            _ => anyhow::Error::new(error).context("cannot write to standard output"),
        }
    })
}

pub(crate) fn json<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// For a command whose exit status means more than its output, and must survive a closed pipe.
pub(crate) fn even_if_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<ClosedPipe>() { Ok(()) } else { Err(error) })
}

/// Runs `work` until the reader of standard output goes away. A command that follows something
/// quiet would otherwise learn of that only when it next writes, and hold up its pipeline.
pub(crate) async fn while_read<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // SAFETY: nothing in this program closes or replaces standard output.
    let stdout = unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) };
    // A file cannot be watched, and has no reader to lose.
    let Ok(stdout) = stdout else { return work.await };
    tokio::select! {
        result = work => result,
        Ok(_) = stdout.ready(Interest::ERROR) => Err(ClosedPipe.into()),
    }
}

/// If standard error is closed too, there is nobody left to tell.
pub(crate) fn print_to_stderr(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

pub(crate) fn remark(message: impl Display) {
    print_to_stderr(remark_line(message));
}

pub(crate) fn remark_line(message: impl Display) -> String {
    labelled(style("godwit:").cyan(), &message.to_string())
}

pub(crate) fn warning(message: &str) {
    print_to_stderr(labelled(style("warning:").yellow().bold(), message));
}

pub(crate) fn error(message: &str) {
    print_to_stderr(labelled(style("error:").red().bold(), message));
}

fn labelled(label: StyledObject<&str>, message: &str) -> String {
    let lines: Vec<_> = message.lines().map(text::printable).collect();
    format!("{} {}\n", label.for_stderr(), lines.join("\n"))
}
