//! HTTP while the leader dies.

use std::sync::{Barrier, mpsc};
use std::thread;

use godwit_events::api::{JobView, Submitted};
use rustix::process::Signal;
use serde_json::json;

use super::curl::{Answer, Web, text_of};
use crate::cluster::{Cluster, Outcome, signal, watch};

fn submit(web: &Web, key: &str, file: &str) -> Answer {
    web.send("POST /v1/jobs", &["-H", &format!("Idempotency-Key: {key}"), "--data-binary", file])
}

/// Asks again after no answer or a 503, as a client should.
fn repeated(ask: impl FnMut() -> Answer) -> Answer {
    watch("it is answered", ask, |answer| !matches!(answer.status, 0 | 503))
}

#[test]
fn one_key_sent_50_times_over_http_and_nats_during_a_failover_makes_one_job() {
    const SENDERS: usize = 50;
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1 --node-timeout 60s");
    let (all, leader) = (Web::all(&cluster), cluster.leader());
    let follower =
        all.iter().zip(1..).find(|(_, n)| leader != format!("coordinator-{n}")).unwrap().0;
    let witness = cluster.submit(json!({"run": "echo before; gate after; echo after"}));
    let mut output = follower.follow(&format!("/v1/jobs/{witness}/logs"), None);
    assert_eq!(text_of(&output.next().unwrap()), "before\n");

    let ran = cluster.scratch().join("ran");
    cluster.write("job.json", json!({"run": "echo once >>$RAN", "env": {"RAN": ran}}).to_string());
    let early = || repeated(|| submit(follower, "e", "run: id"));
    let before = early().keyed_job();
    let (start, (answered, answers)) = (Barrier::new(SENDERS + 1), mpsc::channel());
    thread::scope(|scope| {
        for sender in 0..SENDERS {
            let (all, start, answered) = (&all, &start, answered.clone());
            let mut over_nats = cluster.command(&["submit", "--json", "--key", "k", "job.json"]);
            scope.spawn(move || {
                start.wait();
                let mut turns = all.iter().cycle().skip(sender);
                let answer = match sender % 2 {
                    0 => {
                        let ask = || Outcome::of(&mut over_nats);
                        let answer = watch("it is answered", ask, |it| it.code != Some(5));
                        answer.assert_error(0, &[]);
                        answer.stdout
                    }
                    // A client whose coordinator is gone asks the next.
                    _ => repeated(|| submit(turns.next().unwrap(), "k", "@job.json")).body,
                };
                answered.send(serde_json::from_str::<Submitted>(&answer).expect(&answer)).unwrap();
            });
        }
        // It is frozen first, so that requests are lost in it, however slowly they start.
        signal(cluster.pid(&leader), Signal::STOP);
        start.wait();
        let first = answers.recv().unwrap();
        cluster.kill(&leader);
        answered.send(first).unwrap();
    });

    let answers: Vec<_> = answers.try_iter().collect();
    let id = answers[0].id;
    assert_eq!(answers.iter().filter(|answer| answer.id == id).count(), SENDERS);
    assert!(answers.iter().filter(|answer| !answer.existing).count() <= 1);
    cluster.succeeds(&id.to_string());
    assert_eq!(cluster.notes("ran", 1), ["once"]);
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls", "--all"]).len(), 3);
    assert_eq!(early().json(200)["id"], before);

    cluster.write("other.yaml", "run: echo other");
    repeated(|| submit(follower, "k", "@other.yaml")).refuses(
        409,
        Some("Idempotency-Key"),
        &format!("job {id}"),
    );
    cluster.run(&["submit", "--key", "k", "other.yaml"]).assert_error(2, &["different spec"]);

    // The stream that began under the old leader never broke.
    cluster.open_gate("after");
    assert_eq!(output.map(|page| text_of(&page)).collect::<String>(), "after\n");
}
