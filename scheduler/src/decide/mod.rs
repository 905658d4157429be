//! From inputs to events. Each file tells one story, as methods of [`crate::Draft`].

mod attach;
mod checkpoint;
mod control;
mod cordon;
mod finish;
mod forget;
mod gpu_health;
mod live;
mod membership;
mod policy;
mod report;
mod request;
mod restore;
mod settle;
mod stall;
mod stop;
mod stores;
mod submit;
mod tenants;
mod timers;
mod tokens;
mod warning;

pub use request::Requested;
pub use submit::Submission;

pub use stores::{CopyOutcome, StoreNews};
