//! Breaks a cluster on purpose, and checks from outside that it kept its promises.

pub mod records;

mod check;

pub use check::{Rule, Violation, check};
