//! Reads Kubeflow's training manifests as Godwit jobs. It does no I/O.
//!
//! | module | its job |
//! |---|---|
//! | `file`, `shape` | from a file to its one job, checked as an API server would check it |
//! | `replicas`, `train` | from an object to its roles: which pods its operator makes, and when |
//! | `voda`, `horovod` | what an MPIJob's launcher says of its size |
//! | `needs`, `node_rules`, `quantity` | what one pod asks of a node |
//! | `limits`, `supplies` | what Godwit does not honour, and what the cluster must supply |
//! | `job`, `seats`, `overrides` | from roles to a job's spec |
//! | `create` | the object that the bridge creates for a submitted manifest |

mod at;
mod create;
mod file;
mod horovod;
mod job;
mod kind;
mod limits;
mod needs;
mod node_rules;
mod overrides;
mod quantity;
mod replicas;
mod role;
mod seats;
mod shape;
mod supplies;
mod train;
mod voda;

pub use create::{object_name, to_create};
pub use file::{is_manifest, read_file};
pub use job::{Gang, Reading, read};
pub use kind::Kind;
pub use needs::{Needs, needs};
pub use quantity::quantity_milli;
pub use train::{RuntimeRef, runtime_of};

/// With the value `true`, hands an object to Godwit.
pub const MANAGED_LABEL: &str = "godwit.io/managed";
/// Holds a job file's keys, as YAML, which override what the manifest implies.
const JOB_ANNOTATION: &str = "godwit.io/job";

type Result<T> = std::result::Result<T, godwit_events::spec::SpecError>;
