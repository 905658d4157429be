//! The cluster goes back to a backup that its nodes and its store have moved on from.

use std::fs;

use godwit_events::api::{JobState, JobView, Replayed};
use serde_json::json;

use super::{COORDINATORS, assert_undisturbed};
use crate::cluster::{Cluster, Outcome, await_death, is_alive, watch};

impl Cluster {
    pub(crate) fn restore(&self, backup: &str) -> Outcome {
        let settings = self.dir().join("coordinator-1.toml");
        self.run(&["cluster", "restore", backup, "--config", settings.to_str().unwrap()])
    }

    pub(crate) fn go_back_to(&mut self, backup: &str) {
        COORDINATORS.into_iter().for_each(|name| self.terminate(name));
        self.restore(backup).assert_error(0, &[]);
        // The others have their old logs, and a quorum between them.
        COORDINATORS.into_iter().rev().for_each(|name| self.restart(name));
        self.is_whole(3);
    }

    fn job_names(&self) -> Vec<String> {
        self.json::<Vec<JobView>>(&["ls", "--all"]).into_iter().map(|job| job.name).collect()
    }
}

#[test]
fn a_restore_reuses_no_number_and_loses_no_saved_work() {
    let mut cluster = Cluster::start("--coordinators 3 --node-timeout 60s");
    let steady = cluster.submit(json!({"name": "steady", "checkpoint": {"keep": 1}, "run": "
        note pids $$; save 1; gate later; save 2; gate restored; save 3; gate finish"}));
    let steady_pid = cluster.job_pids(1)[0];
    let moved = cluster.submit(json!({"name": "moved", "checkpoint": {"keep": 1}, "run": "
        echo attempt $GODWIT_ATTEMPT from $(resumed)
        note pids $$
        save $GODWIT_ATTEMPT
        if [ $GODWIT_ATTEMPT -gt 2 ]; then gate finish; else await_stop; fi"}));
    cluster.committed(&steady, "step-1");
    cluster.committed(&moved, "step-1");
    cluster.ok(&["cluster", "backup", "old"]);
    cluster.run(&["cluster", "backup", "old"]).assert_error(2, &["exists"]);
    let at_backup = cluster.status(&moved).version.to_string();
    let past: Replayed = cluster.json(&["replay", "--at", &at_backup]);

    // All of this is undone: newer checkpoints in place of the backup's, a second attempt, a new
    // job, and an archive that holds it all.
    cluster.open_gate("later");
    cluster.committed(&steady, "step-2");
    cluster.ok(&["suspend", &moved]);
    cluster.job_until(&moved, "is suspended", |job| job.state == JobState::Suspended);
    cluster.ok(&["resume", &moved]);
    cluster.committed(&moved, "step-2");
    let late = cluster.submit(json!({"name": "late", "run": "note pids $$; gate never"}));
    let undone = cluster.job_pids(4).split_off(2);
    watch("the old saves are deleted", || cluster.stored_with("weights of step 1"), Vec::is_empty);
    cluster.ok(&["cluster", "backup", "new"]);

    cluster.restore("old").assert_error(1, &["in use by another process"]);
    let whole = fs::read(cluster.scratch().join("old")).unwrap();
    cluster.write("short", &whole[..whole.len() - 1]);
    cluster.restore("short").assert_error(2, &["fails its checksum"]);
    cluster.terminate(COORDINATORS[0]);
    cluster.restore("old").assert_error(1, &["still running: coordinator-"]);
    cluster.restart(COORDINATORS[0]);
    cluster.is_whole(3);

    cluster.go_back_to("old");
    assert_eq!(
        (cluster.group().epoch, cluster.job_names()),
        (2, vec!["steady".into(), "moved".into()])
    );
    undone.into_iter().for_each(await_death);
    let again = cluster.committed(&moved, "step-1001");
    assert_eq!(again.attempts.iter().map(|it| it.number).collect::<Vec<_>>(), [1, 1001]);
    let logs = || cluster.ok(&["logs", &moved]);
    watch("its output is its own", logs, |it| it == "attempt 1 from 0\nattempt 1001 from 2\n");
    cluster.open_gate("restored");
    assert_undisturbed(&cluster.committed(&steady, "step-3"));
    assert!(is_alive(steady_pid));
    let next = cluster.submit(json!({"name": "next", "run": "true"}));
    assert!(next.parse::<u64>().unwrap() > late.parse::<u64>().unwrap() + 1_000_000);
    cluster.succeeds(&next);
    assert_eq!(cluster.json::<Replayed>(&["replay", "--at", &at_backup]), past);
    cluster.ok(&["cluster", "backup", "archives-the-second-epoch"]);
    cluster.is_sound();

    // That was the wrong backup. The newer one needs the events that the first restore left.
    cluster.go_back_to("new");
    assert_eq!(cluster.group().epoch, 3);
    assert_eq!(cluster.job_names(), ["steady", "moved", "late"]);
    cluster.committed(&moved, "step-2001");
    let last = cluster.submit(json!({"run": "true"}));
    assert!(last.parse::<u64>().unwrap() > next.parse().unwrap());
    cluster.open_gate("finish");
    assert_undisturbed(&cluster.succeeds(&steady));
    assert_eq!(cluster.succeeds(&moved).failures, 0);
    cluster.is_sound();
}
