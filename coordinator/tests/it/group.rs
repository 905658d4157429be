//! Who is in the group: wiped members, half-done changes, and the leader's region.

use std::collections::BTreeSet;
use std::time::Duration;

use godwit_bus::Client;
use godwit_coordinator::{Config, Restore};
use godwit_events::api::{
    AddCoordinator, ClusterStatus, TransferLeader, Verdict, Verification, Verify,
};
use godwit_events::{TenantName, Timestamp};
use openraft::{EntryPayload, Membership};
use uuid::Uuid;

use crate::cluster::{Cluster, eventually};
use crate::log_editor::{LogEditor, Seat};

/// Time for several elections.
const LONG_ENOUGH: Duration = Duration::from_secs(3);

impl Cluster {
    async fn wipe(&mut self, name: &str) {
        self.stop(name).await;
        std::fs::remove_dir_all(self.data_dir(name)).unwrap();
    }

    async fn assert_nobody_leads(&self) {
        let hasty = Client::new(self.bus.clone(), TenantName::default(), LONG_ENOUGH);
        let answer = hasty.call(&ClusterStatus {}).await;
        assert!(answer.is_err(), "{answer:?}");
    }

    async fn verify(&self) -> Verification {
        let request = Verify { id: Uuid::new_v4(), quick: false };
        eventually(async || self.ask(request.clone()).await).await
    }

    async fn until_whole(&self) {
        for name in self.configs.keys() {
            self.until_caught_up(name).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_member_does_not_help_one_that_is_behind_to_lose_a_commit() {
    let mut cluster = Cluster::of(3).await;
    let [leader, wiped, behind] = cluster.roles().await;
    cluster.until_whole().await;
    cluster.stop(&behind).await;
    cluster.submit("on-two-disks").await;
    cluster.wipe(&wiped).await;
    cluster.stop(&leader).await;

    cluster.start(&wiped);
    cluster.start(&behind);
    cluster.assert_nobody_leads().await;

    cluster.start(&leader);
    cluster.until_whole().await;
    cluster.stop(&leader).await;
    assert_eq!(cluster.job_names().await, ["on-two-disks"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_wiped_members_form_no_second_cluster_and_the_third_can_recover_the_first() {
    let mut cluster = Cluster::of(3).await;
    let id = cluster.ask(ClusterStatus {}).await.id;
    cluster.submit("survivor").await;
    cluster.until_whole().await;
    cluster.stop("c3").await;
    for name in ["c1", "c2"] {
        cluster.wipe(name).await;
    }
    cluster.start("c1");
    cluster.start("c2");
    cluster.assert_nobody_leads().await;
    cluster.start("c3");
    cluster.assert_nobody_leads().await;

    cluster.stop("c3").await;
    let recovery = Restore::of_own_log(cluster.configs["c3"].clone()).await.unwrap();
    assert!(recovery.carry_out().await.unwrap().has_whole_history);
    cluster.start("c3");
    cluster.until_whole().await;
    let view = cluster.ask(ClusterStatus {}).await;
    assert_eq!((view.id, view.epoch), (id, 2));
    assert_eq!(cluster.job_names().await, ["survivor"]);
    let found = cluster.verify().await;
    assert_eq!(found.verdict, Verdict::Ok, "{found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_founder_whose_settings_still_say_that_it_is_alone_forms_no_second_cluster() {
    let mut cluster = Cluster::of(1).await;
    cluster.submit("first").await;
    for name in ["c2", "c3"] {
        let mut config = Config { name: name.parse().unwrap(), ..cluster.configs["c1"].clone() };
        (config.data_dir, config.members) = (cluster.data_dir(name), vec![config.name.clone()]);
        cluster.ask(AddCoordinator { name: config.name.clone() }).await;
        cluster.configs.insert(name.into(), config);
        cluster.start(name);
    }
    cluster.until_whole().await;
    cluster.stop("c2").await;
    cluster.stop("c3").await;
    cluster.wipe("c1").await;
    cluster.start("c1");
    cluster.assert_nobody_leads().await;

    cluster.start("c2");
    cluster.start("c3");
    cluster.until_whole().await;
    assert_eq!(cluster.job_names().await, ["first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_leader_finishes_a_change_that_a_crash_left_joint() {
    let mut cluster = Cluster::of(3).await;
    cluster.until_whole().await;
    for name in ["c1", "c2", "c3"] {
        cluster.stop(name).await;
    }
    for name in ["c1", "c2"] {
        let mut log = LogEditor::open(&cluster.data_dir(name));
        let EntryPayload::Membership(first) = log.entries().await.remove(0).payload else {
            panic!("a log begins with its members");
        };
        let old: BTreeSet<Seat> = first.voter_ids().collect();
        let new = old.iter().filter(|seat| seat.name.as_str() != "c3").cloned().collect();
        let joint = Membership::new_with_defaults(vec![old, new], []);
        log.append(EntryPayload::Membership(joint)).await;
        cluster.start(name);
    }
    let size = async || cluster.ask(ClusterStatus {}).await.coordinators.len();
    eventually(async || (size().await == 2).then_some(())).await;

    let run = godwit_coordinator::run(cluster.configs["c3"].clone(), std::future::pending());
    let error = run.await.unwrap_err().to_string();
    assert!(error.contains("c3 was removed from the cluster"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_office_returns_to_the_preferred_region() {
    let cluster = Cluster::tuned(3, |config| {
        config.region = if config.name.as_str() == "c2" { "east" } else { "west" }.into();
        config.leader_region = Some("east".into());
    })
    .await;
    cluster.until_whole().await;
    cluster.ask(TransferLeader { to: "c3".parse().unwrap() }).await;
    eventually(async || (cluster.leader().await == "c2").then_some(())).await;
    let regions = async || {
        let group = cluster.ask(ClusterStatus {}).await.coordinators;
        group.into_iter().map(|member| member.region).collect::<Option<Vec<_>>>()
    };
    assert_eq!(eventually(regions).await, ["west", "east", "west"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_names_a_replica_whose_state_differs() {
    let mut cluster = Cluster::of(3).await;
    let [_, _, odd] = cluster.roles().await;
    cluster.submit("job").await;
    cluster.until_whole().await;
    assert_eq!(cluster.verify().await.verdict, Verdict::Ok);
    cluster.stop(&odd).await;
    assert_eq!(cluster.verify().await.verdict, Verdict::Incomplete);

    let mut log = LogEditor::open(&cluster.data_dir(&odd));
    let mut entries = log.entries().await;
    for entry in &mut entries {
        if let EntryPayload::Normal(batch) = &mut entry.payload {
            batch.0.at = Timestamp(batch.0.at.0 - 1);
        }
    }
    log.rewrite(entries).await;
    cluster.start(&odd);
    cluster.until_whole().await;
    let found = cluster.verify().await;
    let failed: Vec<_> = found.checks.iter().filter(|it| it.verdict != Verdict::Ok).collect();
    assert!(matches!(failed[..], [it] if it.name == "replicas"), "{found:#?}");
    assert!(matches!(&failed[0].problems[..], [it] if it.starts_with(&odd)), "{found:#?}");
}
