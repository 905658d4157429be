//! Godwit's scheduler: a state machine with no I/O, clock or randomness.
//!
//! ```text
//! Input ──▶ Draft::decide ──▶ Draft::plan ──▶ Batch of events ──▶ State::apply
//!           (the leader alone)                (the Raft log)      (every replica)
//! ```
//!
//! Beside that path, [`replan`] reads a snapshot and proposes to resize, preempt or move running
//! jobs. Its proposal comes back as one more input.
//!
//! All policy lives in `decide` and `plan`, and reaches the state only as events. `apply` merely
//! records them, so a new release can schedule differently without changing what an old log means.
//!
//! ```
//! use godwit_events::spec::JobSpec;
//! use godwit_events::{TenantName, Timestamp};
//! use godwit_scheduler::{Draft, Input, Settings, State};
//!
//! let (mut replica, settings) = (State::default(), Settings::default());
//! let mut draft = Draft::new(replica.clone(), &settings, Timestamp(1_000));
//! let spec = JobSpec::parse(b"run: ./train")?;
//! let tenant = TenantName::default();
//! draft.decide(Input::Submit { tenant, spec, key: None, workdir: None, traceparent: None })?;
//! draft.plan();
//! let decided = draft.finish(1);
//!
//! replica.apply(&decided.batch.expect("a submission is an event"));
//! assert_eq!(replica, decided.state);
//! assert_eq!(replica.totals().jobs.pending, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decide;
mod demand;
mod draft;
mod hosts;
mod learn;
mod packing;
mod plan;
mod policy;
mod replan;
mod settings;
mod shares;
mod state;
mod view;

pub use decide::{CopyOutcome, StoreNews};
pub use decide::{Requested, Submission};
pub use draft::{Action, Answer, Decided, Draft, Input};
pub use replan::{Proposal, replan};
pub use settings::Settings;
pub use state::{CopyOrder, CutOff, State};
pub use view::{AttemptCourse, Cards, Census, JobCourse, TenantCensus, Want};
