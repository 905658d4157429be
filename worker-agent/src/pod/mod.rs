//! A member that runs as a Kubernetes pod. The agent and the supervisor are in two containers.
//!
//! | module | runs in | its job |
//! |---|---|---|
//! | `sidecar` | Godwit's image | the agent of this one member; it holds the credentials |
//! | `handover` | the same | readies the folder for a supervisor that the kubelet will start |
//! | `programs` | the same | copies Godwit for the other container |
//! | `wrapper` | the job's image | starts the supervisor, and passes on the pod's deletion |
//!
//! They talk through the files and FIFOs that an agent and a supervisor always use. The supervisor
//! is within the job's reach here, so the sidecar believes only some of what it records.

mod handover;
mod programs;
mod sidecar;
mod wrapper;

use std::path::Path;

use godwit_events::agent::pod::FOLDER;

pub use self::handover::await_set_up;
pub use self::sidecar::run_sidecar;
pub use self::wrapper::run_job;
use crate::folder::Folder;

fn folder_in(root: &Path) -> Folder {
    Folder(root.join(FOLDER))
}
