//! Which sets an agent obeys, and when it gives up.

use godwit_events::agent::{AssignmentSet, Command, Stamp};
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::{ClusterId, subjects};
use uuid::Uuid;

use crate::site::{Site, eventually, is_alive, node};

crate::scenarios![
    stale_foreign_and_broken_sets_change_nothing,
    a_new_welcome_is_obeyed_whatever_its_stamp,
    a_replaced_machine_kills_its_jobs_and_says_why,
    only_a_definite_refusal_is_fatal,
    a_store_that_is_not_shared_is_refused,
    a_data_folder_has_one_agent,
];

async fn start_sleeper(site: &mut Site) -> i32 {
    site.start("echo $$ >> $SITE/pid; exec sleep 600", "").await;
    site.pids("pid", 1).await[0]
}

async fn stale_foreign_and_broken_sets_change_nothing(mut site: Site) {
    let pid = start_sleeper(&mut site).await;
    let now = site.set.stamp;
    for stamp in [
        now,
        Stamp { seq: now.seq - 1, ..now },
        Stamp { epoch: 0, seq: 99, ..now },
        Stamp { cluster: ClusterId(Uuid::new_v4()), seq: 99, ..now },
    ] {
        let empty = AssignmentSet { stamp, assignments: Vec::new(), ..site.set.clone() };
        site.command(&Command::Assign(empty)).await;
    }
    site.bus.publish(subjects::commands(&node()), "{\"assign\": 1".into()).await.unwrap();
    site.send().await;
    assert!(site.member(|member| member.started.then_some(member.exit.is_none())).await);
    assert!(is_alive(pid));
    assert_eq!(site.pids("pid", 1).await, [pid]);
}

async fn a_new_welcome_is_obeyed_whatever_its_stamp(mut site: Site) {
    let pid = start_sleeper(&mut site).await;
    site.set.assignments.clear();
    site.set.stamp.seq = 0;
    site.command(&Command::Rejoin).await;
    let join = site.welcome().await;
    assert_eq!(join.cluster, Some(site.set.stamp.cluster));
    assert!(join.info.simulated && join.info.address == "127.0.0.1");
    assert_eq!(site.report(Some).await.members, []);
    eventually("the job's end", async || (!is_alive(pid)).then_some(())).await;
}

async fn a_replaced_machine_kills_its_jobs_and_says_why(mut site: Site) {
    let pid = start_sleeper(&mut site).await;
    site.set.incarnation.disk = Uuid::new_v4();
    site.send().await;
    let agent = site.agent.take().unwrap();
    assert!(site.last_words(agent).await.contains("another machine has joined as node-1"));
    assert!(!is_alive(pid));
}

async fn only_a_definite_refusal_is_fatal(mut site: Site) {
    site.command(&Command::Rejoin).await;
    site.answer_join(Some(ApiError::new(ErrorCode::Unavailable, "electing"))).await;
    site.answer_join(Some(ApiError::new(ErrorCode::Conflict, "wrong cluster"))).await;
    let agent = site.agent.take().unwrap();
    assert!(site.last_words(agent).await.contains("refused node-1: wrong cluster"));
}

async fn a_store_that_is_not_shared_is_refused(mut site: Site) {
    site.report(Some).await;
    std::fs::remove_dir_all(site.path("store")).unwrap();
    site.restart_agent().await;
    let agent = site.agent.take().unwrap();
    assert!(site.last_words(agent).await.contains("is not the store that the coordinators use"));
}

async fn a_data_folder_has_one_agent(site: Site) {
    assert!(site.last_words(site.spawn_agent()).await.contains("another agent is using it"));
}
