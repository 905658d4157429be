//! Listing, downloading, borrowing and collecting checkpoints.

mod minio;
mod s3;

use std::fs;
use std::path::Path;

use godwit_events::api::{ClusterView, JobState, JobView};
use serde_json::{Value, json};

use crate::cluster::{Cluster, watch};

/// Waits until the store, seen as files under `root`, holds just these saves of a job.
#[track_caller]
fn await_stored(cluster: &Cluster, root: &Path, job: &str, saves: &[&str]) {
    let id = cluster.json::<ClusterView>(&["cluster", "status"]).id;
    let folder = root.join(format!("{id}/checkpoints/{}/{job}", cluster.status(job).tenant));
    let stored = || {
        let names = fs::read_dir(&folder).into_iter().flatten().flatten();
        let name = |name: fs::DirEntry| name.file_name().into_string().unwrap();
        let save = |name: String| name.split_once('-').unwrap().1.replace('-', ".");
        let mut stored: Vec<_> = names.map(name).map(save).collect();
        stored.sort();
        stored
    };
    watch(&format!("job {job} has {saves:?} in the store"), stored, |stored| stored == saves);
}

impl Cluster {
    #[track_caller]
    fn stores(&self, job: &str, saves: &[&str]) {
        await_stored(self, &self.dir().join("store"), job, saves);
    }

    /// The arguments that submit a job which starts from `from`.
    fn resuming<'a>(&self, from: &'a str, mut job: Value) -> [&'a str; 5] {
        job["run"] = format!(". \"$SCRATCH/job.sh\"\n{}", job["run"].as_str().unwrap()).into();
        job["env"]["SCRATCH"] = self.scratch().to_str().into();
        self.write("resuming.json", job.to_string());
        ["submit", "-q", "resuming.json", "--resume-from", from]
    }

    #[track_caller]
    fn submit_from(&self, from: &str, job: Value) -> String {
        self.ok(&self.resuming(from, job)).trim().to_owned()
    }

    #[track_caller]
    fn downloaded(&self, from: &str) -> String {
        let folder = uuid::Uuid::new_v4().to_string();
        self.ok(&["checkpoints", from, "--download", &folder]);
        fs::read_to_string(self.scratch().join(folder).join("weights")).unwrap()
    }

    /// Replaces the leader with one that archives each job as soon as it has finished.
    fn archive_at_once(&mut self) {
        self.kill("coordinator-1");
        let mut command = self.command_of("coordinator-1");
        command.env("GODWIT_FINISHED_RETENTION", "1ms");
        self.spawn("coordinator-1", command);
    }

    #[track_caller]
    fn await_archived(&self, job: &str) {
        let live = || self.json::<Vec<JobView>>(&["ls", "--all"]);
        watch("it is archived", live, |live| live.iter().all(|live| live.id.to_string() != job));
    }

    /// A finished job that keeps steps 1 and 2.
    fn saved_twice(&self, checkpoint: Value) -> String {
        let gate = uuid::Uuid::new_v4().to_string();
        let run = format!("save 1; gate {gate}; save 2");
        let job = self.submit(json!({"name": "twice", "checkpoint": checkpoint, "run": run}));
        self.committed(&job, "step-1");
        self.open_gate(&gate);
        assert_eq!(self.succeeds(&job).checkpoints.len(), 2);
        job
    }
}

#[test]
fn checkpoints_are_listed_downloaded_and_resumed_from_even_once_archived() {
    let mut cluster = Cluster::start("--nodes 1");
    let job = cluster.saved_twice(json!(true));
    assert_eq!(cluster.downloaded("twice"), "weights of step 2\n");
    cluster.archive_at_once();
    cluster.await_archived(&job);

    let listed: Value = cluster.json(&["checkpoints", &job]);
    assert_eq!((&listed[0]["entry"], &listed[1]["entry"]), (&json!("step-1"), &json!("step-2")));
    assert!(cluster.ok(&["checkpoints", &job]).contains("step-2"));
    assert_eq!(cluster.downloaded(&format!("{job}@1.1")), "weights of step 1\n");
    for from in [format!("{job}@step-1"), job.clone()] {
        cluster.succeeds(&cluster.submit_from(&from, json!({"run": "note resumed $(resumed)"})));
    }
    assert_eq!(cluster.notes("resumed", 2), ["1", "2"]);
    cluster.stores(&job, &["1.1", "1.2"]);
}

#[test]
fn a_checkpoint_that_cannot_be_had_is_refused_and_nothing_is_touched() {
    let cluster = Cluster::start("--nodes 1");
    let job = cluster.saved_twice(json!(true));
    let (unsaved, array) =
        (cluster.submit(json!({"run": "true"})), json!({"run": "true", "array": "0-1"}));
    let array = cluster.submit(array);
    for (from, words) in [
        (&format!("{job}@step-9"), "keeps no checkpoint \"step-9\""),
        (&format!("{job}@"), "after the @"),
        (&unsaved, "has no checkpoint"),
        (&array, "is an array"),
        (&"999".to_owned(), "there is no job"),
    ] {
        cluster.run(&["checkpoints", from, "--download", "out"]).assert_error(2, &[words]);
        cluster.run(&cluster.resuming(from, json!({"run": "true"}))).assert_error(2, &[words]);
    }
    let as_other = |args: &[&str]| cluster.run(&[args, &["--tenant", "other"]].concat());
    as_other(&["checkpoints", &job]).assert_error(2, &["there is no job"]);
    as_other(&cluster.resuming(&job, json!({"run": "true"}))).assert_error(2, &["there is no job"]);

    let mine = cluster.write("taken/weights", "mine");
    let onto_mine = cluster.run(&["checkpoints", &job, "--download", "taken"]);
    onto_mine.assert_error(2, &["nothing is overwritten"]);
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");

    fs::write(&cluster.stored_with("weights of step 2")[0], "weights of step 3\n").unwrap();
    let damaged = cluster.run(&["checkpoints", &job, "--download", "out/model"]);
    damaged.assert_error(1, &["\"weights\" fails its checksum"]);
    assert_eq!(fs::read_dir(cluster.scratch().join("out")).unwrap().count(), 0);
}

#[test]
fn a_borrowed_checkpoint_outlives_its_own_job_until_no_borrower_keeps_it() {
    let mut cluster = Cluster::start("--nodes 1");
    let keep_one = |run: &str| json!({"checkpoint": {"keep": 1}, "run": run});
    let lender = cluster.submit(keep_one("save 1; gate 2; save 2; gate 3; save 3"));
    cluster.committed(&lender, "step-1");
    let first = cluster.submit_from(&lender, keep_one("gate 10; save 10"));
    cluster.open_gate("2");
    cluster.committed(&lender, "step-2");
    cluster.archive_at_once();
    cluster.open_gate("3");
    cluster.await_archived(&lender);
    cluster.stores(&lender, &["1.1", "1.3"]);

    let second = cluster.submit_from(&first, keep_one("note resumed $(resumed); gate 20; save 20"));
    assert_eq!(cluster.notes("resumed", 1), ["1"]);
    cluster.open_gate("10");
    cluster.await_archived(&first);
    let listed: Value = cluster.json(&["checkpoints", &second]);
    assert_eq!(listed[0]["origin"]["job"].to_string(), lender);
    assert_eq!(cluster.downloaded(&second), "weights of step 1\n");

    cluster.open_gate("20");
    cluster.stores(&lender, &["1.3"]);
    assert_eq!(cluster.downloaded(&lender), "weights of step 3\n");
}

#[test]
fn a_new_leader_collects_what_was_left_behind_and_spares_what_may_still_commit() {
    let mut cluster = Cluster::start("--nodes 1");
    let running = cluster.submit(json!({"checkpoint": {"keep": 1}, "run": "
        save 1; gate 2; save 2; gate never"}));
    cluster.committed(&running, "step-1");
    cluster.open_gate("2");
    cluster.committed(&running, "step-2");
    let ended = cluster.submit(json!({"checkpoint": true, "run": "save 7; exit 1"}));
    cluster.ends(&ended, JobState::Failed);

    // What a node leaves that is cut off, and still writing.
    for step in [2, 7] {
        let piece = cluster.stored_with(&format!("weights of step {step}")).remove(0);
        let save = piece.ancestors().nth(2).unwrap();
        let epoch = save.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
        for stray in ["1-1", "1-3"] {
            fs::create_dir_all(save.with_file_name(format!("{epoch}-{stray}/0"))).unwrap();
        }
    }
    cluster.archive_at_once();
    cluster.stores(&ended, &["1.1"]);
    cluster.stores(&running, &["1.2", "1.3"]);
    cluster.ok(&["cancel", &running]);
    cluster.stores(&running, &["1.2"]);
    assert_eq!(cluster.downloaded(&running), "weights of step 2\n");
}

#[test]
fn a_damaged_checkpoint_stays_until_a_newer_one_commits() {
    let cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"checkpoint": true, "run": "
        if [ $GODWIT_ATTEMPT = 1 ]; then save 1; await_stop; save 2; else gate 3; save 3; fi"}));
    cluster.committed(&job, "step-1");
    cluster.ok(&["suspend", &job]);
    cluster.job_until(&job, "is suspended", |job| job.state == JobState::Suspended);
    let piece = cluster.stored_with("weights of step 2").remove(0);
    fs::write(&piece, "").unwrap();
    // Its going shows that the leader has looked.
    let save = piece.ancestors().nth(2).unwrap().to_str().unwrap();
    fs::create_dir(format!("{}3", save.strip_suffix('2').unwrap())).unwrap();

    cluster.ok(&["resume", &job]);
    cluster.running(&job, 3);
    cluster.stores(&job, &["1.1", "1.2"]);
    cluster.open_gate("3");
    cluster.stores(&job, &["1.1", "3.1"]);
}

#[test]
fn under_a_launcher_only_the_first_nodes_entries_are_committed() {
    let cluster = Cluster::start("");
    let setup = ". \"$SCRATCH/job.sh\"; [ $GODWIT_NODE_RANK = 0 ] || save 9";
    for resize in ["restart", "live"] {
        let launcher = |run| {
            json!({"run_on": "first", "nodes": 2, "gpus_per_node": 8, "resize": resize,
                   "checkpoint": true, "setup": setup, "run": run})
        };
        assert_eq!(cluster.succeeds(&cluster.submit(launcher("true"))).checkpoints, []);
        let saver = cluster.submit(launcher("save 1"));
        assert_eq!(cluster.succeeds(&saver).checkpoints.len(), 1);
        cluster.succeeds(&cluster.submit_from(&saver, launcher("[ $(resumed) = 1 ]")));
    }
}

#[test]
fn a_checkpoint_kept_in_place_is_borrowed_only_where_that_is_safe() {
    let cluster = Cluster::start("--nodes 1");
    let in_place = json!({"path": cluster.scratch().join("shared"), "keep": 1});
    let lender = cluster.submit(json!({"checkpoint": in_place, "run": "save 1; gate end"}));
    cluster.committed(&lender, "step-1");
    let borrower = json!({"checkpoint": in_place, "run": "note resumed $(resumed); save 2"});
    cluster.run(&cluster.resuming(&lender, borrower.clone())).assert_error(2, &["has finished"]);
    cluster.open_gate("end");
    cluster.succeeds(&lender);

    let elsewhere = cluster.run(&cluster.resuming(&lender, json!({"run": "true"})));
    elsewhere.assert_error(2, &["checkpoint.path", "shared\""]);
    let download = cluster.run(&["checkpoints", &lender, "--download", "out"]);
    download.assert_error(2, &[&format!("shared/{lender}/1/step-1")]);
    for _ in 0..2 {
        cluster.succeeds(&cluster.submit_from(&lender, borrower.clone()));
    }
    let stored = cluster.saved_twice(json!(true));
    cluster.succeeds(&cluster.submit_from(&stored, borrower));
    assert_eq!(cluster.notes("resumed", 3), ["1", "1", "2"]);
}
