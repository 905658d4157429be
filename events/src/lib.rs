//! Godwit's vocabulary. Nothing here does I/O or reads a clock.
//!
//! | module | what it names | encoding |
//! |---|---|---|
//! | [`spec`] | what a user asks for | YAML or JSON in, JSON stored |
//! | [`tenants`] | who may have how much | YAML or JSON in, JSON stored |
//! | [`Event`] | a fact in the replicated log | bincode stored, JSON shown |
//! | [`api`] | what clients ask coordinators, and the answers | JSON |
//! | [`inbox`] | what other systems ask | CloudEvents |
//! | [`feed`] | what other systems are told | CloudEvents |
//! | [`agent`] | what agents and coordinators tell each other | JSON |
//! | [`kubernetes`] | its nodes, and what jobs ask of them | JSON |
//! | [`output`] | what a job printed | binary frames |
//! | [`subjects`] | where on the bus each message goes | |

pub mod agent;
pub mod api;
pub mod codec;
pub mod feed;
pub mod inbox;
pub mod kubernetes;
pub mod limits;
pub mod output;
#[doc(hidden)]
pub mod planted;
pub mod policy;
pub mod spec;
pub mod subjects;
pub mod tenants;
pub mod units;

mod actor;
mod attempt;
mod checkpoint;
mod event;
mod ids;
mod mig;
mod name;
mod node;
mod schemas;
mod sharing;
mod time;
mod trace;

pub use actor::{Actor, Deed};
pub use attempt::{
    AttemptOutcome, Exit, ExitStatus, FirstError, Interruption, Progress, Seat, Stall, StopManner,
    StopOrder, StopReason,
};
pub use checkpoint::{Checkpoint, CheckpointId, Digest, Origin, Part};
pub use event::{
    Batch, BatchId, Dependency, Event, Hold, HoldKind, JobOutcome, Key, Record, Share,
};
pub use ids::{AttemptId, ClusterId, JobId, JobRef, Rank, Seq};
pub use mig::{Mig, MigProfile, MigSlice};
pub use name::{AdminName, CoordinatorName, InvalidName, NodeName, TenantName, TokenName};
pub use node::{Gpu, GpuIndex, Incarnation, Locality, NodeInfo};
pub use sharing::{Berth, Isolation, Portion};
pub use time::Timestamp;
pub use trace::TraceParent;
