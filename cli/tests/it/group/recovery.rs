//! Starting again after a disaster: from one surviving log, and from stores that disagree.

use std::fs;

use godwit_events::api::{JobState, JobView};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::json;

use super::{COORDINATORS, assert_undisturbed};
use crate::cluster::{Cluster, Outcome, watch};

impl Cluster {
    fn in_place_of(&self, coordinator: &str, args: &[&str]) -> Outcome {
        let settings = self.dir().join(format!("{coordinator}.toml"));
        self.run(&[&["cluster"], args, &["--config", settings.to_str().unwrap()]].concat())
    }
}

#[test]
fn a_lost_quorum_is_recovered_from_the_one_log_that_is_left() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1 --node-timeout 60s");
    let job = cluster.submit(json!({"run": "gate finish"}));
    cluster.running(&job, 1);
    let before = cluster.is_whole(3);
    let [first, second, survivor] = COORDINATORS;
    cluster.in_place_of(survivor, &["recover"]).assert_error(1, &["in use by another process"]);
    COORDINATORS.into_iter().for_each(|name| cluster.kill(name));
    [first, second].into_iter().for_each(|it| fs::remove_dir_all(cluster.data_of(it)).unwrap());

    cluster.in_place_of(first, &["recover"]).assert_error(1, &["holds no cluster"]);
    let dry = cluster.in_place_of(survivor, &["recover", "--dry-run"]);
    assert!(dry.stdout.starts_with(&format!("would restore cluster {}", before.id)), "{dry:#?}");
    assert!(!cluster.data_of(survivor).join("set-aside-1").exists());
    let done = cluster.in_place_of(survivor, &["recover"]);
    assert!(done.stdout.contains("1 unfinished job\nEpoch 2 begins"), "{done:#?}");
    assert!(cluster.data_of(survivor).join("set-aside-1").exists());

    COORDINATORS.into_iter().for_each(|name| cluster.restart(name));
    let after = cluster.is_whole(3);
    assert_eq!((after.id, after.epoch), (before.id, 2));
    cluster.open_gate("finish");
    assert_undisturbed(&cluster.succeeds(&job));
    cluster.is_sound();
}

#[test]
fn a_restore_beside_a_store_that_was_away_finds_the_newest_save_and_frees_a_stranded_job() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1 --regions east,west,north");
    let submit = |regions: &[&str], run: &str| {
        let checkpoint = json!({"every": "never", "keep": 1});
        cluster.submit(
            json!({"run": run, "placement": {"regions": regions}, "checkpoint": checkpoint}),
        )
    };
    let free = submit(&[], "save 1; gate later; save 2; gate finish");
    let pinned = submit(&["east"], "note starts $(resumed); save 1; await_stop");
    cluster.copied(&free, "step-1", &["east", "north"]);
    cluster.copied(&pinned, "step-1", &["east"]);
    cluster.ok(&["suspend", &pinned]);
    cluster.job_until(&pinned, "is suspended", |job| job.state == JobState::Suspended);

    // A file takes the place of east's store, and the second swap brings that back as it was.
    let (east, aside) = (cluster.store_of("east"), cluster.write("aside", ""));
    let swap = || renameat_with(CWD, &east, CWD, &aside, RenameFlags::EXCHANGE).unwrap();
    swap();
    watch("east is lost", || cluster.ok(&["events", "--raw"]), |it| it.contains("store_lost"));
    cluster.ok(&["resume", &pinned]);
    watch("it is stranded", || cluster.ok(&["why", &pinned]), |it| it.contains("store in east"));
    cluster.ok(&["cluster", "backup", "backup"]);
    cluster.open_gate("later");
    cluster.copied(&free, "step-2", &["north", "west"]);
    watch("the old save is deleted", || cluster.holds("north", "weights of step 1"), |it| !it);

    // The nearest store lists only the save that is gone from the others.
    COORDINATORS.into_iter().for_each(|name| cluster.kill(name));
    swap();
    cluster.in_place_of(COORDINATORS[0], &["restore", "backup"]).assert_error(0, &[]);
    COORDINATORS.into_iter().for_each(|name| cluster.restart(name));

    let kept = |job: JobView| Vec::from_iter(job.checkpoints.into_iter().map(|it| it.entry));
    assert_eq!(kept(cluster.copied(&free, "step-2", &["north", "west"])), ["step-2"]);
    assert_eq!(cluster.notes("starts", 2), ["0", "1"]);
    cluster.open_gate("finish");
    assert_undisturbed(&cluster.succeeds(&free));
    cluster.is_whole(3);
    cluster.is_sound();
}
