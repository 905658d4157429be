//! The sums that metrics are made of.

use std::time::Instant;

use godwit_events::agent::Join;
use godwit_events::api::Selection;
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::{AttemptId, Incarnation, JobId, TenantName};
use godwit_scheduler::{Action, Cards, Draft, Input};
use uuid::Uuid;

use crate::agent::hardware;
use crate::cluster::Cluster;
use crate::words::Words;

fn after(script: &str) -> Cluster {
    let mut cluster = Cluster::new();
    script.lines().for_each(|line| drop(cluster.run(line.trim()).expect(line)));
    cluster
}

#[test]
fn every_card_is_counted_once_and_what_is_free_is_told_from_what_is_whole() {
    let cluster = after(
        "nodes 4x4
         drain n3
         silent n4
         submit pair {gpus: 2}
         submit part {gpus: 0.25}",
    );
    let census = cluster.state.census(cluster.now);
    let cards = Cards {
        allocated: 2_250,
        free: 5_750,
        quarantined: 0,
        cordoned: 4_000,
        free_on_used_cards: 750,
        free_on_used_nodes: 1_000,
    };
    assert_eq!(Vec::from_iter(census.cards.into_values()), [cards]);
    let nodes = census.nodes.iter().map(|((_, state), count)| (*state, *count));
    assert_eq!(Vec::from_iter(nodes), [("drained", 1), ("lost", 1), ("ready", 2)]);
}

#[test]
fn demand_that_more_nodes_would_not_meet_is_kept_apart() {
    let cluster = after(
        "nodes 1x2 model=h100
         tenants {lab: {limit: {h100: 6}, tenants: {team: {}}}, few: {max_running: 1}}
         tenant team
         submit runs {gpus: 2, gpu_model: h100}
         submit three {gpus: 2, gpu_model: h100, array: 1-3}
         submit other {gpus: 8..16, gpu_model: b200}
         submit gated {gpus: 1, after_ok: [runs]}
         tenant few
         submit two {gpus: 4, array: 1-2}
         jump 90s",
    );
    let census = cluster.state.census(cluster.now);
    let unmet = census.unmet.iter().map(|(want, gpus)| format!("{:?} {gpus}", want.models));
    assert_eq!(Vec::from_iter(unmet), ["[] 4000", r#"["b200"] 8000"#, r#"["h100"] 4000"#]);
    let tenants = census.tenants.iter().map(|(name, it)| (name.as_str(), it.queued, it.over_limit));
    assert_eq!(Vec::from_iter(tenants), [("few", 2, 4_000), ("team", 4, 2_000)]);
    assert_eq!(census.longest_wait, Span::from_secs(90));
}

#[test]
fn only_a_job_whose_progress_has_stopped_is_stalled() {
    let mut cluster = after(
        "nodes 2x4
         submit gang {gpus: 8}
         submit never-reports {gpus: 0}
         progress gang 10
         jump 29m",
    );
    let mut stalled_after = |line| {
        cluster.run(line).unwrap();
        let census = cluster.state.census(cluster.now);
        assert_eq!(census.multi_node_jobs, 1);
        census.tenants.values().map(|tenant| tenant.stalled).sum::<u32>()
    };
    assert_eq!(["jump 30s", "jump 1m", "progress gang 11"].map(&mut stalled_after), [0, 1, 0]);
}

#[test]
fn a_later_attempt_waits_from_the_end_of_the_last_and_has_a_receipt_of_its_own() {
    let cluster = after(
        "nodes 1x2
         submit train {gpus: 2}
         jump 100s
         silent n1
         jump 40s
         nodes 1x2
         jump 10s",
    );
    let course = |number| cluster.state.attempt_course(AttemptId { job: JobId(1), number });
    let (first, second) = (course(1).unwrap(), course(2).unwrap());
    assert_eq!(second.placed_at.since(second.ready_at), Span::from_secs(40));
    assert_eq!(first.receipt(cluster.now).redone_gpu_s, 200.0);
    assert_eq!(second.receipt(cluster.now).useful_gpu_s, 20.0);
    assert!(course(0).is_none() && course(3).is_none());
}

#[test]
fn an_attempt_knows_the_one_before_it_across_a_restore() {
    let cluster = after("nodes 1x1\nsubmit train\nsuspend train\nexit train");
    let mut draft = Draft::new(cluster.state.clone(), &cluster.settings, cluster.now);
    draft.restore(2, JobId(1), Default::default());
    let selection = Selection { jobs: vec![JobId(1).into()], ..Selection::default() };
    let resume =
        Input::Control { tenant: TenantName::default(), action: Action::Resume, selection };
    draft.decide(resume).unwrap();
    draft.plan();
    let attempt = |number| AttemptId { job: JobId(1), number };
    assert_eq!(draft.state().attempt_course(attempt(1001)).unwrap().follows, Some(attempt(1)));
}

#[test]
#[ignore = "a measurement; use --release and --nocapture"]
fn a_census_of_ten_thousand_nodes_and_a_million_jobs() {
    let Cluster { state, settings, now, .. } = Cluster::new();
    let mut draft = Draft::new(state, &settings, now);
    for n in 0..10_000 {
        let incarnation = Incarnation { disk: Uuid::from_u128(n), boot: Uuid::nil() };
        let join = Join { cluster: None, incarnation, info: hardware(8, &mut Words::new("nodes")) };
        draft.decide(Input::Join { node: format!("n{n}").parse().unwrap(), join }).unwrap();
    }
    for _ in 0..10 {
        let spec = JobSpec::parse(b"{run: train, gpus: 4, array: 1-100000}").unwrap();
        let tenant = TenantName::default();
        draft
            .decide(Input::Submit { tenant, spec, key: None, workdir: None, traceparent: None })
            .unwrap();
    }
    draft.plan();
    let (state, started) = (draft.finish(1).state, Instant::now());
    let census = state.census(now);
    println!("{:?} with {:?}", started.elapsed(), state.totals());
    assert_eq!(
        census.tenants.values().map(|it| it.queued + it.jobs.running).sum::<u32>(),
        1_000_000
    );
}
