//! Sessions: further commands inside a running job, for `godwit exec` or the job's own launcher.
//!
//! All that is known of a session is at its two ends. The leader and the agent only pass steps on,
//! and any step may be repeated, so a session outlasts the restart of either.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::Operation;
use crate::codec::base64_text;
use crate::units::Span;
use crate::{AttemptId, Rank};

/// How long a node holds a step that waits for news.
pub const HOLD: Span = Span::from_secs(1);
/// How long the leader waits for the node's answer.
pub const NODE_PATIENCE: Span = Span(HOLD.0 + 900);
/// Input or output in one step.
pub const MAX_STEP_BYTES: usize = 256 * 1024;

/// One step of a session, from a client or from the agent of the attempt's rank 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub attempt: AttemptId,
    pub rank: Rank,
    /// The caller makes one up for each command.
    pub session: Uuid,
    pub step: Step,
}

impl Operation for Exec {
    const NAME: &'static str = "exec";
    const IS_READ: bool = false;
    const FOR_ADMINS: bool = false;
    type Response = Answer;

    fn patience(&self) -> Span {
        NODE_PATIENCE
    }
}

/// What the leader sends the member's agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relayed {
    pub from: Party,
    pub exec: Exec,
}

/// Neither can touch the other's sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Client,
    Launcher,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Asks whether the member can take a launcher's workers. It needs no session.
    Knock,
    /// Repeated for as long as the answer is [`Phase::Waiting`].
    Start(Start),
    /// Repeated until [`Answer::taken`] covers it. No data means the end of the input.
    Write {
        offset: u64,
        #[serde(with = "base64_text")]
        data: Vec<u8>,
    },
    /// Asks for output, and lets go of all that comes before `offset`.
    Read {
        offset: u64,
    },
    Resize(Window),
    Interrupt,
    /// Does nothing but renew the lease.
    Look,
    /// Ends the session, and the command if it still runs.
    HangUp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub program: Program,
    pub terminal: Option<Terminal>,
    /// The session hangs up after this long without a step.
    pub lease: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Program {
    Args(Vec<String>),
    /// An interactive job's own command. The job ends with it.
    Own,
    /// A launcher's script. Paths in `folder`, the attempt's on rank 0, become the member's own.
    Script {
        text: String,
        folder: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    /// The value of `TERM`.
    pub kind: String,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub phase: Phase,
    /// How much input the session has.
    pub taken: u64,
    /// For a read: a piece of a stream of [`crate::output`] frames, cut anywhere.
    #[serde(with = "base64_text")]
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The member is not ready yet.
    Waiting,
    Running,
    /// With the status that a shell would report. A read says so only with the last of the output.
    Exited(u8),
}

impl From<Phase> for Answer {
    fn from(phase: Phase) -> Self {
        Self { phase, taken: 0, data: Vec::new() }
    }
}
