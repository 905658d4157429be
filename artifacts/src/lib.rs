//! Everything that is too large or too old for the Raft log, kept in an object store.
//!
//! | key, after the cluster's id | what it holds | durable on return |
//! |---|---|---|
//! | `marker` | proof that this is the cluster's store | yes |
//! | `logs/TENANT/JOB/ATTEMPT/RANK/` | one member's output: [`Logs`] | no |
//! | `checkpoints/TENANT/JOB/EPOCH-ATTEMPT-SAVE/` | each member's part: [`Checkpoints`] | yes |
//! | `blobs/TENANT/DIGEST` | pieces of packed folders: [`Workdirs`] | yes |
//! | `events/`, `keyframes/`, `epochs/`, `jobs/TENANT/`, `usage/` | the past: [`History`] | yes |
//!
//! Keys are made of numbers, digests and checked names. A user's file name is never part of one.
//!
//! A cluster may have a store in each region. They all use the same keys; see `replicas`.

mod access;
mod bucket;
mod checkpoints;
mod error;
mod fence;
mod health;
mod history;
mod location;
mod logs;
mod objects;
mod outage;
mod regions;
mod replicas;
mod staging;
mod store;
mod tasks;
mod user;
mod versioned;
mod workdirs;

pub use access::{Cloud, StoreAccess, is_store_variable};
pub use checkpoints::{
    CheckpointSource, CheckpointTar, Checkpoints, PartSource, Scrutiny, download,
};
pub use error::StoreError;
pub use fence::{Fence, HeldFolder};
pub use health::Condition;
pub use history::{Coordinators, Epoch, History, HistoryReader, Keyframe};
pub use location::Location;
pub use logs::{LogShipper, Logs, StoredOutput};
pub use outage::Outage;
pub use regions::{Locations, by_region, is_region};
pub use store::{ClusterStore, Store};
pub use user::User;
pub use workdirs::{PackedWorkdir, Workdirs, pack, workdir_index};

/// The name under which these bytes are stored and checked.
pub fn digest(bytes: &[u8]) -> godwit_events::Digest {
    godwit_events::Digest(blake3::hash(bytes).into())
}
