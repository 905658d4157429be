//! Who may do what over HTTP.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::curl::Web;
use crate::cluster::{Cluster, Outcome, watch};

const HEADER: Option<&str> = Some("Authorization");

#[test]
fn a_token_is_held_to_its_role_and_tenant_on_every_coordinator_until_it_is_revoked() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 0 --snapshot-bytes 8Ki");
    let all = Web::all(&cluster);
    let admin = &all[0];
    let add = |words: &str| {
        let words: Vec<_> = ["token", "add"].into_iter().chain(words.split(' ')).collect();
        all[1].bearing(&cluster.ok(&words))
    };
    let (red, blue) = (add("red-ci --tenant red"), add("blue-ci --tenant blue"));
    let (reader, observer) = (add("eye --tenant red --role Reader"), add("wall --role observer"));
    for web in &all {
        assert_eq!(web.bearing(&red.token).get("/v1/whoami")["tenant"], "red");
    }
    cluster.run(&["token", "add", "wall"]).assert_error(2, &["there is a token wall"]);
    let confined = ["token", "add", "boss", "--role", "admin", "--tenant", "red"];
    cluster.run(&confined).assert_error(2, &["every tenant"]);

    assert_eq!(red.post("/v1/jobs", "run: echo hush").json(201)["id"], 1);
    for path in ["", "/why", "/logs", "/events", "/checkpoints"] {
        reader.get(&format!("/v1/jobs/1{path}"));
        observer.get(&format!("/v1/jobs/1{path}?tenant=red"));
        blue.send(&format!("GET /v1/jobs/1{path}"), &[]).json(404);
    }
    blue.post("/v1/jobs/1/cancel", "").json(404);
    blue.send("GET /v1/jobs/1?tenant=red", &[]).refuses(403, Some("tenant"), "cannot act as red");
    for path in ["jobs", "top", "usage"] {
        blue.send(&format!("GET /v1/{path}?all_tenants"), &[]).json(403);
    }
    assert!(!blue.get("/v1/events").to_string().contains("red"));
    red.send("GET /v1/tokens", &[]).refuses(403, None, "observer or admin");
    red.post("/v1/tokens", r#"{"name": "mine", "role": "admin"}"#).refuses(403, None, "role admin");
    every_route_needs_a_token_and_no_change_is_open_to(&[&reader, &observer]);

    let brief = json!({"name": "brief", "role": "reader", "tenant": "red", "lifetime": "1ms"});
    let brief = admin.post("/v1/tokens", &brief.to_string()).json(201);
    let brief = admin.bearing(brief["secret"].as_str().unwrap());
    let whoami = |web: &Web| web.send("GET /v1/whoami", &[]);
    watch("it expires", || whoami(&brief), |it| it.status != 200).refuses(401, HEADER, "expired");

    let stream = all[2].bearing(&blue.token).follow("/v1/events", None);
    cluster.ok(&["token", "revoke", "blue-ci"]);
    assert_eq!(stream.last().unwrap()["error"]["code"], "unauthorized");
    for web in all.iter().map(|web| web.bearing(&blue.token)) {
        watch("it is refused", || whoami(&web), |it| it.status != 200)
            .refuses(401, HEADER, "revoked");
    }

    let padding = json!({"run": format!("{:20000}", "true")}).to_string();
    admin.post("/v1/jobs", &padding).json(201);
    watch("a snapshot", || cluster.log("coordinator-1"), |log| log.contains("a snapshot of"));
    let listed: Value = cluster.json(&["token", "ls"]);
    cluster.stop("dev", Signal::TERM);
    cluster.start_dev("");
    assert_eq!(cluster.json::<Value>(&["token", "ls"]), listed);
    let again = Web::of(&cluster);
    assert_eq!(again.token, admin.token);
    assert_eq!([&red, &blue].map(|it| whoami(&again.bearing(&it.token)).status), [200, 401]);

    let kept = |text: &str| {
        Outcome::of(Command::new("grep").args(["-rqF", "--", text]).arg(cluster.dir())).code
    };
    assert_eq!([kept("red-ci"), kept(&red.token)], [Some(0), Some(1)]);
}

/// From the document, so that a new route is tried too.
fn every_route_needs_a_token_and_no_change_is_open_to(read_only: &[&Web]) {
    let nobody = read_only[0].bearing("");
    let document = nobody.get("/v1/openapi.json");
    for (path, methods) in document["paths"].as_object().unwrap() {
        let filled =
            |part: &'_ str| if part.starts_with('{') { "1".into() } else { part.to_owned() };
        let path = path.split('/').map(filled).collect::<Vec<_>>().join("/");
        for method in methods.as_object().unwrap().keys() {
            let request = format!("{} {path}", method.to_uppercase());
            let answer = nobody.send(&request, &[]);
            answer.refuses(401, HEADER, "godwit token add");
            assert!(answer.headers.contains("www-authenticate: bearer"));
            let body = match request.as_str() {
                _ if method == "get" => continue,
                "POST /v1/plan" => continue,
                "POST /v1/nodes/1/preempt" => r#"{"within": "1m"}"#,
                "POST /v1/tokens" => r#"{"name": "a", "role": "admin"}"#,
                "POST /v1/cluster/transfer-leader" => r#"{"to": "a"}"#,
                _ => "",
            };
            for web in read_only {
                web.send(&request, &["-d", body]).refuses(403, None, "needs the role");
            }
        }
    }
}
