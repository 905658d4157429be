//! Two tenants on one node, under an agent that is root and is set up as in production.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use godwit_events::api::{JobState, JobView, NodeState};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome, is_alive, watch};

const TENANTS: &str = "tenants: {speech: {user: '1800000001'}, vision: {}}";

fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root");
        eprintln!("skipping: only an agent that is root has walls");
    }
    is_root
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

struct Shared {
    cluster: Cluster,
    speech: String,
    vision: String,
}

impl Shared {
    fn start() -> Self {
        let cluster = Cluster::start("--nodes 0");
        set_mode(&cluster.scratch(), 0o1777);
        cluster.write("tenants.yaml", TENANTS);
        cluster.ok(&["tenant", "apply", "tenants.yaml"]);
        let settings = format!(
            "name = 'shared'\nnats = '{}'\ndata_dir = 'node'\nsecrets_dir = 'secrets'\n\
             address = '127.0.0.1'\nsimulate_gpus = 2",
            cluster.url_of("node", "shared")
        );
        set_mode(&cluster.write("agent.toml", settings), 0o600);
        cluster.write("secrets/speech/hub", "hunter2\n");
        set_mode(&cluster.scratch().join("secrets"), 0o700);
        let [speech, vision] = ["speech", "vision"].map(|name| cluster.url_of("tenant", name));
        let mut shared = Self { cluster, speech, vision };
        shared.start_agent();
        shared.cluster.node_becomes("shared", NodeState::Ready);
        shared
    }

    fn start_agent(&mut self) {
        self.cluster.spawn("shared", self.cluster.command(&["agent", "--config", "agent.toml"]));
    }

    #[track_caller]
    fn ok(&self, login: &str, args: &[&str]) -> String {
        let outcome = Outcome::of(self.cluster.command(args).env("GODWIT_NATS", login));
        assert_eq!(outcome.code, Some(0), "godwit {args:?}: {outcome:#?}");
        outcome.stdout
    }

    fn submit(&self, login: &str, mut job: Value) -> String {
        job["run"] = format!(". \"$SCRATCH/job.sh\"\n{}", job["run"].as_str().unwrap()).into();
        job["env"]["SCRATCH"] = self.cluster.scratch().to_str().into();
        self.cluster.write("job.json", job.to_string());
        self.ok(login, &["submit", "-q", "job.json"]).trim().to_owned()
    }

    #[track_caller]
    fn until(&self, login: &str, job: &str, holds: impl Fn(&JobView) -> bool) -> JobView {
        let status = || serde_json::from_str(&self.ok(login, &["status", job, "--json"])).unwrap();
        watch(&format!("job {job} moves on"), status, holds)
    }

    /// Waits for the job to end so, and gives its output.
    #[track_caller]
    fn ends(&self, login: &str, job: &str, state: JobState) -> String {
        let ended = self.until(login, job, |job| job.state.is_finished());
        let output = self.ok(login, &["logs", job]);
        assert_eq!(ended.state, state, "{ended:#?}\n{output}");
        output
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.cluster.stop("shared", Signal::KILL);
        let disk = self.cluster.scratch().join("node");
        godwit_worker_agent::stop_jobs(&disk, std::time::Duration::ZERO).unwrap();
    }
}

#[test]
fn a_job_finds_nothing_of_the_agents_or_of_another_tenants() {
    if !is_root() {
        return;
    }
    let shared = Shared::start();
    let (cluster, speech, vision) = (&shared.cluster, &shared.speech, &shared.vision);
    cluster.write("project/code", "private code");
    let victim = json!({"workdir": "project", "secrets": {"TOKEN": "hub"}, "run": "
        [ $TOKEN = hunter$((1 + 1)) ] && [ $(id -u) = 1800000001 ] || exit 1
        echo private output; save 1; note folder $(dirname $PWD); note pids $$; gate end"});
    let victim = shared.submit(speech, victim);
    shared.until(speech, &victim, |job| !job.checkpoints.is_empty());
    let (folder, pid) = (cluster.notes("folder", 1).remove(0), cluster.job_pids(1)[0]);

    let (agent, scratch, dev) = (cluster.pid("shared"), cluster.scratch(), cluster.dir());
    let mut places = ["work/code", "checkpoints/step-1/weights", "agent/output"]
        .map(|name| Path::new(&folder).join(name))
        .to_vec();
    places.extend(["agent.toml", "secrets/speech/hub"].map(|name| scratch.join(name)));
    places.extend([pid, agent].map(|pid| format!("/proc/{pid}/environ").into()));
    places.extend(["weights of step 1", "private code"].map(|t| cluster.stored_with(t).remove(0)));
    places.push(dev.join("client.toml"));
    assert!(places.iter().all(|place| fs::read(place).is_ok()), "{places:#?}");
    let places: Vec<_> = places.iter().map(|place| place.to_str().unwrap()).collect();
    let prowler = json!({"run": format!("exec 2>/dev/null
        for place in {}; do cat $place >/dev/null && echo read $place; done
        for pid in {pid} {agent}; do kill $pid && echo killed $pid; done
        env | cat - /proc/{agent}/cmdline | grep -a nats://; echo tried", places.join(" "))});
    let prowler = shared.submit(vision, prowler);
    assert_eq!(shared.ends(vision, &prowler, JobState::Succeeded), "tried\n");

    assert!(is_alive(pid));
    cluster.open_gate("end");
    assert_eq!(shared.ends(speech, &victim, JobState::Succeeded), "private output\n");
    let mut search = std::process::Command::new("grep");
    let found = Outcome::of(search.args(["-rlF", "hunter2"]).arg(dev).arg(scratch.join("node")));
    assert_eq!(found.stdout, "");

    let borrower = shared.submit(vision, json!({"secrets": {"TOKEN": "hub"}, "run": "true"}));
    shared.ends(vision, &borrower, JobState::Failed);
    assert!(shared.ok(vision, &["status", &borrower]).contains("secrets/vision/hub"));
}

#[test]
fn a_walled_job_outlives_its_agent_saves_on_a_signal_and_resumes() {
    if !is_root() {
        return;
    }
    let mut shared = Shared::start();
    let vision = shared.vision.clone();
    let job = json!({"checkpoint": {"signal": "USR1"}, "run": "
        trap 'save 7; exit' USR1; note runs $(id -u) $(resumed)
        [ $GODWIT_ATTEMPT = 2 ] || gate never"});
    let job = shared.submit(&vision, job);
    shared.cluster.notes("runs", 1);
    shared.cluster.kill("shared");
    shared.start_agent();
    shared.ok(&vision, &["suspend", &job]);
    shared.until(&vision, &job, |job| job.state == JobState::Suspended);
    shared.ok(&vision, &["resume", &job]);
    shared.ends(&vision, &job, JobState::Succeeded);
    let runs = shared.cluster.notes("runs", 2);
    let uid = runs[0].strip_suffix(" 0").unwrap();
    assert!(uid != "0" && runs[1] == format!("{uid} 7"), "{runs:?}");
}

#[test]
fn an_agent_refuses_to_leave_its_password_where_jobs_could_read_it() {
    if !is_root() {
        return;
    }
    let cluster = Cluster::start("--nodes 0");
    let url = cluster.url_of("node", "n");
    let agent = |more: &[&str]| {
        let common = ["agent", "--name", "n", "--data-dir", "node", "--address", "127.0.0.1"];
        cluster.run(&[&common[..], &["--simulate-gpus", "0"], more].concat())
    };
    agent(&["--nats", &url]).assert_error(2, &["--nats", "GODWIT_NATS"]);
    set_mode(&cluster.write("open.toml", format!("nats = '{url}'")), 0o644);
    agent(&["--config", "open.toml"]).assert_error(1, &["open.toml", "chmod"]);
}

#[test]
fn a_range_of_uids_is_checked() {
    let cluster = Cluster::unstarted();
    for (range, words) in [("0-5000", "1000"), ("9000-8000", "lower"), ("many", "200000-299999")] {
        let agent = cluster.run(&["agent", "--data-dir", "node", "--job-uids", range]);
        agent.assert_error(2, &["--job-uids", words]);
    }
}
