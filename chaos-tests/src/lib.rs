//! Breaks a cluster on purpose, and checks from outside that it kept its promises.
//!
//! | module | its job |
//! |---|---|
//! | [`records`], `check` | what the clients and the jobs saw, and the rules that must hold of it |
//! | `scenario` | the file that says which faults to deal, and the library of those |
//! | `run` | deals them to real processes, under a workload |
//! | [`hook`] | what a run asks of a daemon that allows chaos |
//! | `report` | the findings |

pub mod hook;
pub mod records;

mod check;
mod report;
mod run;
mod scenario;

pub use check::{Rule, Violation, check};
pub use report::{Blow, Report, Verdict, junit_of_failure};
pub use run::{Refusal, Staging, Venue, run};
pub use scenario::{Scenario, library};
