//! How a command ends: the exit statuses, and the errors that choose among them.

use std::fmt;
use std::process::ExitCode;

use godwit_events::api::{ApiError, ErrorCode};

use crate::show;

pub(crate) const FAILED: u8 = 1;
pub(crate) const BAD_INPUT: u8 = 2;
pub(crate) const CANCELLED: u8 = 3;
pub(crate) const TIMED_OUT: u8 = 4;
pub(crate) const UNREACHABLE: u8 = 5;

/// Bad usage or input. The message names the fault and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);

/// No leader answered. The message says what was tried.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(pub(crate) String);

/// Whoever read our output has had enough, as `head` does. That is no fault.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct ClosedPipe;

pub(crate) fn usage(message: impl fmt::Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// Says what went wrong, and gives the status to exit with.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    show::error(&format!("{error:#}"));
    let refusal = error.downcast_ref::<ApiError>().map(|refusal| refusal.code);
    ExitCode::from(match refusal {
        Some(
            ErrorCode::Invalid | ErrorCode::NotFound | ErrorCode::Conflict | ErrorCode::Forbidden,
        ) => BAD_INPUT,
        _ if error.is::<Usage>() => BAD_INPUT,
        _ if error.is::<Unreachable>() => UNREACHABLE,
        _ => FAILED,
    })
}
