//! Parts of GPUs and single cards, as the commands take and show them.

use godwit_events::api::JobState;
use serde_json::{Value, json};

use crate::cluster::Cluster;

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for word in words {
        assert!(text.contains(word), "no {word:?} in\n{text}");
    }
}

#[test]
fn a_flag_for_one_kind_of_size_replaces_the_files_others() {
    let cluster = Cluster::start("--nodes 0");
    let spec = |file: &str, flags: &str| {
        cluster.write("job.yaml", format!("run: x\n{file}"));
        let args: Vec<_> =
            ["submit", "job.yaml", "-q"].into_iter().chain(flags.split(' ')).collect();
        json!(cluster.status(cluster.ok(&args).trim()).spec)
    };
    let size = |spec: Value| {
        ["gpus", "gpu_memory", "mig"].map(|key| spec[key].as_str().unwrap_or("-").to_owned())
    };
    assert_eq!(size(spec("gpus: 2\ngpu_memory: 8Gi", "--mig 1g.10gb")), ["-", "-", "1g.10gb"]);
    assert_eq!(size(spec("mig: 1g.10gb", "--gpus 0.25")), ["0.25", "-", "-"]);
    assert_eq!(size(spec("mig: 1g.10gb", "--gpu-memory 8Gi")), ["-", "8Gi", "-"]);
    assert_eq!(size(spec("gpus: 2", "--gpu-memory 8Gi")), ["2", "8Gi", "-"]);
    let secrets = &spec("secrets: [A, B]", "--secret B=hub --secret C")["secrets"];
    assert_eq!(*secrets, json!({"A": "A", "B": "hub", "C": "C"}));

    for (flags, words) in [
        (["--gpus", "1.5"], "--gpus: "),
        (["--mig", "big"], "--mig: "),
        (["--gpu-memory", "0"], "--gpu-memory: "),
        (["--gpu-intensity", "some"], "--gpu-intensity: "),
        (["--secret", "T=a/b"], "--secret T: "),
    ] {
        cluster.run(&[&["submit", "job.yaml"][..], &flags].concat()).assert_error(2, &[words]);
    }
}

#[test]
fn every_listing_shows_a_share_as_a_share() {
    let cluster = Cluster::start("--nodes 1 --gpus 2");
    cluster.write("job.yaml", "run: x\ngpus: 0.25");
    assert_has(&cluster.ok(&["plan", "job.yaml"]), &["now, with 0.25 of a GPU on node-1"]);

    let fraction = cluster.submit(json!({"run": "gate never", "gpus": 0.25, "name": "part"}));
    cluster.running(&fraction, 1);
    let slice = cluster.submit(json!({"run": "gate never", "mig": "3g.40gb", "name": "slice"}));
    cluster.running(&slice, 1);
    cluster.submit(json!({"run": "true", "gpu_memory": "500Gi", "name": "huge"}));

    let listed = ["part running 0.25 ", "slice running 3g.40gb ", "huge pending 500Gi "];
    assert_has(&cluster.ok(&["ls"]), &listed);
    assert_has(&cluster.ok(&["status", "part"]), &["Share 19.9Gi of one h100-80gb; advisory"]);
    assert_has(&cluster.ok(&["status", "slice"]), &["GPUs 3g.40gb", "; isolated"]);
    assert_has(&cluster.ok(&["nodes"]), &["GPUS MIG", "0.75/2 1 "]);
    let holders = [format!("{fraction} (0.25)"), format!("{slice} (3g.40gb at slot")];
    assert_has(&cluster.ok(&["gpu", "ls"]), &["shared 0.25", "mig 0.5", &holders[0], &holders[1]]);
    let told =
        ["0.25 of GPU ", "slice 3g.40gb of GPU ", "share is advisory", "part (by admin:dev)"];
    assert_has(&cluster.ok(&["events"]), &told);
    assert_has(&cluster.ok(&["policy", "show"]), &["placement adaptive"]);
}

#[test]
fn a_quarantined_card_is_shown_and_takes_no_work_until_it_is_released() {
    let cluster = Cluster::start("--nodes 1 --gpus 2");
    let said = cluster.ok(&["gpu", "quarantine", "node-1", "1", "--reason", "fan is failing"]);
    assert_eq!(said, "node-1 has 1 GPU in quarantine: number 1\n");
    assert_has(&cluster.ok(&["nodes"]), &["GPUS QUARANTINED", "0/2 1 "]);
    assert_has(&cluster.ok(&["gpu", "ls", "node-1"]), &["Gi quarantined", "fan is failing"]);
    assert_has(&cluster.ok(&["events"]), &["gpu_quarantined GPU-", "failing (by admin:dev)"]);
    let job = cluster.submit(json!({"run": "true", "gpus": 2}));
    assert_eq!(cluster.status(&job).state, JobState::Pending);

    cluster.run(&["gpu", "ls", "node-9"]).assert_error(2, &["no node node-9"]);
    cluster.run(&["gpu", "quarantine", "node-1", "2"]).assert_error(2, &["node-1"]);
    let cards: Value = cluster.json(&["gpu", "ls"]);
    let said = cluster.ok(&["gpu", "release", "node-1", cards[1]["uuid"].as_str().unwrap()]);
    assert_eq!(said, "node-1 has no GPU in quarantine\n");
    cluster.succeeds(&job);
}
