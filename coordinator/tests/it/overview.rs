//! The compact reads behind the dashboard: what they say, and to whom, now and in the past.

use godwit_bus::{CallError, Client};
use godwit_events::JobId;
use godwit_events::api::{
    ClusterStatus, ErrorCode, Found, InspectJob, JobState, Moment, ReadEvents, ReadOverview,
    SearchJobs, Selection, Submit, Suspend, WaitReason,
};
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::cluster::{Cluster, events};

async fn submit(client: &Client, mut spec: Value) -> JobId {
    spec["run"] = "true".into();
    client.call(&Submit::new(spec)).await.unwrap().id
}

fn code_of<T: std::fmt::Debug>(answer: Result<T, CallError>) -> ErrorCode {
    match answer {
        Err(CallError::Refused(error)) => error.code,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn ids(found: &Found) -> Vec<JobId> {
    found.jobs.iter().map(|row| row.id).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_learns_nothing_of_anothers_jobs_now_or_in_the_past() {
    let cluster = Cluster::of(1).await;
    Agent::join(&cluster, "node-1").await;
    let (rival, nosy) = (cluster.client_of("rival"), cluster.client_of("nosy"));
    let secret = submit(&rival, json!({"name": "secret-running"})).await;
    submit(&rival, json!({"name": "secret-waiting", "labels": {"secret": "yes"}})).await;
    let own = submit(&nosy, json!({"name": "own"})).await;
    let then = Moment::Seq(cluster.ask(ClusterStatus {}).await.seq);
    submit(&rival, json!({"name": "secret-later"})).await;

    for at in [None, Some(then)] {
        let whole = cluster.admin().call(&ReadOverview { at, all_tenants: true }).await.unwrap();
        assert_eq!(whole.nodes[0].claims[0].job, Some(secret));
        assert_eq!(whole.owners[0].name, "secret-running");

        let part = nosy.call(&ReadOverview { at, all_tenants: false }).await.unwrap();
        let claim = &part.nodes[0].claims[0];
        assert_eq!((claim.job, claim.owner, &claim.gpus[..]), (None, None, &[0][..]));
        assert_eq!((part.jobs.pending, part.jobs.running, part.queue[0].job), (1, 0, own));
        let found = nosy.call(&SearchJobs { at, ..Default::default() }).await.unwrap();
        assert_eq!((ids(&found), found.counts.unfinished()), (vec![own], 1));
        let said = json!([part, found]).to_string();
        assert!(!said.contains("secret") && !said.contains("rival"), "{said}");

        for text in ["secret".to_owned(), secret.to_string()] {
            let found = nosy.call(&SearchJobs { text, at, ..Default::default() }).await.unwrap();
            assert_eq!((found.jobs.len(), found.counts.unfinished()), (0, 0));
        }
        let within = SearchJobs { within: Some(secret.into()), at, ..Default::default() };
        assert_eq!(code_of(nosy.call(&within).await), ErrorCode::NotFound);
        let inspect = InspectJob { job: secret.into(), at };
        assert_eq!(code_of(nosy.call(&inspect).await), ErrorCode::NotFound);
        let overview = ReadOverview { at, all_tenants: true };
        assert_eq!(code_of(nosy.call(&overview).await), ErrorCode::Forbidden);
        let search = SearchJobs { at, all_tenants: true, ..Default::default() };
        assert_eq!(code_of(nosy.call(&search).await), ErrorCode::Forbidden);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_pages_newest_first_and_an_array_is_one_row() {
    let cluster = Cluster::of(1).await;
    let client = &cluster.client;
    let first = submit(client, json!({"name": "Überblick", "gpus": "2..8"})).await;
    let array = submit(client, json!({"name": "sweep", "array": "0-119%2", "gpus": 0.25})).await;
    let last = submit(client, json!({"labels": {"Team": "Vision"}, "mig": "3g.40gb"})).await;
    let task = JobId(array.0 + 7);
    cluster.ask(Suspend(Selection { jobs: vec![task.into()], ..Default::default() })).await;
    let any = SearchJobs::default;

    let all = cluster.ask(any()).await;
    assert_eq!((ids(&all), all.next), (vec![last, array, first], None));
    assert_eq!((all.counts.pending, all.counts.suspended), (121, 1));
    assert_eq!(Vec::from_iter(all.jobs.iter().map(|row| &row.wants)), ["3g.40gb", "0.25", "2..8"]);
    for (text, expected) in [(" üBER", first), ("m=vis", last), (&task.to_string(), task)] {
        assert_eq!(ids(&cluster.ask(SearchJobs { text: text.into(), ..any() }).await), [expected]);
    }
    let suspended = cluster.ask(SearchJobs { states: vec![JobState::Suspended], ..any() }).await;
    assert_eq!((ids(&suspended), suspended.counts), (vec![array], all.counts));
    let too_long = cluster.refusal(SearchJobs { text: "x".repeat(257), ..any() }).await;
    assert_eq!(too_long.field.as_deref(), Some("text"));

    let mut query = SearchJobs { within: Some(array.into()), limit: Some(40), ..any() };
    let mut tasks = Vec::new();
    for is_last in [false, false, true] {
        let page = cluster.ask(query.clone()).await;
        assert_eq!(page.next.is_none(), is_last);
        tasks.extend(ids(&page));
        query.before = page.next;
    }
    assert_eq!(tasks, Vec::from_iter((1..=120).rev().map(|offset| JobId(array.0 + offset))));

    let queue = cluster.ask(ReadOverview::default()).await.queue;
    let groups = Vec::from_iter(queue.iter().map(|group| (group.count, group.waiting)));
    use WaitReason::{ArrayLimit, NeverFits, Suspended};
    assert_eq!(
        groups,
        [(1, NeverFits), (2, NeverFits), (117, ArrayLimit), (1, Suspended), (1, NeverFits)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_moment_looks_the_same_whichever_were_replayed_before_it() {
    let cluster = Cluster::of(1).await;
    for number in 0..16 {
        Agent::join(&cluster, &format!("node-{number}")).await;
        cluster.submit("placed-in-the-batch-that-submits-it").await;
    }
    let all = events(&cluster.admin(), ReadEvents::default()).await;
    let count = |kind: &str, seq| all.iter().filter(|e| e.kind == kind && e.seq <= seq).count();
    // More moments than are remembered, inside batches too, by turns from either end.
    for (early, late) in all.iter().zip(all.iter().rev()) {
        for at in [Moment::Seq(early.seq), Moment::Time(early.time), Moment::Seq(late.seq)] {
            let seq = match at {
                Moment::Seq(seq) => seq,
                Moment::Time(time) => all.iter().rfind(|event| event.time <= time).unwrap().seq,
            };
            let then = cluster.ask(ReadOverview { at: Some(at), all_tenants: false }).await;
            assert_eq!((then.seq, then.nodes.len()), (seq, count("node_joined", seq)));
            assert_eq!(then.jobs.unfinished() as usize, count("job_submitted", seq));
            assert_eq!(then.jobs.running as usize, count("attempt_placed", seq));
        }
    }

    let submitted = all.iter().find(|event| event.kind == "job_submitted").unwrap();
    let job = submitted.job.unwrap();
    let inspect = |seq| InspectJob { job: job.into(), at: Some(Moment::Seq(seq)) };
    assert_eq!(cluster.refusal(inspect(submitted.seq - 1)).await.code, ErrorCode::NotFound);
    assert_eq!(cluster.ask(inspect(submitted.seq)).await.job.state, JobState::Pending);
    assert_eq!(cluster.ask(inspect(submitted.seq + 1)).await.job.state, JobState::Running);
}
