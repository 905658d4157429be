//! Which members an agent stops by itself on a notice. The leader here never orders a stop.

use godwit_events::agent::{Report, Warning};

use crate::site::Site;

crate::scenarios![only_members_that_save_and_that_their_job_cannot_lose_are_stopped];

const UNTIL_STOP: &str = r#"until [ -e "$GODWIT_CONTROL_DIR/stop" ]; do sleep 0.02; done"#;
const LIVE: &str = "checkpoint: true\nresize: live\nrun_on: first\nnodes: 1..2\ngpus_per_node: 1";

async fn only_members_that_save_and_that_their_job_cannot_lose_are_stopped(mut site: Site) {
    site.agent_env.push(("GODWIT_TEST_NOTICE".into(), site.path("notice").display().to_string()));
    site.restart_agent().await;
    let jobs = [(0, ""), (1, LIVE), (0, LIVE), (1, "checkpoint: true")];
    for (job, (rank, more)) in (1..).zip(jobs) {
        let assignment = site.add(job, UNTIL_STOP, more);
        assignment.gang = vec![assignment.gang[0].clone(); rank as usize + 1];
        (assignment.rank, assignment.gpus) = (rank, vec![format!("GPU-{job}")]);
    }
    site.send().await;
    site.report(|all| (all.members.iter().filter(|m| m.started).count() == 4).then_some(())).await;

    std::fs::write(site.path("notice"), "10m").unwrap();
    let has_two_exits = |all: &Report| all.members[2..].iter().all(|member| member.exit.is_some());
    let report = site.report(|all| has_two_exits(&all).then_some(all)).await;
    assert!(matches!(report.warning, Some(Warning::Reclaim { .. })));
    let stopped = report.members.iter().map(|member| Some(member.exit.as_ref()?.stopped));
    assert_eq!(stopped.collect::<Vec<_>>(), [None, None, Some(true), Some(true)]);
    let folders = std::fs::read_dir(site.path("data/attempts")).unwrap().flatten();
    assert_eq!(folders.filter(|folder| folder.path().join("control/stop").exists()).count(), 2);
}
