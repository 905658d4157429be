//! A whole Godwit cluster under a virtual clock, network and disk. A seed reproduces a run.
//!
//! | module | its job |
//! |---|---|
//! | [`kernel`] | runs one thread at a time, and owns time and chance |
//! | [`world`] | the machines, with the real daemons on them, and their disks and network |
//! | [`plan`] | what a seed stands for: a cluster, its jobs and its faults |
//! | [`workload`] | the users, and the stand-ins for their jobs |
//! | [`faults`] | what goes wrong |
//! | [`referee`] | checks the replicas from inside |
//! | [`run`] | one seed from start to verdict, written down in the [`journal`] |
//! | [`campaign`] | many seeds, each in a process of its own |
//!
//! `docs/seeded-simulation.md` has the user's view.

mod campaign;
mod faults;
mod journal;
mod kernel;
mod options;
mod plan;
mod real;
mod referee;
mod run;
mod workload;
mod world;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clap::Parser;

use crate::options::Options;

fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    match options.seed {
        Some(seed) => match run::run(seed, &options)? {},
        None => campaign::run(&options),
    }
}

/// No thread waits while it holds one of these, so none is ever killed or paused with one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
