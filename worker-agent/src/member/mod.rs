//! This node's share of one attempt.
//!
//! Several things go on side by side, so that a slow store never delays a stop: the command's
//! [`life`], the shipping of its [`log`], and the watches on its checkpoints and for a [`stall`].
//! They share two values: the leader's [`Wish`] and the [`Life`] so far.

mod environment;
mod lease;
mod life;
mod log;
mod set_up;
mod stall;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use godwit_artifacts::{ClusterStore, StoreError};
use godwit_bus::Retry;
use godwit_events::agent::{Assignment, MemberReport, Stamp};
use godwit_events::spec::RunOn;
use godwit_events::{
    AttemptId, Exit, Incarnation, NodeName, Portion, Rank, TenantName, TraceParent,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::checkpoints;
use crate::devices::{Gpus, contend};
use crate::folder::{Folder, remove_tree};
use crate::notices;
use crate::runner::Runner;
use crate::telemetry::{Telemetry, tell};

/// What all of a node's members share.
pub(crate) struct Node {
    pub(crate) name: NodeName,
    pub(crate) attempts: PathBuf,
    runner: Runner,
    pub(crate) gpus: Arc<Gpus>,
    /// Unknown until the node first joins.
    pub(crate) store: watch::Sender<Option<ClusterStore>>,
    /// Some member has something new to report.
    pub(crate) changed: Notify,
    pub(crate) notices: notices::Board,
    pub(crate) line: crate::exec::Line,
    pub(crate) telemetry: Telemetry,
}

impl Node {
    pub(crate) fn new(
        name: NodeName,
        attempts: PathBuf,
        runner: Runner,
        gpus: Arc<Gpus>,
        telemetry: Telemetry,
    ) -> Self {
        let (store, changed) = (watch::Sender::new(None), Notify::new());
        let (notices, line) = Default::default();
        Self { name, attempts, runner, gpus, store, changed, notices, line, telemetry }
    }

    pub(crate) async fn store(&self) -> ClusterStore {
        until(&self.store, Clone::clone).await
    }
}

/// Enough to tend a member before any leader has spoken.
#[derive(Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) attempt: AttemptId,
    tenant: TenantName,
    rank: Rank,
    gpus: Vec<String>,
    portion: Option<Portion>,
    #[serde(default)]
    stores: Vec<String>,
    pub(crate) on_notice: notices::Response,
    pub(crate) traceparent: Option<TraceParent>,
}

impl Intent {
    pub(crate) fn of(assignment: &Assignment) -> Self {
        let Assignment { attempt, tenant, rank, gpus, portion, stores, traceparent, .. } =
            assignment.clone();
        let on_notice = notices::Response::of(assignment);
        Self { attempt, tenant, rank, gpus, portion, stores, on_notice, traceparent }
    }

    /// A node that rejoins a live job has a new rank in the same attempt.
    pub(crate) fn seat(&self) -> (AttemptId, Rank) {
        (self.attempt, self.rank)
    }

    /// Whether this member's processes must be gone before that one starts.
    pub(crate) fn blocks(&self, next: &Assignment) -> bool {
        let same_card = self.gpus.iter().any(|gpu| next.gpus.contains(gpu));
        self.attempt.job == next.attempt.job
            || (same_card && contend(self.portion.as_ref(), next.portion.as_ref()))
    }
}

#[derive(Clone)]
pub(crate) enum Wish {
    /// Adopted, and no set has come yet.
    Unknown,
    Assigned(Arc<Duty>),
    Dropped,
}

/// An assignment, and what its set implies.
pub(crate) struct Duty {
    pub(crate) assignment: Assignment,
    pub(crate) stamp: Stamp,
    pub(crate) incarnation: Incarnation,
    /// The stop order's deadline, by this node's clock.
    pub(crate) stop_by: Option<Instant>,
    pub(crate) predecessors: Vec<watch::Receiver<Life>>,
}

impl Duty {
    /// An order to stop is always news, since its deadline is worked out anew.
    fn repeats(&self, old: &Self) -> bool {
        self.stop_by.is_none()
            && self.stamp.epoch == old.stamp.epoch
            && self.assignment == old.assignment
    }

    /// With `run_on: first`, the other members only wait for the launcher's workers.
    pub(crate) fn is_idle(&self) -> bool {
        self.assignment.spec.run_on == RunOn::First && self.assignment.rank > 0
    }

    /// The attempt's checkpoint folder, if it is on a shared file system.
    pub(crate) fn shared_checkpoints(&self) -> Option<PathBuf> {
        let path = self.assignment.spec.checkpoint.as_ref()?.path.as_ref()?;
        let AttemptId { job, number } = self.assignment.attempt;
        Some(Path::new(path).join(job.to_string()).join(number.to_string()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Life {
    pub(crate) started: bool,
    /// Set once every process is gone.
    pub(crate) exit: Option<Exit>,
    /// The member has exited, and this node has all that it printed.
    output_is_whole: bool,
    /// The whole log is in the store, or has had its chance. The exit may now be reported.
    pub(crate) log_settled: bool,
}

pub(crate) struct Member {
    pub(crate) node: Arc<Node>,
    pub(crate) intent: Intent,
    pub(crate) folder: Folder,
    pub(crate) wish: watch::Sender<Wish>,
    life: watch::Sender<Life>,
    /// Changes when the output may have grown.
    printed: watch::Sender<()>,
    report: watch::Sender<MemberReport>,
}

impl Member {
    pub(crate) fn new(node: Arc<Node>, intent: Intent, folder: Folder) -> Arc<Self> {
        let report = watch::Sender::new(MemberReport::new(intent.attempt));
        let wish = watch::Sender::new(Wish::Unknown);
        let (life, printed) = Default::default();
        Arc::new(Self { node, intent, folder, wish, life, printed, report })
    }

    /// Returns when the member has been dropped and nothing is left of it.
    pub(crate) async fn tend(self: Arc<Self>) -> Arc<Self> {
        tokio::join!(biased; life::live(&self), notices::heed(&self), log::ship(&self), checkpoints::watch(&self), stall::watch(&self), lease::keep(&self));
        let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(300));
        loop {
            let path = self.folder.0.clone();
            // A restore that was cancelled may still be writing there.
            let Err(error) = blocking(move || remove_tree(&path)).await else { return self };
            tracing::warn!("cannot yet remove {:?}: {error}", self.folder.0);
            retry.pause().await;
        }
    }

    pub(crate) fn assign(&self, duty: Duty) {
        // Most sets are sent for another member's sake, and need wake nothing here.
        self.wish.send_if_modified(|wish| {
            let is_same = matches!(wish, Wish::Assigned(old) if duty.repeats(old));
            *wish = Wish::Assigned(Arc::new(duty));
            !is_same
        });
    }

    async fn first_duty(&self) -> Arc<Duty> {
        let assigned = |wish: &Wish| match wish {
            Wish::Assigned(duty) => Some(duty.clone()),
            Wish::Unknown | Wish::Dropped => None,
        };
        until(&self.wish, assigned).await
    }

    pub(crate) fn dismiss(&self) {
        // Without this, the next agent would only learn the same from its first set.
        let _ = std::fs::File::create(self.folder.dropped());
        self.wish.send_replace(Wish::Dropped);
    }

    pub(crate) fn life(&self) -> watch::Receiver<Life> {
        self.life.subscribe()
    }

    pub(crate) fn report(&self) -> MemberReport {
        self.report.borrow().clone()
    }

    pub(crate) fn amend_report(&self, amend: impl FnOnce(&mut MemberReport)) {
        let mut report = self.report();
        amend(&mut report);
        if report != *self.report.borrow() {
            self.report.send_replace(report);
            self.node.changed.notify_one();
        }
    }

    /// Whether the report holds something that the last set does not reflect.
    pub(crate) fn awaits_leader(&self) -> bool {
        let Wish::Assigned(duty) = &*self.wish.borrow() else { return false };
        let report = self.report.borrow();
        let uploading = duty.assignment.upload.as_ref().map(|upload| upload.save);
        report.mark.is_some()
            || report.part.as_ref().is_some_and(|part| Some(part.save) == uploading)
            || (report.exit.is_some() && !duty.assignment.exited)
    }

    /// Repeats a call for as long as it is the store that fails.
    pub(crate) async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T, StoreError> {
        let mut retry = store_retry();
        loop {
            match call().await {
                Err(error) if error.is_transient() => {
                    self.node.telemetry.store_errors.add(1, &[]);
                    self.warn(&error);
                }
                settled => return settled,
            }
            retry.pause().await;
        }
    }

    pub(crate) fn warn(&self, trouble: &dyn std::fmt::Display) {
        tell!(warn, self.intent, "attempt {}: {trouble}", self.intent.attempt);
    }
}

fn store_retry() -> Retry {
    Retry::new(Duration::from_millis(100), Duration::from_secs(10))
}

/// Waits until `pick` finds something in a watched value.
async fn until<T, U>(value: &watch::Sender<T>, pick: impl Fn(&T) -> Option<U>) -> U {
    let mut changes = value.subscribe();
    loop {
        if let Some(found) = pick(&changes.borrow_and_update()) {
            return found;
        }
        // This cannot fail while the sender is borrowed.
        let _ = changes.changed().await;
    }
}

/// Runs file work off the runtime, since a shared file system can stall for minutes.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
