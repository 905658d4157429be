//! Other programs as clients: schemathesis, the Python package, and the workflow examples.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use godwit_events::api::{JobState, JobView};
use rustix::process::Signal;
use serde_json::json;

use super::curl::Web;
use crate::cluster::{Cluster, Outcome, isolated, watch};
use crate::examples::{example, repository};

/// The programs of an environment that `./x` installs.
fn installed(name: &str) -> Option<PathBuf> {
    let tools = env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    let prefix = tools.join("envs").join(name);
    if !prefix.join(".installed").exists() {
        assert!(env::var_os("CI").is_none(), "run scripts/install-env.sh {name}");
        eprintln!("skipped: this test needs scripts/install-env.sh {name}");
        return None;
    }
    Some(prefix.join("bin"))
}

/// A command that can import the package.
fn python(program: &Path, cluster: &Cluster) -> Command {
    let mut command = isolated(program, &cluster.scratch());
    command.env("PYTHONPATH", repository().join("integrations/python/src"));
    command.envs([("PYTHONDONTWRITEBYTECODE", "1"), ("no_proxy", "*")]);
    command
}

#[test]
fn schemathesis_finds_no_server_error_and_no_answer_that_the_document_does_not_allow() {
    let Some(bin) = installed("clients") else { return };
    let mut cluster = Cluster::start("--nodes 1 --node-timeout 1h");
    let job = cluster.submit(json!({"run": "echo output; save 1", "checkpoint": {}}));
    cluster.succeeds(&job);
    // The jobs that it makes up must never run.
    cluster.kill("node-1");
    let web = Web::of(&cluster);
    let fuzz = |more: &[&str]| {
        let mut run = isolated(bin.join("schemathesis"), &cluster.scratch());
        run.args(["run", &format!("{}/v1/openapi.json", web.url), "--seed=1", "--max-examples=10"]);
        run.args(["--phases=coverage,fuzzing", "--generation-database=none", "--no-shrink"]);
        run.arg("--checks=not_a_server_error,content_type_conformance,response_schema_conformance");
        run.args(["--suppress-health-check=all", "--request-timeout=90", "--no-color"]).args(more);
        run.args(["-H", &format!("Authorization: Bearer {}", web.token)]).env("no_proxy", "*");
        let ran = Outcome::of(&mut run);
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    };
    // It would revoke its own token, and then reach nothing else.
    fuzz(&["--exclude-name", "DELETE /v1/tokens/{name}"]);

    // The names that it makes up find nothing, so it is also given a real job and node.
    cluster.write("schemathesis.toml", "[parameters]\n'path.job' = '1'\n'path.node' = 'node-1'\n");
    fuzz(&["--include-path-regex", r"\{(job|node)\}"]);
    let events = cluster.ok(&["events", "--raw"]);
    assert!(events.contains("node_drained") || events.contains("node_noticed"), "{events}");
    assert!(!cluster.log("coordinator-1").contains("panicked"));
}

#[test]
fn the_python_client_passes_its_tests_against_a_cluster() {
    let Some(bin) = installed("clients") else { return };
    let cluster = Cluster::start("--coordinators 3 --nodes 1 --node-timeout 60s");
    let mut tests = python(&bin.join("python"), &cluster);
    tests.arg(repository().join("cli/tests/it/http/test_client.py"));
    let ran = Outcome::of(tests.env("GODWIT_CONFIG", cluster.dir().join("client.toml")));
    assert!(ran.code == Some(0) && ran.stderr.ends_with("\nOK\n"), "{}", ran.stderr);
}

/// Notes each run. The first fails, and the others wait until the gate `finish` is open.
fn flaky_script(cluster: &Cluster) -> String {
    format!(
        "SCRATCH={}; . $SCRATCH/job.sh; note runs $GODWIT_JOB_ID; echo hello from $GODWIT_JOB_ID; \
         [ $GODWIT_JOB_ID != 1 ] && gate finish",
        cluster.scratch().display()
    )
}

#[track_caller]
fn logs(cluster: &Cluster, name: &str, words: &str) {
    watch(&format!("{name} says {words}"), || cluster.log(name), |log| log.contains(words));
}

#[test]
fn the_argo_script_attaches_starts_afresh_and_cancels_when_it_is_stopped() {
    let Some(bin) = installed("clients") else { return };
    let mut cluster = Cluster::start("--nodes 1");
    let extract = "import sys, yaml
print(yaml.safe_load(open(sys.argv[1]))['spec']['templates'][0]['script']['source'])";
    let mut reader = python(&bin.join("python"), &cluster);
    let source = Outcome::of(reader.args(["-c", extract, &example("argo/godwit-job.yaml")]));
    cluster.write("step.py", source.stdout);
    let (url, token) = (Web::of(&cluster).url, cluster.ok(&["token", "add", "argo"]));
    let job = json!({"run": flaky_script(&cluster)}).to_string();
    let step = |cluster: &Cluster| {
        let mut step = python(&bin.join("python"), cluster);
        step.args(["-u", "step.py"]).env("KEY", "argo-1-train");
        step.envs([("GODWIT_URL", &url), ("GODWIT_TOKEN", &token), ("JOB", &job)]);
        step
    };

    Outcome::of(&mut step(&cluster)).assert_error(1, &["job 1 failed"]);
    cluster.spawn("killed", step(&cluster));
    logs(&cluster, "killed", "hello from 2");
    cluster.kill("killed");
    cluster.spawn("stopped", step(&cluster));
    logs(&cluster, "stopped", "attached to job 2\nhello from 2");
    assert_eq!(cluster.stop("stopped", Signal::TERM).code(), Some(143));
    cluster.ends("2", JobState::Cancelled);

    cluster.open_gate("finish");
    for words in ["started job 3", "attached to job 3"] {
        let ran = Outcome::of(&mut step(&cluster));
        assert!(ran.code == Some(0) && ran.stdout.contains(words), "{ran:#?}");
    }
    assert_eq!(cluster.notes("runs", 3), ["1", "2", "3"]);
}

#[test]
#[ignore = "needs Airflow; ./x test-slow runs it"]
fn airflow_retries_afresh_and_cancels_when_its_task_is_stopped() {
    let bin = installed("airflow").expect("Airflow is installed");
    let mut cluster = Cluster::start("--nodes 1");
    let token = cluster.ok(&["token", "add", "airflow"]);
    let link = json!({"conn_type": "generic", "host": Web::of(&cluster).url, "password": token});
    let params = json!({"run": flaky_script(&cluster)}).to_string();
    let dags = cluster.scratch().join("dags");
    for name in ["godwit_operator.py", "nightly.py"] {
        cluster
            .write(&format!("dags/{name}"), fs::read(example(&format!("airflow/{name}"))).unwrap());
    }
    cluster.write("dags/forms.py", include_str!("forms_dag.py"));
    cluster.write("dags/job.yaml", "run: echo file {{ ds }}.yaml\n");
    let airflow = |cluster: &Cluster, words: &[&str]| {
        let mut airflow = python(&bin.join("airflow"), cluster);
        airflow.args(words).env("AIRFLOW_HOME", cluster.scratch()).env("PYTHONUNBUFFERED", "1");
        airflow.env("AIRFLOW__CORE__DAGS_FOLDER", &dags).env("AIRFLOW__CORE__LOAD_EXAMPLES", "0");
        airflow.env("AIRFLOW_CONN_GODWIT_DEFAULT", link.to_string());
        airflow
    };
    Outcome::of(&mut airflow(&cluster, &["db", "migrate"])).assert_error(0, &[]);
    let run = ["dags", "test", "nightly", "2025-01-01", "--conf", &params];

    cluster.spawn("airflow", airflow(&cluster, &run));
    logs(&cluster, "airflow", "job 1 failed");
    logs(&cluster, "airflow", "hello from 2");
    crate::cluster::signal(cluster.pid("airflow"), Signal::TERM);
    cluster.ends("2", JobState::Cancelled);
    logs(&cluster, "airflow", "hello from 3");
    cluster.open_gate("finish");
    logs(&cluster, "airflow", "state=success");
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls", "--all"]).len(), 3);

    let forms = Outcome::of(&mut airflow(&cluster, &["dags", "test", "forms", "2025-01-01"]));
    assert_eq!(forms.code, Some(0), "{}{}", forms.stdout, forms.stderr);
    let mut said = Vec::from_iter(["4", "5", "6", "7"].map(|job| cluster.ok(&["logs", job])));
    said.sort();
    assert_eq!(
        said,
        ["file", "mapped", "mapping", "text"].map(|it| format!("{it} 2025-01-01.yaml\n"))
    );
}
