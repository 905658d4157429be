//! A typed call is repeated until it is settled, and says what it tried if it never is.

use std::time::Duration;

use godwit_bus::{Bus, CallError, Client, Listener};
use godwit_events::api::{
    ApiError, Cancel, ErrorCode, JobPage, ListJobs, MissingBlobs, Reply, Selection, Status,
};
use godwit_events::units::Span;
use godwit_events::{Digest, JobId, codec, subjects};
use tokio::task::JoinHandle;

use crate::server::{PATIENCE, Server, eventually, listen, receive};

type Answer = Result<Vec<Digest>, CallError>;

fn question() -> MissingBlobs {
    MissingBlobs { digests: vec![Digest([1; 32]), Digest([2; 32])], regions: Vec::new() }
}

fn call(bus: Bus, patience: Duration) -> JoinHandle<Answer> {
    let client = Client::new(bus, "ml".parse().unwrap(), patience);
    tokio::spawn(async move { eventually(client.call(&question())).await })
}

struct Leader {
    bus: Bus,
    requests: Listener,
}

impl Leader {
    async fn start(server: &Server) -> Self {
        let bus = server.connect().await;
        Self { requests: listen(&bus, &subjects::all_api(), 1000).await, bus }
    }

    async fn answer(&mut self, reply: Reply<Vec<Digest>>) {
        self.answer_with_bytes(codec::to_json(&reply)).await;
    }

    /// Whatever the next request is.
    async fn refuse(&mut self, error: ApiError) {
        let inbox = receive(&mut self.requests).await.reply.unwrap();
        self.bus.publish(inbox, codec::to_json(&Reply::<()>::Error(error)).into()).await.unwrap();
    }

    async fn answer_with_bytes(&mut self, reply: Vec<u8>) {
        let request = receive(&mut self.requests).await;
        assert_eq!(request.subject, "godwit.v1.api.ml.blobs-missing");
        assert_eq!(codec::from_json(&request.payload.unwrap()), Ok(question()));
        self.bus.publish(request.reply.unwrap(), reply.into()).await.unwrap();
    }
}

fn unreachable_message(answer: Answer) -> String {
    match answer {
        Err(CallError::Unreachable(message)) => message,
        other => panic!("the cluster should have been unreachable: {other:?}"),
    }
}

#[tokio::test]
async fn a_call_returns_the_answer_or_the_refusal() {
    let server = Server::start("").await;
    let mut leader = Leader::start(&server).await;

    let answer = call(server.connect().await, PATIENCE);
    leader.answer(Reply::Ok(vec![Digest([2; 32])])).await;
    assert_eq!(answer.await.unwrap(), Ok(vec![Digest([2; 32])]));

    let (answer, refusal) = (call(server.connect().await, PATIENCE), ApiError::invalid("a", "no"));
    leader.answer(Reply::Error(refusal.clone())).await;
    assert_eq!(answer.await.unwrap(), Err(CallError::Refused(refusal)));

    let answer = call(server.connect().await, PATIENCE);
    leader.answer_with_bytes(b"{\"ok\": [7]}".into()).await;
    let error = answer.await.unwrap().unwrap_err().to_string();
    assert!(error.starts_with("cannot read the answer (ok[0]: "), "{error}");
}

#[tokio::test]
async fn a_call_outlasts_an_absent_and_a_busy_leader() {
    let server = Server::start("").await;
    let mut answer = call(server.connect().await, PATIENCE);
    let early = tokio::time::timeout(Duration::from_millis(100), &mut answer).await;
    assert!(early.is_err(), "it gave up: {early:?}");

    let mut leader = Leader::start(&server).await;
    leader.answer(Reply::Error(ApiError::new(ErrorCode::Unavailable, "busy"))).await;
    leader.answer(Reply::Ok(vec![])).await;
    assert_eq!(answer.await.unwrap(), Ok(vec![]));
}

#[tokio::test]
async fn a_request_that_a_dying_leader_took_is_asked_again() {
    let server = Server::start("").await;
    let mut leader = Leader::start(&server).await;
    let client = Client::new(server.connect().await, "ml".parse().unwrap(), PATIENCE);
    let request = ListJobs::default();
    let page = JobPage { jobs: vec![], next: Some(JobId(9)) };
    let answer_all_but_the_first = async {
        receive(&mut leader.requests).await;
        loop {
            let inbox = receive(&mut leader.requests).await.reply.unwrap();
            leader.bus.publish(inbox, codec::to_json(&Reply::Ok(&page)).into()).await.unwrap();
        }
    };
    tokio::select! {
        answer = client.call(&request) => assert_eq!(answer.as_ref(), Ok(&page)),
        () = answer_all_but_the_first => {}
    }
}

#[tokio::test]
async fn giving_up_says_what_was_tried_and_hides_the_password() {
    let mut server = Server::start("authorization { user: ada, password: hunter2 }").await;
    let bus = server.connect_as("ada:hunter2@").await.unwrap();
    let tried = format!("asked godwit.v1.api.ml.blobs-missing through {} ", server.url(""));

    let no_leader = unreachable_message(call(bus.clone(), Duration::ZERO).await.unwrap());
    assert!(
        no_leader.ends_with("no coordinator leads; a majority of them must be up"),
        "{no_leader}"
    );

    server.stop();
    eventually(bus.link().wait_for(|up| !up)).await.unwrap();
    let no_bus = unreachable_message(call(bus, Duration::from_millis(50)).await.unwrap());
    assert!(no_bus.ends_with("the connection to NATS is down"), "{no_bus}");

    for message in [no_leader, no_bus] {
        assert!(message.starts_with(&tried) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn giving_up_after_the_leader_heard_the_request_admits_the_doubt_unless_it_only_read() {
    let server = Server::start("").await;
    let mut leader = Leader::start(&server).await;
    let client = Client::new(server.connect().await, "ml".parse().unwrap(), Duration::ZERO);
    let (write, read) = (Cancel(Selection::default()), ListJobs::default());
    let refuse_both = async {
        for _ in 0..2 {
            leader.refuse(ApiError::new(ErrorCode::Unavailable, "busy")).await;
        }
    };
    let (write, read, ()) = tokio::join!(client.call(&write), client.call(&read), refuse_both);
    let (write, read) = (write.unwrap_err().to_string(), read.unwrap_err().to_string());
    assert!(write.ends_with("said: busy (the request may have taken effect)"), "{write}");
    assert!(read.ends_with("said: busy"), "{read}");
}

#[tokio::test]
async fn a_lost_long_poll_does_not_use_up_the_patience() {
    let server = Server::start("").await;
    let mut leader = Leader::start(&server).await;
    let client = Client::new(server.connect().await, "ml".parse().unwrap(), Duration::from_secs(3));
    let poll = Status { job: JobId(1).into(), newer_than: Some(1), wait: Span::from_secs(3) };
    let refusal = ApiError::invalid("job", "no");
    let answer_the_second = async {
        receive(&mut leader.requests).await;
        leader.refuse(refusal.clone()).await;
    };
    let (answer, ()) = tokio::join!(client.call(&poll), answer_the_second);
    assert_eq!(answer, Err(CallError::Refused(refusal)));
}

#[tokio::test]
async fn a_call_that_nats_forbids_fails_without_waiting() {
    let may = "{publish: 'godwit.v1.api.ml.*', subscribe: '_INBOX.>'}";
    let users =
        format!("{{user: ml, password: p, permissions: {may}}}, {{user: all, password: p}}");
    let server = Server::start(&format!("authorization {{ users: [{users}] }}")).await;
    let bus = server.connect_as("all:p@").await.unwrap();
    let mut leader = Leader { requests: listen(&bus, &subjects::all_api(), 1000).await, bus };
    let bus = server.connect_as("ml:p@").await.unwrap();
    let allowed = call(bus.clone(), PATIENCE);

    let other = Client::new(bus, "other".parse().unwrap(), Duration::MAX);
    let Err(CallError::Refused(refusal)) = eventually(other.call(&question())).await else {
        panic!("it was not refused");
    };
    assert_eq!(refusal.code, ErrorCode::Forbidden);
    assert!(refusal.message.contains("godwit.v1.api.other.blobs-missing"), "{refusal}");
    leader.answer(Reply::Ok(vec![])).await;
    assert_eq!(allowed.await.unwrap(), Ok(vec![]));
}
