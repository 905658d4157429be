//! Jobs over HTTP: files in, and output, checkpoints and events out.

use std::{env, fs};

use godwit_events::api::JobState;
use serde_json::{Value, json};

use super::curl::{Web, text_of};
use crate::cluster::{Cluster, Outcome, isolated, watch};
use crate::examples::repository;

#[test]
fn a_job_can_be_taken_from_start_to_finish_with_curl() {
    let cluster = Cluster::start("");
    let web = Web::of(&cluster);
    let link = format!("{}/#token={}", web.url, web.token);
    watch("dev prints its link", || cluster.log("dev"), |log| log.contains(&link));
    the_published_document_is_the_one_served(&web);
    a_key_gives_one_job_unless_that_failed(&cluster, &web);
    any_tar_becomes_the_workdir(&cluster, &web);
    output_resumes_from_any_message(&cluster, &web);
    a_checkpoint_comes_as_a_tar_or_not_at_all(&cluster, &web);
    cloudevents_go_in_and_come_out(&cluster, &web);
    lists_come_in_pages(&web);
}

fn the_published_document_is_the_one_served(web: &Web) {
    let served = web.bearing("").get("/v1/openapi.json");
    let served = serde_json::to_string_pretty(&served).unwrap() + "\n";
    let file = repository().join("docs/openapi.json");
    if env::var_os("UPDATE").is_some() {
        fs::write(&file, &served).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == served, "run this test with UPDATE=1");
}

fn shell(cluster: &Cluster, script: &str) {
    Outcome::of(isolated("sh", &cluster.scratch()).args(["-euc", script])).assert_error(0, &[]);
}

fn a_key_gives_one_job_unless_that_failed(cluster: &Cluster, web: &Web) {
    const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let submit = |query: &str, key: &str, file: &str| {
        let (key, trace) = (format!("Idempotency-Key: {key}"), format!("traceparent: {TRACE}"));
        web.send(
            &format!("POST /v1/jobs{query}"),
            &["-H", &key, "-H", &trace, "--data-binary", file],
        )
    };
    let first = submit("", "k", "\u{feff}name: a/b?c\r\nrun: exit 3\r\n");
    let id = first.keyed_job();
    assert!(first.headers.contains(&format!("location: /v1/jobs/{id}")), "{first:#?}");
    cluster.ends(&id.to_string(), JobState::Failed);
    assert_eq!(web.get("/v1/jobs/a%2Fb%3Fc")["exit_code"], 3);
    assert_eq!(web.get(&format!("/v1/jobs/{id}/events"))["events"][0]["traceparent"], TRACE);

    let as_json = r#"{"run": "exit 3", "name": "a/b?c"}"#;
    assert_eq!(submit("", "\"k\"", as_json).json(200)["id"], id);
    submit("", "k", "run: exit 4").refuses(409, Some("Idempotency-Key"), "different spec");

    let rerun = format!("?rerun_failed&request={}", uuid::Uuid::new_v4());
    let second = submit(&rerun, "k", as_json).json(201)["id"].clone();
    assert_ne!(second, id);
    cluster.ends(&second.to_string(), JobState::Failed);
    assert_eq!(submit(&rerun, "k", as_json).json(201)["id"], second);
}

fn any_tar_becomes_the_workdir(cluster: &Cluster, web: &Web) {
    cluster.write("w/src/deep/large", vec![b'x'; 1_200_000]);
    shell(
        cluster,
        "tar -cf dot.tar -C w . && tar -cf bare.tar -C w src/deep/large; gzip -k dot.tar",
    );
    for tar in ["@dot.tar", "@bare.tar"] {
        let workdir = web.post("/v1/workdirs", tar).json(200)["workdir"].clone();
        let path = format!("/v1/jobs?workdir={}", workdir.as_str().unwrap());
        let job = web.post(&path, "workdir: .\nrun: wc -c <src/deep/large").json(201)["id"].clone();
        let follow = format!("GET /v1/jobs/{job}/logs?follow");
        assert_eq!(web.send(&follow, &["-H", "Accept: text/plain"]).body, "1200000\n");
    }
    web.post("/v1/workdirs", "@dot.tar.gz").refuses(400, None, "not a compressed one");
}

fn output_resumes_from_any_message(cluster: &Cluster, web: &Web) {
    // The gate cuts a character in two, and the large part is several chunks of the bus.
    let run = r#"
        [ $GODWIT_NODE_RANK = 0 ] || { echo other >&2; exit; }
        [ $GODWIT_ATTEMPT = 1 ] || { seq 200000; exit; }
        printf '\n\nid: 0\rdata: \350\252'; gate rest; printf '\236\n'; exit 1"#;
    let job = cluster.submit(json!({"gpus": 16, "retries": 1, "run": run}));
    let path = format!("/v1/jobs/{job}/logs?rank=0");
    let mut messages = web.follow(&path, None);
    assert_eq!(text_of(&messages.next().unwrap()), "\n\nid: 0\rdata: ");
    let last_id = messages.last_id.clone();
    drop(messages);

    cluster.open_gate("rest");
    let pages: Vec<_> = web.follow(&path, last_id.as_deref()).collect();
    let numbers: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    assert!(pages.iter().map(text_of).collect::<String>() == format!("語\n{numbers}"));
    assert_eq!(pages.last().unwrap()["ended"], true);

    let page = web.get(&format!("/v1/jobs/{job}/logs?attempt=2&rank=1"));
    let only = &page["output"][0];
    assert_eq!((&only["stream"], &only["text"]), (&json!("stderr"), &json!("other\n")));
    let all = web.send(&format!("GET /v1/jobs/{job}/logs"), &["-H", "Accept: text/plain"]).body;
    assert!(all.contains("other\n") && all.contains("\n200000\n"));
    web.send(&format!("GET /v1/jobs/{job}/logs?rank=2"), &[]).refuses(404, Some("rank"), "has 2");
    let elsewhere = format!("GET /v1/jobs/1/logs?after={}", last_id.unwrap());
    web.send(&elsewhere, &[]).refuses(400, Some("after"), "job 1");
}

fn a_checkpoint_comes_as_a_tar_or_not_at_all(cluster: &Cluster, web: &Web) {
    let long = "n".repeat(120);
    shell(cluster, &format!("mkdir -p c/{long}/empty; seq 1300000 >c/big; ln -s big c/link"));
    cluster.write(&format!("c/{long}/small"), "a rare string");
    let run = r#"cd $GODWIT_CHECKPOINT_DIR; cp -a $SCRATCH/c one; : >one/DONE; gate saved"#;
    let job = cluster.submit(json!({"run": run, "checkpoint": {}}));
    cluster.committed(&job, "one");
    let download = || web.send(&format!("GET /v1/jobs/{job}/checkpoints/latest"), &["-o", "c.tar"]);
    assert_eq!(download().status, 200);
    shell(cluster, "mkdir got; tar -xf c.tar -C got; rm got/DONE; diff -r --no-dereference c got");

    let [piece] = cluster.stored_with("a rare string").try_into().unwrap();
    let damaged = fs::read_to_string(&piece).unwrap().replace("a rare", "a raRe");
    fs::write(piece, damaged).unwrap();
    assert_eq!(download().status, 0);
    // If the leader was slow and was asked twice, the answer lists the job as unchanged.
    web.post(&format!("/v1/jobs/{job}/cancel"), "").json(200);
    cluster.ends(&job, godwit_events::api::JobState::Cancelled);
}

fn cloudevents_go_in_and_come_out(cluster: &Cluster, web: &Web) {
    // A stream that has had no event still says where to go on from.
    let mut quiet = web.follow("/v1/events?after=now", None);
    quiet.message().unwrap();
    let event = json!({
        "specversion": "1.0", "source": "/ci", "id": "1", "type": "godwit.v1.job.submit",
        "data": {"run": "true"},
    });
    let accepted = web.post("/v1/events", &event.to_string()).json(200);
    assert_eq!(accepted["type"], "godwit.v1.request.accepted");
    let job = accepted["data"]["job"].clone();
    cluster.succeeds(&job.to_string());

    let binary = |id: &str, data: &str| {
        let id = format!("ce-id: {id}");
        let headers =
            [&id, "ce-specversion: 1.0", "ce-source: /ci", "ce-type: godwit.v1.job.submit"];
        let headers = headers.into_iter().chain(["Content-Type: application/json"]);
        let flags: Vec<_> = headers.flat_map(|header| ["-H", header]).chain(["-d", data]).collect();
        web.send("POST /v1/events", &flags)
    };
    assert_eq!(binary("1", r#"{"run": "true"}"#).json(200), accepted);
    binary("2", r#"{"run": "true", "gpu": 1, "gpuz": 2}"#).json(400);

    let resumed = web.follow("/v1/events?after=now", quiet.last_id.as_deref());
    let streamed: Vec<Value> = resumed
        .filter(|event| event["data"]["job"] == job && *event != accepted)
        .take_while(|event| event["type"] != "godwit.v1.job.succeeded")
        .collect();
    let paged = web.get(&format!("/v1/jobs/{job}/events"));
    assert_eq!(streamed[0]["type"], "godwit.v1.job.submitted");
    assert_eq!(streamed, paged["events"].as_array().unwrap()[..streamed.len()]);
}

fn lists_come_in_pages(web: &Web) {
    let ids = |page: &Value| -> Vec<_> {
        page["jobs"].as_array().unwrap().iter().map(|job| job["id"].clone()).collect()
    };
    let whole = ids(&web.get("/v1/jobs?states=succeeded&states=failed"));
    let (mut paged, mut after) = (Vec::new(), String::new());
    loop {
        let page = web.get(&format!("/v1/jobs?states=succeeded,failed&limit=2{after}"));
        assert!(ids(&page).len() <= 2);
        paged.extend(ids(&page));
        let Some(next) = page["next"].as_u64() else { break };
        after = format!("&after={next}");
    }
    assert!(whole.len() > 4 && paged == whole, "{paged:?} and {whole:?}");
    assert_eq!(web.get("/v1/replay?at=1")["seq"], 1);
    assert_eq!(ids(&web.get("/v1/replay?at=2999-01-01T00:00:00Z"))[0], whole[0]);
}

#[test]
fn a_kubeflow_manifest_is_taken_with_its_warnings() {
    let cluster = Cluster::start("--nodes 1");
    let web = Web::of(&cluster);
    let submitted = web.post("/v1/jobs", crate::kubeflow::MANIFEST).json(201);
    assert!(submitted["warnings"].to_string().contains("priorityClassName"), "{submitted}");
    assert_eq!(web.get("/v1/jobs/bert")["spec"]["gpus"], "2..8");
    let backwards = crate::kubeflow::MANIFEST.replace("minReplicas: 1", "minReplicas: 9");
    web.post("/v1/jobs", &backwards).refuses(400, Some("spec.elasticPolicy.minReplicas"), "line 5");
}
