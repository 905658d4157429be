//! Lost messages, lost nodes, and the output that they leave behind.

use godwit_artifacts::{Fence, PartSource};
use godwit_events::agent::{Command, Mark, MemberReport, PartReport, PartResult, ReadOutput};
use godwit_events::api::{
    ClusterStatus, ListNodes, LogChunk, LogEnd, NodeState, ReadLog, Reply, Submit,
};
use godwit_events::units::Span;
use godwit_events::{CheckpointId, JobId, TenantName, codec, subjects};
use serde_json::json;
use uuid::Uuid;

use crate::agent::{Agent, first_attempt, running, succeeded};
use crate::cluster::{Cluster, eventually};

fn read(job: JobId, offset: u64) -> ReadLog {
    ReadLog { attempt: first_attempt(job), rank: 0, offset, wait: Span::ZERO }
}

fn chunk(data: &str, end: Option<LogEnd>) -> LogChunk {
    LogChunk { data: data.into(), end }
}

/// Ships output as an agent would.
async fn ship(cluster: &Cluster, job: JobId, output: &str, ended: bool) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, output).unwrap();
    let logs = cluster.store().await.logs();
    let mut shipper = logs.shipper(&TenantName::default(), first_attempt(job), 0);
    shipper.ship(file.path()).await.unwrap();
    if ended {
        shipper.finish(file.path()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_that_is_out_of_step_is_put_right() {
    let cluster = Cluster::of(1).await;
    let mut agent = Agent::join(&cluster, "node-1").await;
    let (stale, incarnation) = (agent.applied, agent.incarnation);
    let job = cluster.submit("train").await;
    let current = agent.until_assigned(job).await.stamp;

    agent.applied = stale;
    agent.report([]).await;
    assert_eq!(agent.until_assigned(job).await.stamp, current);

    agent.incarnation.boot = Uuid::new_v4();
    agent.report([succeeded(job)]).await;
    assert_eq!(agent.until_assigned(job).await.incarnation, incarnation);
    assert!(!cluster.job(job).await.state.is_finished());

    agent.name = "unknown".parse().unwrap();
    let mut commands = cluster.bus.listen(subjects::commands(&agent.name), 1024).await.unwrap();
    agent.report([]).await;
    let command = commands.next().await.unwrap().payload.unwrap();
    assert_eq!(codec::from_json(&command), Ok(Command::Rejoin));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_node_is_lost_and_returns_with_its_next_report() {
    let cluster = Cluster::tuned(1, |config| config.node_timeout = Span::from_secs(2)).await;
    let agent = Agent::join(&cluster, "node-1").await;
    let is = async |state| (cluster.ask(ListNodes {}).await[0].state == state).then_some(());
    eventually(async || is(NodeState::Lost).await).await;
    eventually(async || {
        agent.report([]).await;
        is(NodeState::Ready).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn output_comes_from_the_agent_and_then_from_the_store() {
    let cluster = Cluster::of(1).await;
    let mut agent = Agent::join(&cluster, "node-1").await;
    let job = cluster.submit("talks").await;
    agent.until_assigned(job).await;
    ship(&cluster, job, "one ", false).await;
    assert_eq!(cluster.ask(read(job, 0)).await, chunk("one ", None));

    let mut questions = cluster.bus.listen(subjects::output(&agent.name), 1024).await.unwrap();
    let serve = async {
        while let Some(question) = questions.next().await {
            let asked: ReadOutput = codec::from_json(&question.payload.unwrap()).unwrap();
            let answer = Reply::Ok(chunk(&"one two "[asked.offset as usize..], None));
            let answer = codec::to_json(&answer).into();
            cluster.bus.publish(question.reply.unwrap(), answer).await.unwrap();
        }
    };
    let fresh = async || Some(cluster.ask(read(job, 4)).await).filter(|got| !got.data.is_empty());
    tokio::select! {
        fresh = eventually(fresh) => assert_eq!(fresh, chunk("two ", None)),
        () = serve => panic!("the bus closed"),
    }
    drop(questions);

    agent.report([succeeded(job)]).await;
    cluster.job_when(job, |job| job.state.is_finished()).await;
    // The node is not lost, so its agent may yet ship the rest.
    assert_eq!(cluster.ask(read(job, 8)).await, chunk("", None));
    ship(&cluster, job, "one two three", true).await;
    assert_eq!(cluster.ask(read(job, 8)).await, chunk("three", Some(LogEnd::Complete)));
}

#[tokio::test(flavor = "multi_thread")]
async fn output_that_went_with_its_machine_is_a_gap() {
    let cluster = Cluster::of(1).await;
    let mut agent = Agent::join(&cluster, "node-1").await;
    let job = cluster.submit("talks").await;
    agent.until_assigned(job).await;
    agent.report([running(job)]).await;
    ship(&cluster, job, "one ", false).await;

    let replacement = Agent::join(&cluster, "node-1").await;
    let mut questions =
        cluster.bus.listen(subjects::output(&replacement.name), 1024).await.unwrap();
    let bus = cluster.bus.clone();
    tokio::spawn(async move {
        while let Some(question) = questions.next().await {
            let unknown = json!({"error": {"code": "not_found", "message": "no such attempt"}});
            bus.publish(question.reply.unwrap(), codec::to_json(&unknown).into()).await.unwrap();
        }
    });
    assert_eq!(cluster.ask(read(job, 0)).await, chunk("one ", None));
    for offset in [4, 400] {
        let ended = async || Some(cluster.ask(read(job, offset)).await).filter(|c| c.end.is_some());
        assert_eq!(eventually(ended).await, chunk("", Some(LogEnd::Gap)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_committed_checkpoint_pushes_the_oldest_out_of_the_store() {
    let cluster = Cluster::of(1).await;
    let (store, tenant) = (cluster.store().await.checkpoints(), TenantName::default());
    let mut agent = Agent::join(&cluster, "node-1").await;
    let job = cluster.ask(Submit::new(json!({"run": "true", "checkpoint": {"keep": 1}}))).await.id;
    let epoch = agent.until_assigned(job).await.stamp.epoch;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("DONE"), "").unwrap();
    let fence = &Fence::new(folder.path().parent().unwrap(), None);
    let source =
        PartSource { rank: 0, entry: folder.path(), fence, marker: "DONE", in_place: false };

    for save in [1, 2] {
        let mark = Mark { entry: format!("step-{save}"), step: None, saves_seen: save - 1 };
        agent.report([MemberReport { mark: Some(mark), ..running(job) }]).await;
        while agent.until_assigned(job).await.assignments[0].saves_started < save {}
        let id = CheckpointId { attempt: 1, save };
        let part = store.upload_part(&tenant, job, epoch, id, source).await.unwrap();
        let part = PartReport { save, result: PartResult::Uploaded(part) };
        agent.report([MemberReport { part: Some(part), ..running(job) }]).await;
        cluster.job_when(job, |job| job.checkpoints.iter().any(|kept| kept.id == id)).await;
    }
    let view = cluster.ask(ClusterStatus {}).await;
    let stored = format!("{}/{}/checkpoints/{tenant}/{job}", view.store, view.id);
    let stored = eventually(async || {
        let entries = std::fs::read_dir(&stored).unwrap();
        let names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        (names.len() == 1).then_some(names)
    });
    assert_eq!(stored.await[0].to_str(), Some(format!("{epoch}-1-2").as_str()));
}
