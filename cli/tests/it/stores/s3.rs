//! A cluster whose store is a real S3 server.

use std::fs;

use godwit_events::api::{ClusterView, JobState};
use serde_json::json;

use super::await_stored;
use super::minio::{Minio, SECRET, URL};
use crate::cluster::{Cluster, Outcome, watch};

/// An entry of two whole pieces and a short one, which notes its own checksum.
const SCRIPT: &str = r#"
    save_large() (
        mkdir "$GODWIT_CHECKPOINT_DIR/step-$1" && cd "$GODWIT_CHECKPOINT_DIR/step-$1" || exit
        head -c 17000000 /dev/urandom >large
        note sums $(cksum <large)
        save $1
    )
"#;

fn on_s3(flags: &str) -> (Cluster, Minio) {
    let mut cluster = Cluster::unstarted();
    let minio = Minio::start(&mut cluster);
    cluster.start_dev(&format!("--coordinators 1 {flags} {}", minio.flags(&cluster)));
    (cluster, minio)
}

#[test]
fn a_bucket_holds_workdirs_logs_checkpoints_and_history() {
    let (mut cluster, minio) = on_s3("--nodes 1 --snapshot-bytes 1Ki");
    assert_eq!(cluster.json::<ClusterView>(&["cluster", "status"]).store, URL);
    cluster.kill("node-1");
    let mut agent = cluster.command_of("node-1");
    agent.envs(
        ["AWS_SECRET_ACCESS_KEY", "GOOGLE_BEARER_TOKEN", "AZURE_STORAGE_KEY"].map(|k| (k, SECRET)),
    );
    cluster.spawn("node-1", agent);

    cluster.write("project/data", "from the workdir");
    let job =
        cluster.submit(json!({"workdir": "project", "checkpoint": {"keep": 1}, "run": format!(
            "{SCRIPT} cat data; env; save 1; gate 2; save_large 2"
        )}));
    cluster.committed(&job, "step-1");
    cluster.open_gate("2");
    cluster.succeeds(&job);
    await_stored(&cluster, &minio.root(), &job, &["1.2"]);
    cluster.archive_at_once();
    cluster.await_archived(&job);

    let log = cluster.ok(&["logs", &job]);
    assert!(log.starts_with("from the workdir") && log.contains("GODWIT_JOB_ID="), "{log}");
    assert!(!log.contains(SECRET) && !log.contains(&minio.endpoint), "{log}");
    assert!(cluster.ok(&["events", &job]).contains("step-2"));
    cluster.ok(&["checkpoints", &job, "--download", "copy"]);
    let compare = r#"cmp "$SCRATCH/copy/large" "$GODWIT_RESUME_FROM/large"
        note sums $(cksum <"$SCRATCH/copy/large") $?"#;
    cluster.succeeds(&cluster.submit_from(&job, json!({"run": compare})));
    let sums = cluster.notes("sums", 2);
    assert_eq!(sums[1], format!("{} 0", sums[0]));

    let id = cluster.json::<ClusterView>(&["cluster", "status"]).id;
    let events = minio.root().join(format!("{id}/events"));
    watch("events are archived", || events.exists(), |exists| *exists);
    assert!(cluster.stored_with("").is_empty());
}

#[test]
fn a_server_that_dies_mid_upload_costs_no_job_and_commits_nothing_partial() {
    let (mut cluster, minio) = on_s3("--nodes 2 --node-timeout 5s");
    let job = cluster.submit(json!({"checkpoint": true, "run": format!(r#"{SCRIPT}
        if [ $GODWIT_ATTEMPT = 1 ]; then
            save 1; gate 2; save_large 2; gate alive; note alive; gate 3; save_large 3; gate never
        fi
        note resumed $(resumed) $(cksum <"$GODWIT_RESUME_FROM/large")"#
    )}));
    let node = cluster.running(&job, 1).remove(0);
    cluster.committed(&job, "step-1");

    minio.hold_uploads();
    cluster.open_gate("2");
    minio.kill_mid_upload(&mut cluster);
    watch("the agent says so", || cluster.log(&node), |log| log.contains("the store is failing"));
    cluster.open_gate("alive");
    cluster.notes("alive", 1);
    let during = cluster.status(&job);
    assert_eq!((during.state, during.checkpoints.len()), (JobState::Running, 1));
    minio.revive(&mut cluster);
    cluster.committed(&job, "step-2");

    // This time the node goes too, so the upload is never finished.
    minio.hold_uploads();
    cluster.open_gate("3");
    await_stored(&cluster, &minio.root(), &job, &["1.1", "1.2", "1.3"]);
    minio.kill_mid_upload(&mut cluster);
    cluster.vanish(&node);
    minio.revive(&mut cluster);
    let done = cluster.succeeds(&job);
    assert_eq!((done.attempts.len(), done.failures, done.checkpoints.len()), (2, 0, 2));
    assert_eq!(cluster.notes("resumed", 1), [format!("2 {}", cluster.notes("sums", 1)[0])]);
    await_stored(&cluster, &minio.root(), &job, &["1.1", "1.2"]);
}

#[test]
fn a_bucket_that_cannot_be_used_is_refused_before_anything_starts() {
    let mut cluster = Cluster::unstarted();
    let minio = Minio::start(&mut cluster);
    let dev = |flags: &str| Outcome::of(&mut cluster.dev_command(flags));
    let bare = format!("--store {URL} --store-endpoint {}", minio.endpoint);
    dev(&bare).assert_error(2, &["no credentials", "AWS_ACCESS_KEY_ID"]);
    let flags = minio.flags(&cluster);
    let mut trusting_none = cluster.dev_command(&flags);
    trusting_none.env("SSL_CERT_FILE", "absent.pem").env_remove("SSL_CERT_DIR");
    Outcome::of(&mut trusting_none).assert_error(2, &["ca-certificates", "SSL_CERT_FILE"]);
    dev(&flags.replace("//bucket", "//absent")).assert_error(2, &["NoSuchBucket"]);
    cluster.write("login", "AWS_ACCESS_KEY_ID=tester\nAWS_SECRET_ACCESS_KEY=wrong");
    dev(&flags).assert_error(2, &["SignatureDoesNotMatch"]);

    let coordinator = format!(
        "coordinator --data-dir c --nats {} {bare}",
        minio.endpoint.replace("http", "nats")
    );
    let refused = cluster.run(&coordinator.split(' ').collect::<Vec<_>>());
    refused.assert_error(1, &["no credentials", "store_instance_credentials"]);
}

#[test]
fn init_gives_every_daemon_the_buckets_settings() {
    let cluster = Cluster::unstarted();
    let init = |words: &str| {
        let words = format!("init site --nats localhost --nodes n --store {words}");
        cluster.run(&words.split(' ').collect::<Vec<_>>())
    };
    init("s3://bucket?region=north").assert_error(2, &["store_endpoint"]);
    assert_eq!(init("S3://bucket/x/ --store-region north --store-credentials /key").code, Some(0));
    let read = |file: &str| fs::read_to_string(cluster.scratch().join("site").join(file)).unwrap();
    assert!(read("coordinators/a.toml").contains("store = \"s3://bucket/x\""));
    for text in [read("coordinators/a.toml"), read("agents/n.toml")] {
        assert!(text.contains("store_region = \"north\"") && text.contains("\"/key\""), "{text}");
    }
}
