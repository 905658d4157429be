//! Bad requests, and the routes that manage the cluster.

use serde_json::json;

use super::curl::Web;
use crate::cluster::Cluster;

#[test]
fn a_bad_request_is_told_its_fault_and_a_good_one_manages_the_cluster() {
    let cluster = Cluster::start("--nodes 1");
    let web = Web::of(&cluster);
    for (request, body, status, field, words) in [
        ("POST /v1/jobs", "run: x\ngpuz: 2", 400, Some("gpuz"), "line 2"),
        ("POST /v1/jobs", "", 400, None, "run: COMMAND"),
        ("POST /v1/jobs", "# A job.run: x", 400, None, "--data-binary"),
        ("POST /v1/jobs", "run: x\nworkdir: .", 400, Some("workdir"), "/v1/workdirs"),
        ("POST /v1/jobs?resume_from=9@", "run: x", 400, Some("resume_from"), "after the @"),
        ("POST /v1/jobs?workdir=abc", "run: x", 400, Some("workdir"), "hexadecimal"),
        ("GET /v1/jobs?state=running", "", 400, Some("state"), "takes states,"),
        ("GET /v1/jobs?states=done", "", 400, Some("states[0]"), "succeeded"),
        ("GET /v1/jobs?limit=ten", "", 400, Some("limit"), "number"),
        ("GET /v1/jobs?limit=1&limit=2", "", 400, Some("limit"), "twice"),
        ("GET /v1/jobs?tenant=a.b", "", 400, Some("tenant"), "not a valid"),
        ("GET /v1/jobs/%ff", "", 400, None, "UTF-8"),
        ("GET /v1/jobs/7", "", 404, None, "7"),
        ("GET /v1/events?after=99999", "", 400, Some("after"), "past the newest"),
        ("POST /v1/events", "[]", 400, Some("event"), "batch"),
        ("POST /v1/cancel", "7", 400, None, "JSON object"),
        ("POST /v1/nodes/node-1/preempt", "", 400, Some("within"), "missing"),
        ("POST /v1/nodes/node-1/drain", r#"{"node": "other"}"#, 400, Some("node"), "twice"),
        ("POST /v1/nodes/node-1/drain?within=1m", "", 400, Some("within"), "JSON body"),
        ("POST /v1/nodes/a.%3E/drain", "", 400, Some("node"), "not a valid"),
        ("PUT /v1/tenants", "tenants: {a: {wieght: 2}}", 400, Some("tenants.a.wieght"), "weight"),
        ("DELETE /v1/jobs/7", "", 405, None, "openapi.json"),
        ("GET /v1/job", "", 404, None, "openapi.json"),
    ] {
        web.send(request, &["--data-binary", body]).refuses(status, field, words);
    }
    assert_eq!(web.get("/v1/cluster")["jobs"]["pending"], 0);

    assert_eq!(web.post("/v1/plan", "run: x\ngpus: 8").json(200)["starts_now"], true);
    assert_eq!(web.post("/v1/nodes/node-1/drain", "").json(200)["state"], "drained");
    assert_eq!(web.post("/v1/jobs", "run: x\nlabels: {a: b}").json(201)["id"], 1);
    assert_eq!(web.get("/v1/jobs?states=Failed,PENDING")["jobs"][0]["id"], 1);
    assert_eq!(web.get("/v1/jobs/1/why")["state"], "pending");
    assert_eq!(web.post("/v1/suspend", r#"{"selector": "a=b"}"#).json(200)["changed"], json!([1]));
    assert_eq!(web.post("/v1/nodes/node-1/uncordon", "").json(200)["state"], "ready");
    let card = web.post("/v1/nodes/node-1/gpus/3/quarantine", r#"{"reason": "hot"}"#).json(200);
    assert!(card["gpus"][3]["quarantine"].as_str().unwrap().contains("hot"));
    web.send("PATCH /v1/policy", &["-d", r#"{"name": "fifo"}"#]).json(200);
    assert_eq!(web.get("/v1/policy")["name"], "fifo");
    web.send("PUT /v1/tenants", &["--data-binary", "tenants:\n  vision: {limit: 4}"]).json(200);
    let tenants = web.get("/v1/tenants")["tenants"].clone();
    assert!(tenants.as_array().unwrap().iter().any(|tenant| tenant["name"] == "vision"));
}
