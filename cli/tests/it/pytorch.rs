//! Real PyTorch on the CPU: torchrun, the presets, the Python package and `examples/pytorch`.

mod libraries;
mod package;
mod torchrun;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use godwit_events::api::JobView;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome, isolated, watch};
use crate::examples::{example, repository};

/// The environment that `./x test` installs.
struct Torch {
    bin: PathBuf,
}

impl Torch {
    fn find() -> Option<Self> {
        let tools = env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
        let prefix = tools.join("envs/pytorch");
        if !prefix.join(".installed").exists() {
            assert!(env::var_os("CI").is_none(), "this test needs PyTorch; run ./x test");
            eprintln!("skipped: there is no PyTorch; ./x test installs it");
            return None;
        }
        Some(Self { bin: prefix.join("bin") })
    }

    /// Each process takes seconds of CPU to import PyTorch, so tests that start many take turns.
    fn in_turn() -> Option<(Self, MutexGuard<'static, ()>)> {
        static TURN: Mutex<()> = Mutex::new(());
        Some((Self::find()?, TURN.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn variables(&self) -> [(&'static str, String); 5] {
        [
            ("PATH", format!("{}:/usr/bin:/bin", self.bin.display())),
            ("PYTHONPATH", format!("{}/integrations/python/src", repository().display())),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            ("OMP_NUM_THREADS", "1".into()),
            ("HF_HUB_OFFLINE", "1".into()),
        ]
    }

    fn submit(&self, cluster: &Cluster, mut job: Value) -> String {
        self.variables().into_iter().for_each(|(name, value)| job["env"][name] = value.into());
        cluster.submit(job)
    }

    /// Submits a job file of `examples/pytorch` with these keys changed. It takes `pause` seconds
    /// over each step, too long to finish, in the attempts that start before the gate `hurry` opens.
    fn submit_example(&self, cluster: &Cluster, file: &str, pause: f64, keys: Value) -> String {
        let text = fs::read(example(&format!("pytorch/{file}"))).unwrap();
        let mut job = json!(godwit_events::spec::JobSpec::parse(&text).unwrap());
        keys.as_object().unwrap().iter().for_each(|(key, value)| job[key] = value.clone());
        job["workdir"] = example("pytorch").into();
        let pace =
            format!("export STEP_SECONDS=$([ -e $SCRATCH/hurry ] && echo 0 || echo {pause})");
        job["run"] = format!("{pace}\n{}", job["run"].as_str().unwrap()).into();
        self.submit(cluster, job)
    }

    /// What a script of `examples/pytorch` prints when it runs alone, outside Godwit.
    fn undisturbed(&self, folder: &Path, script: &str) -> String {
        let mut python = isolated(self.bin.join("python"), folder);
        python.arg(example(&format!("pytorch/{script}")));
        let outcome = Outcome::of(python.envs(self.variables()).env("STEP_SECONDS", "0"));
        assert_eq!(outcome.code, Some(0), "{outcome:#?}");
        outcome.stdout
    }
}

/// The first node's output in one attempt.
fn output(cluster: &Cluster, job: &str, attempt: usize) -> String {
    cluster.ok(&["logs", job, "--rank", "0", "--attempt", &attempt.to_string()])
}

/// The numbers of the lines that start as in `step 12`.
fn steps(output: &str) -> Vec<u64> {
    let number = |line: &str| line.strip_prefix("step ")?.split([' ', ':']).next()?.parse().ok();
    output.lines().filter_map(number).collect()
}

/// Waits until this attempt has got as far as `step`, and gives its nodes.
#[track_caller]
fn trains(cluster: &Cluster, job: &str, attempt: usize, step: u64) -> Vec<String> {
    let nodes = cluster.running(job, attempt);
    let got_there = |output: &String| steps(output).last() >= Some(&step);
    watch(&format!("step {step} is done"), || output(cluster, job, attempt), got_there);
    nodes
}

/// Waits for success, and shows the job's output if it fails.
#[track_caller]
fn succeeds(cluster: &Cluster, job: &str) -> JobView {
    cluster.job_until(job, "finishes", |job| job.state.is_finished());
    eprintln!("{}", cluster.ok(&["logs", job]));
    cluster.succeeds(job)
}

fn weights(output: &str) -> Vec<f64> {
    let line = output.lines().find_map(|line| line.strip_prefix("weights "));
    serde_json::from_str(line.expect(output)).unwrap()
}

#[test]
fn data_parallel_training_is_reclaimed_resized_and_cut_off_and_ends_with_the_same_weights() {
    let Some((torch, _turn)) = Torch::in_turn() else { return };
    let mut cluster = Cluster::start("--nodes 4 --gpus 1");
    let hasty = ["restart_cost=1s", "node_settle=0", "min_run_factor=0", "interval=200ms"];
    cluster.ok(&[&["policy", "set", "fifo"], &hasty[..]].concat());
    let job =
        torch.submit_example(&cluster, "train.yaml", 0.3, json!({"checkpoint": {"every": "2s"}}));

    let nodes = trains(&cluster, &job, 1, 1);
    cluster.ok(&["node", "preempt", &nodes[0], "--in", "10m"]);
    trains(&cluster, &job, 2, 1);
    cluster.ok(&["policy", "set", "elastic-fifo"]);
    let nodes = trains(&cluster, &job, 3, 1);
    let has_saved = |job: &JobView| job.checkpoints.iter().any(|saved| saved.id.attempt == 3);
    cluster.job_until(&job, "saves when asked", has_saved);
    cluster.open_gate("hurry");
    cluster.vanish(&nodes[1]);
    let expected = weights(&torch.undisturbed(&cluster.scratch(), "train.py"));
    cluster.job_until(&job, "moves", |job| job.attempts.len() > 3);

    let done = succeeds(&cluster, &job);
    let story = done.attempts.iter().map(|a| (a.members.len(), a.cause.as_deref()));
    assert_eq!(
        Vec::from_iter(story),
        [(2, Some("notice")), (2, Some("resized")), (3, Some("node_lost")), (2, None)]
    );
    assert_eq!(done.failures, 0);
    // A warning costs no step, and the loss only those since the last save.
    let warned = (1..=3).flat_map(|attempt| steps(&output(&cluster, &job, attempt)));
    assert!((1..).zip(warned).all(|(due, step)| due == step));
    assert_eq!(done.attempts[3].resumed_from.unwrap().attempt, 3);
    let last = output(&cluster, &job, 4);
    assert!(steps(&last)[0] > steps(&output(&cluster, &job, 3))[0]);

    let found = weights(&last);
    assert_eq!((found.len(), expected.len()), (49, 49));
    let furthest = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    eprintln!("the weights differ by at most {furthest:e}");
    assert!(furthest < 1e-10, "{found:?} differs from {expected:?}");
}
