//! Requests that change no state, answered beside the deciding loop.
//!
//! Each first has a majority confirm that this coordinator still leads. The committed state then
//! holds everything that any leader has acknowledged, so no answer is stale.

mod blobs;
mod checkpoints;
mod cluster;
mod errands;
mod events;
mod exec;
mod feed;
mod group;
mod jobs;
mod logs;
mod overview;
mod planning;
mod pool;
mod replay;
mod tenants;
mod tokens;
mod top;
mod usage;
mod verify;

use std::ops::Deref;
use std::sync::Arc;

use godwit_events::agent::exec::Exec;
use godwit_events::api::{ApiError, ErrorCode, Operation, Verification};
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;
use godwit_events::{Actor, NodeName, TenantName};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use self::errands::Errands;
pub(crate) use self::events::kin_of;
use self::pool::Pool;
use self::replay::Replays;
use crate::background;
use crate::leader::{Caller, Office, Origin};

/// Requests that wait for news have places of their own, so they cannot crowd out the rest.
const MAX_WAITING: usize = 32_768;
const MAX_PROMPT: usize = 2_048;
/// Threads that may be building large answers.
const MAX_COMPUTING: usize = 4;
/// A page ends early at about this size. NATS drops a reader that falls 64 MiB behind, which a
/// full page of the largest specs would cause.
const PAGE_BYTES: usize = 1 << 20;

pub(crate) trait Read: Operation<Response: Send> + Send + 'static {
    /// How long the caller would wait for news.
    fn wait(&self) -> Span {
        Span::ZERO
    }

    fn answer(self, asked: &Asked)
    -> impl Future<Output = Result<Self::Response, ApiError>> + Send;
}

/// The circumstances of one request. It derefs to the [`Office`] that is asked.
pub(crate) struct Asked {
    shared: Arc<Shared>,
    /// The caller, or the tenant that an admin acts as.
    tenant: TenantName,
    by: Actor,
    /// When to stop waiting for news.
    deadline: Instant,
    /// The caller's part of the threads that compute.
    turns: Arc<Semaphore>,
}

struct Shared {
    office: Arc<Office>,
    computing: Semaphore,
    /// One at a time: each re-optimises the cluster, and many would take every computing thread.
    forecasting: Semaphore,
    replays: Replays,
    audits: Errands<Verification>,
    backups: Errands<Vec<u8>>,
}

impl Deref for Asked {
    type Target = Office;

    fn deref(&self) -> &Office {
        &self.shared.office
    }
}

impl Asked {
    fn is_admin(&self) -> bool {
        matches!(self.by, Actor::Admin(_))
    }

    /// Take it before any lock that callers share, or this one's backlog would hold up the others.
    async fn turn(&self) -> Turn<'_> {
        Turn { asked: self, _permit: self.turns.acquire().await.ok() }
    }

    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        self.turn().await.compute(work).await
    }
}

/// One of a caller's turns at the threads that compute.
struct Turn<'a> {
    asked: &'a Asked,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Turn<'_> {
    /// Keeps work that grows with the cluster off the threads that carry Raft's heartbeats.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let _thread = self.asked.shared.computing.acquire().await;
        background::beside(&self.asked.state(), work).await.map_err(internal)
    }
}

/// The reads in progress. Dropping it ends them, and their callers are told to ask again.
pub(crate) struct Reads {
    shared: Arc<Shared>,
    waiting: Pool,
    prompt: Pool,
}

impl Reads {
    pub(crate) fn new(office: Arc<Office>) -> Self {
        let (computing, forecasting) = (Semaphore::new(MAX_COMPUTING), Semaphore::new(1));
        let shared = Arc::new(Shared {
            office,
            computing,
            forecasting,
            replays: Replays::default(),
            audits: Errands::default(),
            backups: Errands::default(),
        });
        Self { shared, waiting: Pool::new(MAX_WAITING), prompt: Pool::new(MAX_PROMPT) }
    }

    /// Starts on a request, or refuses it. It does not wait for the answer.
    pub(crate) async fn ask<R: Read>(
        &mut self,
        Origin { tenant, by }: Origin,
        request: R,
        caller: Caller,
    ) {
        let wait = request.wait().min(MAX_POLL);
        let (shared, deadline) = (self.shared.clone(), Instant::now() + wait.as_duration());
        let pool = if wait == Span::ZERO { &mut self.prompt } else { &mut self.waiting };
        let sender = by.clone();
        let work = |caller: Caller, turns| async move {
            let asked = Asked { shared, tenant, by, deadline, turns };
            match asked.confirm().await {
                Ok(()) => caller.answer(request.answer(&asked).await).await,
                Err(doubt) => caller.refuse(doubt).await,
            }
        };
        pool.start(sender, caller, work).await;
    }

    /// Starts on a launcher's step. The member's agent knows whether it still runs, so no majority
    /// need confirm the leader.
    pub(crate) async fn relay(&mut self, node: NodeName, step: Exec, caller: Caller) {
        let (office, sender) = (self.shared.office.clone(), Actor::Node(node.clone()));
        let work = |caller: Caller, _| async move {
            caller.answer(exec::from_launcher(&office, &node, step).await).await;
        };
        self.waiting.start(sender, caller, work).await;
    }

    /// Starts work that waits for nothing but the store, if there is room for it.
    pub(crate) async fn run_beside<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        sender: Actor,
        caller: Caller,
        work: impl FnOnce(Caller) -> F,
    ) {
        self.prompt.start(sender, caller, |caller, _| work(caller)).await;
    }
}

pub(crate) fn internal(error: impl ToString) -> ApiError {
    ApiError::new(ErrorCode::Internal, error.to_string())
}

fn not_found(message: String) -> ApiError {
    ApiError::new(ErrorCode::NotFound, message)
}
