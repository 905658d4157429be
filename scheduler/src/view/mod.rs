//! The state as clients and agents see it.

mod assignments;
mod census;
mod course;
mod hosts;
mod job;
mod list;
mod misfit;
mod node;
mod overview;
mod parts;
mod prospects;
mod queue;
mod receipt;
mod remedy;
mod search;
mod tag;
mod tenants;
mod why;

pub use census::{Cards, Census, TenantCensus, Want};
pub use course::{AttemptCourse, JobCourse};

/// `1 GPU`, `2 GPUs`.
fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first few items, and how many more there are.
fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
