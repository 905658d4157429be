//! Everything in `examples/` works as it stands.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::cluster::{Cluster, GODWIT, Outcome, isolated, watch};

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn example(name: &str) -> String {
    format!("{}/examples/{name}", repository().display())
}

#[test]
fn every_job_file_is_valid() {
    let cluster = Cluster::unstarted();
    let files = fs::read_dir(example("")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|e| e == "yaml")).collect();
    assert!(files.len() >= 5);
    for file in files {
        cluster.ok(&["validate", file.to_str().unwrap()]);
    }
}

#[test]
fn the_small_jobs_run() {
    let cluster = Cluster::start("");
    for (file, task, words) in [
        ("hello.yaml", "", "with GPU-"),
        ("gang.yaml", "", "rank 1 of 2 has 8 of 16 GPUs"),
        ("sweep.yaml", "_3", "rate 0.3"),
    ] {
        let job = cluster.ok(&["submit", "-q", &example(file)]).trim().to_owned();
        cluster.succeeds(&job);
        let output = cluster.ok(&["logs", &format!("{job}{task}")]);
        assert!(output.contains(words), "{output}");
    }
}

#[test]
fn the_python_trainer_fits_the_same_line_whether_or_not_it_is_moved() {
    if Outcome::of(isolated("sh", repository()).args(["-c", "python3 -V"])).code != Some(0) {
        assert!(env::var_os("CI").is_none(), "this test needs python3");
        return eprintln!("skipped: there is no python3");
    }
    let cluster = Cluster::start("");
    let submit = |pause: &str| {
        let (file, pause) = (example("trainer-python.yaml"), format!("STEP_SECONDS={pause}"));
        cluster.ok(&["submit", "-q", &file, "--env", &pause]).trim().to_owned()
    };
    let output = |job: &str| {
        let lines = cluster.ok(&["logs", job]);
        let lines = lines.lines().filter(|line| !line.contains("after step"));
        lines.map(String::from).collect::<Vec<_>>()
    };
    let (calm, moved) = (submit("0"), submit("0.1"));
    watch("it has made a step", || output(&moved), |lines| !lines.is_empty());
    cluster.ok(&["node", "preempt", &cluster.running(&moved, 1)[0], "--in", "5m"]);

    cluster.succeeds(&calm);
    assert!(cluster.succeeds(&moved).attempts[1].resumed_from.is_some());
    assert_eq!(output(&moved), output(&calm));
    assert!(output(&calm).last().unwrap().starts_with("fitted y = "));
}

#[test]
fn the_demo_passes_from_any_folder_and_cleans_up() {
    let home = tempfile::tempdir().unwrap();
    let first: [PathBuf; 2] =
        [Path::new(GODWIT).parent().unwrap().into(), repository().join(".tools/bin")];
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&path))).unwrap();

    let mut demo = isolated(example("demo.sh"), home.path());
    let outcome = Outcome::of(demo.env("PATH", path).env("TMPDIR", home.path()));
    assert_eq!(outcome.code, Some(0), "{}\n{}", outcome.stdout, outcome.stderr);
    assert!(outcome.stdout.contains("All 50 steps ran exactly once"), "{}", outcome.stdout);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}
