//! Many seeds. Each has a process of its own, so that nothing carries over from one to the next.

use std::collections::BTreeMap;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Context;
use serde::Serialize;

use crate::journal::Outcome;
use crate::{Options, lock, real};

const PROGRESS_EVERY: u64 = 1000;

#[derive(Default, Serialize)]
struct Summary {
    runs: u64,
    /// The violations, by seed.
    failed: BTreeMap<u64, Vec<String>>,
    counts: BTreeMap<String, Count>,
}

#[derive(Default, Serialize)]
struct Count {
    total: u64,
    /// In how many runs it happened at all.
    runs: u64,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let cpus = real::usable_cpus();
    let (taken, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let summary = Mutex::new(Summary::default());
    let work = |cpu: usize| {
        real::keep_to(cpu);
        loop {
            let turn = taken.fetch_add(1, Ordering::Relaxed);
            if turn >= options.seeds || is_over.load(Ordering::Relaxed) {
                return anyhow::Ok(());
            }
            let options = options.for_seed(options.from.wrapping_add(turn));
            let outcome = run_one(&options)?;
            let is_sought = |text| outcome.violations.iter().any(|found| found.contains(text));
            is_over.fetch_or(options.until.as_deref().is_some_and(is_sought), Ordering::Relaxed);
            lock(&summary).add(outcome, &options);
        }
    };
    std::thread::scope(|scope| {
        let jobs = options.jobs.map_or(cpus.len(), usize::from);
        let workers = cpus.iter().cycle().take(jobs).map(|cpu| scope.spawn(|| work(*cpu)));
        workers.collect::<Vec<_>>().into_iter().try_for_each(|it| it.join().expect("it panicked"))
    })?;
    let summary = lock(&summary);
    match options.json {
        true => println!("{}", serde_json::to_string_pretty(&*summary)?),
        false => summary.print(),
    }
    Ok(ExitCode::from(u8::from(!summary.failed.is_empty())))
}

fn run_one(options: &Options) -> anyhow::Result<Outcome> {
    // This path holds even if a build replaces the binary meanwhile.
    let mut command = Command::new("/proc/self/exe");
    command.args(options.arguments()).arg("--json").stdout(Stdio::piped());
    let child = command.spawn().context("cannot start a run")?;
    let scratch = real::scratch_of(child.id());
    let output = child.wait_with_output()?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let _ = std::fs::remove_dir_all(scratch);
        let violations = vec![format!("the run came to no end: {}", output.status)];
        Outcome { violations, ..Outcome::default() }
    }))
}

impl Summary {
    fn add(&mut self, outcome: Outcome, options: &Options) {
        self.runs += 1;
        if !outcome.violations.is_empty() {
            eprintln!("{}", outcome.describe(options));
            self.failed.insert(options.seed.unwrap_or_default(), outcome.violations);
        }
        for (what, total) in outcome.counts {
            let count = self.counts.entry(what).or_default();
            (count.total, count.runs) = (count.total + total, count.runs + 1);
        }
        if self.runs.is_multiple_of(PROGRESS_EVERY) {
            eprintln!("{} seeds so far, of which {} failed", self.runs, self.failed.len());
        }
    }

    fn print(&self) {
        println!("{:44} {:>10} {:>9} {:>8}", "", "TOTAL", "A RUN", "IN RUNS");
        for (what, Count { total, runs }) in &self.counts {
            println!("{what:44} {total:10} {:9.2} {runs:8}", *total as f64 / self.runs as f64);
        }
        println!("{} seeds, of which {} failed", self.runs, self.failed.len());
    }
}
