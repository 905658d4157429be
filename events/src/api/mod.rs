//! What clients ask the leader, and its answers, as JSON.
//!
//! Every operation is safe to repeat, because a client that hears nothing asks again. Requests
//! refuse unknown fields, so that a typing mistake is not ignored. Answers may gain fields.

mod checkpoints;
mod cluster;
mod error;
mod feed;
mod files;
mod group;
mod history;
mod job_view;
mod jobs;
mod overview;
mod planning;
mod search;
mod tenants;
mod tokens;
mod usage;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use checkpoints::{
    CheckpointChunk, CheckpointRef, KeptCheckpoints, ListCheckpoints, ReadCheckpoint,
};
pub use cluster::{
    ClusterStatus, ClusterView, CoordinatorView, DrainNode, GpuView, ListNodes, NodeState,
    NodeView, PortionView, PreemptNode, QuarantineGpu, ReleaseGpu, RemoveNode, Totals,
    UncordonNode,
};
pub use error::{ApiError, ErrorCode, Reply};
pub use feed::{FeedPage, ReadFeed, ReadStreams, SendEvent, StreamsView};
pub use files::{LogChunk, LogEnd, MissingBlobs, PutBlob, ReadLog};
pub use group::{
    AddCoordinator, BackupChunk, Check, ReadBackup, RemoveCoordinator, ReplicaDigest,
    TransferLeader, Verdict, Verification, Verify,
};
pub use history::{EventPage, EventView, Moment, ReadEvents, Replay, Replayed};
pub use job_view::{
    AttemptState, AttemptView, CheckpointView, FailureView, JobState, JobView, MemberState,
    MemberView, Receipt, SizeView, TaskCounts,
};
pub use jobs::{
    Cancel, Controlled, Explanation, JobPage, ListJobs, Resume, Save, Selection, Status, Submit,
    Submitted, Suspend, SuspendNow, Unchanged, WaitReason, Why,
};
pub use overview::{Claim, NodeTile, Overview, Owner, ReadOverview, Waiting};
pub use planning::{Displaced, Forecast, GetPolicy, Migrate, Migration, Plan, SetPolicy};
pub use search::{Found, InspectJob, Inspection, JobRow, SearchJobs};
pub use tenants::{ApplyTenants, ListTenants, TenantChanges, TenantList, TenantView};
pub use tokens::{IssueToken, ListTokens, RevokeToken, Revoked, Role, Token, TokenList};
pub use usage::{
    Allocation, Allocations, Finding, FindingKind, JobLoad, ReadTop, ReadUsage, TopPage, Usage,
    UsageBy, UsageKey, UsagePage, UsageRow,
};

use crate::units::Span;

/// A request, tied to its subject and the type of its answer.
pub trait Operation: Serialize + DeserializeOwned {
    /// The last token of the subject.
    const NAME: &'static str;
    /// Whether it changes nothing, so that a lost answer leaves no doubt.
    const IS_READ: bool;
    /// Whether only an admin may ask it.
    const FOR_ADMINS: bool;
    type Response: Serialize + DeserializeOwned;

    /// How long a healthy leader may take, beyond the usual, to answer.
    fn patience(&self) -> Span {
        Span::ZERO
    }
}

macro_rules! operation {
    (read $request:ty, $($rest:tt)*) => { operation!(@true, false, $request, $($rest)*); };
    (admin $request:ty, $($rest:tt)*) => { operation!(@false, true, $request, $($rest)*); };
    (@$is_read:literal, $for_admins:literal, $request:ty, $name:literal, $response:ty
        $(, |$this:pat_param| $patience:expr)?) => {
        impl $crate::api::Operation for $request {
            const NAME: &'static str = $name;
            const IS_READ: bool = $is_read;
            const FOR_ADMINS: bool = $for_admins;
            type Response = $response;

            $(fn patience(&self) -> $crate::units::Span {
                let $this = self;
                $patience
            })?
        }
    };
    ($request:ty, $($rest:tt)*) => { operation!(@false, false, $request, $($rest)*); };
}
use operation;
