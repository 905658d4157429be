//! Who may run a command inside a job.

use godwit_events::AttemptId;
use serde_json::{Value, json};

use super::site::Site;

fn start(job: &str, rank: usize, trace: &str) -> Value {
    let program = json!({"args": ["touch", trace]});
    json!({
        "attempt": AttemptId { job: serde_json::from_str(job).unwrap(), number: 1 }, "rank": rank,
        "session": uuid::Uuid::new_v4(), "step": {"start": {"program": program}},
    })
}

#[tokio::test]
async fn only_its_tenant_an_admin_and_its_own_launchers_node_can_enter_a_job() {
    let mut site = Site::start();
    ["n1", "n2"].iter().for_each(|node| site.start_agent(node));
    let trace = site.cluster.scratch().join("entered");
    let trace = trace.to_str().unwrap();
    for run_on in ["all", "first"] {
        let file = format!("run: sleep 600\nnodes: 2\ngpus_per_node: 1\nrun_on: {run_on}");
        site.cluster.write("job.yaml", file);
        let job = site.ok_as("red", &["submit", "-q", "job.yaml"]);
        let job = job.trim();
        let nodes = crate::cluster::until("it runs", || {
            let view: Value =
                serde_json::from_str(&site.ok_as("red", &["status", job, "--json"])).unwrap();
            let attempt = &view["attempts"][0];
            let node = |rank: usize| attempt["members"][rank]["node"].as_str().unwrap().to_owned();
            (attempt["state"] == "running").then(|| [node(0), node(1)]).ok_or(view.to_string())
        });
        assert_eq!(site.ok_as("red", &["exec", job, "echo", "own"]), "own\n");
        assert_eq!(site.cluster.ok(&["exec", "--tenant", "red", job, "echo", "admin"]), "admin\n");
        site.run_as("blue", &["exec", job, "touch", trace]).assert_error(2, &["no job"]);

        let blue = site.connect("tenants/blue.toml").await;
        let answer =
            blue.ask("godwit.v1.api.blue.exec", "_INBOX.tenant.blue", start(job, 0, trace));
        assert_eq!(answer.await["error"]["code"], "not_found");
        for (rank, node) in nodes.iter().enumerate() {
            let may = run_on == "first" && rank == 0;
            let step = start(job, 1 - rank, if may { "allowed" } else { trace });
            let agent = site.connect(&format!("agents/{node}.toml")).await;
            let (subject, inbox) =
                (format!("godwit.v1.node.{node}.exec"), format!("_INBOX.node.{node}"));
            let answer = agent.ask(&subject, &inbox, step).await;
            assert_eq!(answer["error"]["code"] == "forbidden", !may, "{answer}");
        }
        site.ok_as("red", &["cancel", job]);
    }
    assert!(!std::path::Path::new(trace).exists());
}
