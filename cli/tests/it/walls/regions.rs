//! The files that `godwit init` writes for three regions, with TLS between their servers.

use std::fs;

use godwit_events::api::NodeState;
use rustix::process::Signal;
use serde_json::json;

use super::site::Site;
use crate::cluster::watch;

#[test]
fn a_node_outlasts_its_regions_server_coordinator_and_store_and_then_goes_home() {
    let mut site = Site::in_regions(["east", "west", "north"]);
    for name in ["nats-1", "nats-2", "nats-3"] {
        site.launch_nats(name);
    }
    for name in ["a", "b", "c"] {
        let mut coordinator = site.cluster.command(&["coordinator", "--config"]);
        coordinator.arg(site.copy_of(&format!("coordinators/{name}.toml")));
        site.cluster.spawn(name, coordinator);
    }
    site.cluster.leader();
    site.start_agent("n1");
    let cluster = &mut site.cluster;
    assert_eq!(cluster.node_becomes("n1", NodeState::Ready).region, "east");
    let job = cluster.submit(json!({
        "run": "save 1; gate lost; save 2; gate never",
        "checkpoint": {"every": "never"},
    }));
    cluster.job_until(&job, "has two copies", |job| {
        job.checkpoints.iter().any(|it| it.stores.len() == 2)
    });

    cluster.stop("nats-1", Signal::KILL);
    cluster.stop("a", Signal::KILL);
    fs::rename(cluster.dir().join("east"), cluster.dir().join("gone")).unwrap();
    cluster.job_until(&job, "has lost one", |job| job.checkpoints[0].lost_stores == ["east"]);
    cluster.open_gate("lost");
    let is_saved = |job: &godwit_events::api::JobView| {
        job.checkpoints.iter().any(|it| it.entry == "step-2" && it.stores == ["north", "west"])
    };
    assert_eq!(cluster.job_until(&job, "saves elsewhere", is_saved).attempts.len(), 1);

    site.launch_nats("nats-1");
    watch("the agent goes home", || site.cluster.log("n1"), |log| log.contains("moving back"));
    site.cluster.succeeds(&site.cluster.submit(json!({"run": "true", "gpus": 0})));
}
