//! Godwit's scheduler under a virtual clock.
//!
//! A simulation drives the same `decide`, `plan` and `replan` as a live cluster, through simulated
//! agents that speak the real protocol. So a policy knows only what jobs have reported to it,
//! while every figure comes from what they truly did.
//!
//! | module | jobs | nodes |
//! |---|---|---|
//! | [`synthetic`] | drawn from a seed | fixed |
//! | [`pollux`] | a public benchmark | fixed |
//! | [`spot`] | the same, but saves take time | a trace of spot machines |
//! | [`history`] | a cluster's own past | as they came and went |
//!
//! Each gives a [`Summary`] for a policy, and [`report`] plots several side by side. [`mix`] sets Godwit
//! beside simpler ways for tenants to share a cluster.
//!
//! ```
//! use godwit_events::policy::PolicySettings;
//! use godwit_simulator::{Pacing, synthetic};
//!
//! let workload = synthetic::Workload::new(7, 3);
//! let summaries = workload.run(&[PolicySettings::default()], Pacing::Events)?;
//! assert!(summaries[0].figures.mean_jct_s > 0.0);
//! # Ok::<(), godwit_simulator::Error>(())
//! ```

pub mod history;
pub mod mix;
pub mod pack;
pub mod pollux;
pub mod report;
pub mod spot;
pub mod synthetic;

mod csv_file;
mod curve;
mod deck;
mod engine;
mod error;
mod parallel;
mod summary;

pub use engine::Pacing;
pub use error::Error;
pub use summary::{Figures, GpuTime, Summary, WorkloadFigures};
