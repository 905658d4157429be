//! The agent: it runs on each node and makes the node do what the leader's assignment set says.
//!
//! | module | its job |
//! |---|---|
//! | `link` | joins the cluster, takes sets and sends reports |
//! | `roster` | turns each set into members to start, update and drop |
//! | `member` | tends this node's share of one attempt, from set-up to clean-up |
//! | `checkpoints` | finds a member's complete entries and uploads its parts |
//! | `notices` | hears that the machine is about to go, and stops its jobs |
//! | `runner` | starts, adopts and stops supervisors |
//! | `supervisor` | a process for each attempt, which owns the job and outlives the agent |
//! | `strays` | ends jobs whose folders were deleted |
//! | `stand_in` | lets a simulation take the supervisors' place |
//! | `containers` | finds the engine, and says what to ask of it for a job |
//! | `exec` | runs more commands inside a job, for its tenant or its launcher |
//! | `walls` | gives each job a user, and its secrets |
//! | `devices` | describes the node, hands out its GPUs and watches them |
//! | `telemetry` | shows the node's health and its GPUs' use |
//! | `pod` | does all this for one member, in a pod on Kubernetes |
//! | `checkup` | answers `godwit doctor` |
//!
//! The agent holds nothing that matters in memory alone. It may be killed at any moment, and the
//! next one carries on from the data folder.

mod checkpoints;
pub mod checkup;
mod config;
mod containers;
mod data_dir;
mod devices;
mod exec;
mod folder;
mod link;
mod member;
mod notices;
pub mod pod;
mod records;
mod roster;
mod runner;
mod stand_in;
mod strays;
mod supervisor;
mod telemetry;
mod text;
mod walls;

pub use checkpoints::{MARKED_TOO_SOON, NOT_A_CHECKPOINT, NOT_PROGRESS};
pub use config::Config;
pub use containers::{ContainerSettings, Engine};
pub use data_dir::forget_machine;
pub use devices::{GpuSettings, Simulated, check_simulated_model, real_gpu_count};
pub use link::run;
pub use notices::{MetadataAddress, NoticeSettings, Provider};
pub use runner::stop_jobs;
pub use stand_in::{Post, StandIn};
pub use strays::stop_strays;
pub use supervisor::supervise_if_asked;
