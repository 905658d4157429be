//! A command inside a job, attached to this process's streams, terminal and signals.

mod terminal;

use std::io::{self, ErrorKind, IsTerminal};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::select_all;
use godwit_bus::Session;
use godwit_events::agent::exec::{Answer, Exec, Program, Start, Step};
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::units::Span;
use godwit_events::{AttemptId, Rank};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use self::terminal::RawMode;
use crate::cluster::Cluster;
use crate::failure::{Unreachable, usage};

/// Between signs of life, which a slow reader of our output would otherwise hold up.
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// The node waits for us this much longer than we wait for the cluster.
const LEASE_MARGIN: Span = Span::from_secs(5);
const HANG_UP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct SessionFlags {
    /// Pass standard input on to the command
    #[arg(long, short)]
    interactive: bool,
    /// Give the command a terminal
    #[arg(long, short)]
    tty: bool,
}

impl SessionFlags {
    pub(crate) fn any(self) -> bool {
        self.interactive || self.tty
    }

    pub(crate) fn check(self) -> Result<()> {
        if self.interactive && self.tty && !io::stdin().is_terminal() {
            return Err(usage("-it needs a terminal as standard input; to pipe it, use -i alone"));
        }
        Ok(())
    }
}

pub(crate) enum Ending {
    /// With the command's status.
    Exited(u8),
    /// This end left first, with the status that a shell gives for the signal.
    Left(u8),
}

/// The signals that would end this process. From now on they are only noted.
pub(crate) struct Leaving(Vec<(i32, Signal)>);

impl Leaving {
    pub(crate) fn listen() -> Result<Self> {
        let numbers = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
        let listen = |number| Ok((number, signal(SignalKind::from_raw(number))?));
        numbers.into_iter().map(listen).collect::<Result<_>>().map(Self)
    }

    /// The next one's number. Safe to cancel.
    pub(crate) async fn next(&mut self) -> i32 {
        let (_, position, _) = select_all(self.0.iter_mut().map(|it| Box::pin(it.1.recv()))).await;
        self.0[position].0
    }
}

impl Ending {
    pub(crate) fn by(signal: i32) -> Self {
        Self::Left(128 + signal as u8)
    }
}

pub(crate) struct Remote<'a> {
    cluster: &'a Cluster,
    attempt: AttemptId,
    rank: Rank,
    session: Uuid,
}

impl Session for Remote<'_> {
    type Error = anyhow::Error;

    async fn ask(&self, step: Step) -> Result<Answer> {
        let Self { cluster, attempt, rank, session } = *self;
        cluster.call(&Exec { attempt, rank, session, step }).await
    }
}

impl<'a> Remote<'a> {
    pub(crate) fn new(cluster: &'a Cluster, attempt: AttemptId, rank: Rank) -> Self {
        Self { cluster, attempt, rank, session: Uuid::new_v4() }
    }

    /// Runs the program, and hangs up however that ends. `patience` is the client's.
    pub(crate) async fn run(
        &self,
        program: Program,
        flags: SessionFlags,
        patience: Span,
        leaving: &mut Leaving,
    ) -> Result<Ending> {
        let (terminal, lease) = (flags.tty.then(terminal::describe), Some(patience + LEASE_MARGIN));
        let ending = tokio::select! {
            signal = leaving.next() => Ok(Ending::by(signal)),
            started = self.start(Start { program, terminal, lease }) => {
                started?;
                self.stay(flags, leaving).await.or_else(cut_short)
            }
        };
        // If this is lost, the lease runs out.
        if !ending.as_ref().is_err_and(|error| error.is::<Unreachable>()) {
            let _ = timeout(HANG_UP_PATIENCE, self.ask(Step::HangUp)).await;
        }
        ending
    }

    async fn stay(&self, flags: SessionFlags, leaving: &mut Leaving) -> Result<Ending> {
        let _raw = (flags.interactive && flags.tty).then(RawMode::enter).transpose()?;
        let signalled = async {
            let first = leaving.next().await;
            if first != libc::SIGINT {
                return first;
            }
            // The command decides what a first Ctrl-C means.
            tokio::select! {
                second = leaving.next() => second,
                _ = self.ask(Step::Interrupt) => leaving.next().await,
            }
        };
        tokio::select! {
            signal = signalled => Ok(Ending::by(signal)),
            Err(error) = self.keep_in_touch(flags.tty) => Err(error),
            status = self.attend(flags.interactive) => status.map(Ending::Exited),
        }
    }

    /// It ends only with an error.
    async fn keep_in_touch(&self, has_terminal: bool) -> Result<()> {
        let mut resized = signal(SignalKind::window_change())?;
        loop {
            self.ask(if has_terminal { Step::Resize(terminal::window()) } else { Step::Look })
                .await?;
            tokio::select! {
                _ = resized.recv() => {}
                () = sleep(RENEW_EVERY) => {}
            }
        }
    }
}

/// Once the command runs, a refusal is no fault of the usage.
fn cut_short(error: anyhow::Error) -> Result<Ending> {
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        return Ok(Ending::by(libc::SIGPIPE));
    }
    match error.downcast_ref::<ApiError>() {
        Some(ApiError { code: ErrorCode::Conflict, message, .. }) => {
            Err(anyhow!("the command was cut short: {message}"))
        }
        _ => Err(error),
    }
}
