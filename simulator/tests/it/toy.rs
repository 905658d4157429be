//! A made-up application in Pollux's format.
//!
//! It has 2 epochs of 1,000 steps at batch 8. A pass takes 0.1 s for each sample on a GPU, plus
//! 0.1 s of synchronisation for each node after the first. Its gradient is all noise, so a step at
//! twice the batch does twice the work.

use std::fs;
use std::path::PathBuf;

use godwit_events::policy::{PolicyName, PolicySettings};
use godwit_simulator::Error;
use godwit_simulator::pollux::{self, Batch, Workload};
use tempfile::TempDir;

pub(crate) const HEADER: &str = "name,time,application,num_replicas,batch_size\n";

pub(crate) struct Toy(TempDir);

impl Toy {
    pub(crate) fn new() -> Self {
        let toy = Self(TempDir::new().unwrap());
        fs::create_dir_all(toy.0.path().join("traces/toy")).unwrap();
        let rows = |start: String, nodes: usize| {
            let sync = 0.1 * (nodes - 1) as f64;
            [1.0, 8.0]
                .map(|batch| format!("{start},{batch},{},{sync}\n", 0.1 * batch + sync))
                .concat()
        };
        let layouts = ["1", "2", "4", "24", "44", "4444"].map(|gpus| rows(gpus.into(), gpus.len()));
        let header = "local_bsz,step_time,sync_time";
        toy.write("traces/toy/placements.csv", format!("placement,{header}\n{}", layouts.concat()));
        let wide = rows("16,64".into(), 16);
        toy.write("traces/toy/scalability.csv", format!("num_nodes,num_replicas,{header}\n{wide}"));
        for (batch, surplus) in [(8, 0), (64, 7)] {
            let (first, second) = (1000 + surplus, 2000 + surplus);
            let epochs = format!("progress,grad_sqr,grad_var\n{first},0,1\n{second},0,1\n");
            toy.write(&format!("traces/toy/validation-{batch}.csv"), epochs);
        }
        toy
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn read(
        &self,
        file: impl AsRef<[u8]>,
        batch: Batch,
    ) -> Result<Vec<Workload>, Error> {
        pollux::read(&self.0.path().join("traces"), &[self.write("jobs.csv", file)], batch)
    }

    pub(crate) fn jobs(&self, rows: &str) -> Vec<Workload> {
        self.read(format!("{HEADER}{rows}"), Batch::Fixed).unwrap()
    }
}

pub(crate) fn policy(name: PolicyName) -> PolicySettings {
    PolicySettings { name, ..PolicySettings::default() }
}

#[track_caller]
pub(crate) fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 0.01, "{found} is not {expected}");
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, words: &[&str]) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
