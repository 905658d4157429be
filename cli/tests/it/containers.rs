//! Jobs with an image, under a real engine. Only the GPUs are simulated.

mod image;
mod walls;

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use godwit_events::api::{JobState, JobView, NodeState};
use rustix::process::Signal;
use serde_json::{Value, json};

use self::image::{Image, ask, empty_registry, engine, processes_with};
use crate::cluster::{Cluster, signal, watch};

/// A cluster whose nodes the test starts, with settings of its choice.
struct Site {
    cluster: Cluster,
    nodes: Vec<String>,
    image: Image,
}

impl Site {
    fn start(image: Image) -> Self {
        let cluster = Cluster::start("--nodes 0");
        fs::set_permissions(cluster.scratch(), Permissions::from_mode(0o1777)).unwrap();
        Self { cluster, nodes: Vec::new(), image }
    }

    /// With nodes on which jobs run as the agent.
    fn with_nodes(names: &[&str]) -> Option<Self> {
        let mut site = Self::start(Image::build()?);
        names.iter().for_each(|name| site.add_node(name, &engine(), "jobs_as_agent = true"));
        Some(site)
    }

    fn add_node(&mut self, name: &str, engine: &str, more: &str) {
        let settings = format!(
            "name = '{name}'\nnats = '{}'\ndata_dir = '{name}'\naddress = '127.0.0.1'\n\
             simulate_gpus = 1\ncontainer_engine = '{engine}'\n{more}",
            self.cluster.url_of("node", name)
        );
        let file = self.cluster.write(&format!("{name}.toml"), settings);
        fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
        self.nodes.push(name.into());
        self.start_agent(name);
        self.cluster.node_becomes(name, NodeState::Ready);
    }

    fn start_agent(&mut self, name: &str) {
        let mut agent = self.cluster.command(&["agent", "--config", &format!("{name}.toml")]);
        agent.env_remove("GODWIT_CONTAINER_ENGINE");
        self.cluster.spawn(name, agent);
    }

    /// Unless it says otherwise, the job has the image and sees the scratch folder.
    fn submit(&self, mut job: Value) -> String {
        let defaults =
            [("image", json!(self.image.name)), ("mounts", json!(self.cluster.scratch()))];
        for (key, value) in defaults {
            job.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        self.cluster.submit(job)
    }

    #[track_caller]
    fn fails(&self, job: Value, words: &str) -> JobView {
        let failed = self.cluster.ends(&self.submit(job), JobState::Failed);
        assert!(failed.reason.as_ref().unwrap().contains(words), "{failed:#?}");
        assert_eq!((failed.failures, failed.interruptions), (1, 0));
        failed
    }

    /// What the job printed to its standard output.
    #[track_caller]
    fn prints(&self, job: Value) -> String {
        let job = self.submit(job);
        self.cluster.succeeds(&job);
        self.cluster.ok(&["logs", &job])
    }

    fn supervisor(&self, node: &str) -> u32 {
        let folder = self.cluster.scratch().join(node).join("attempts");
        let found = processes_with(&format!("--supervise-attempt\0{}", folder.display()));
        assert_eq!(found.len(), 1);
        found[0]
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for node in &self.nodes {
            self.cluster.stop(node, Signal::KILL);
            let disk = self.cluster.scratch().join(node);
            godwit_worker_agent::stop_jobs(&disk, Duration::ZERO).unwrap();
        }
    }
}

#[test]
fn a_job_sees_its_image_workdir_mounts_and_setup_and_keeps_its_status() {
    let Some(site) = Site::with_nodes(&["a"]) else { return };
    let cluster = &site.cluster;
    cluster.write("project/code", "shipped\n");
    let data = cluster.write("my data,1/set", "mounted\n");
    let mount = format!("{}:/data:ro", data.parent().unwrap().display());
    let script = r#"cat /etc/origin code /data/set; echo "$FROM_IMAGE $MADE $ODD"
        touch /data/new 2>/dev/null || echo read only; df --output=size /dev/shm | grep -o "[0-9]*$" | tail -n 1
        touch "$HOME/own"; echo 'KeyError: 5' >&2; exit 7"#;
    let flags = ["--image", &site.image.name, "--mount", &mount, "--shm", "100Mi"];
    let more = ["--workdir", "project", "--setup", "export MADE=$(cat code)", "-e", "ODD=it's\n$x"];
    let outcome = cluster.run(&[&["run"], &flags[..], &more, &["--", "sh", "-c", script]].concat());
    outcome.assert_error(7, &["first error, on a: KeyError: 5"]);
    let expected = "in the image\nshipped\nmounted\nyes shipped it's\n$x\nread only\n102400\n";
    assert_eq!(outcome.stdout, expected);
    assert_eq!(site.image.containers(), [""; 0]);

    let hog = "head -c 200000000 /dev/zero | tail -n 1 | wc -c; gate never";
    site.fails(json!({"memory": "32Mi", "run": hog}), "more than its 32Mi of memory");
    site.fails(json!({"setup": "exit 3", "run": "true"}), "setup exited with status 3");
}

#[test]
fn a_gang_is_adopted_signalled_saved_and_resumed_as_it_is_without_containers() {
    let Some(mut site) = Site::with_nodes(&["a", "b"]) else { return };
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    // Only the rank may be signalled: its launcher would die of it, and its loader too.
    let run = r#"echo "from step $(resumed)"; [ $GODWIT_ATTEMPT = 1 ] || exit 0
        : >/dev/tcp/$MASTER_ADDR/$PEER || exit 1
        LOCAL_RANK=0 bash -c '. "$SCRATCH/job.sh"; sleep 600 & loader=$!
            trap "kill -0 $loader && save 7; exit" USR1; note ready; gate never'
        note launcher $?"#;
    let job = site.submit(json!({
        "gpus": 2, "run": run, "checkpoint": {"signal": "USR1", "per_node": true},
        "env": {"PEER": peer.local_addr().unwrap().port()},
    }));
    site.cluster.notes("ready", 2);
    let before = site.image.containers();
    site.cluster.kill("a");
    site.start_agent("a");
    assert_eq!(site.cluster.ok(&["exec", &job, "--", "cat", "/etc/origin"]), "in the image\n");
    assert_eq!((before.len(), site.image.containers()), (2, before.clone()));

    site.cluster.ok(&["suspend", &job]);
    site.cluster.committed(&job, "step-7");
    assert_eq!(site.cluster.notes("launcher", 2), ["0", "0"]);
    site.cluster.ok(&["resume", &job]);
    site.cluster.succeeds(&job);
    assert!(site.cluster.ok(&["logs", &job, "--rank", "1"]).contains("from step 7"));
    assert_eq!(site.image.containers(), [""; 0]);
}

#[test]
fn a_rank_keeps_its_grace_and_its_output_when_the_shell_above_it_dies() {
    let Some(site) = Site::with_nodes(&["a"]) else { return };
    let run = r#"bash -c '. "$SCRATCH/job.sh"
        trap "note told; gate go; echo last words; exit" TERM; note ready; gate never'; echo never"#;
    let job = site.submit(json!({"run": run}));
    site.cluster.notes("ready", 1);
    site.cluster.ok(&["cancel", &job]);
    site.cluster.notes("told", 1);
    let client = format!("\0{}/a/attempts/", site.cluster.scratch().display());
    watch("only the supervisor is left", || processes_with(&client), |left| left.len() == 1);
    site.cluster.open_gate("go");
    site.cluster.ends(&job, JobState::Cancelled);
    assert!(site.cluster.ok(&["logs", &job]).contains("last words"));
}

#[test]
fn no_container_outlives_its_supervisor_and_a_lost_one_spends_no_retry() {
    let Some(mut site) = Site::with_nodes(&["a"]) else { return };
    let run = "trap '' TERM HUP; note ready; [ $GODWIT_ATTEMPT = 3 ] || gate never";
    let job = site.submit(json!({"run": run}));
    site.cluster.notes("ready", 1);
    site.cluster.kill("a");
    signal(site.supervisor("a"), Signal::KILL);
    watch("the container is gone", || site.image.containers(), Vec::is_empty);
    site.start_agent("a");

    site.cluster.notes("ready", 2);
    site.cluster.running(&job, 2);
    ask(&["kill", &site.image.containers()[0]]);
    let done = site.cluster.succeeds(&job);
    assert_eq!((done.failures, done.interruptions), (0, 2));
}

#[test]
fn a_bad_image_is_the_jobs_fault_and_a_dead_engine_the_nodes() {
    let Some(mut site) = Site::with_nodes(&[]) else { return };
    site.add_node("bare", "none", "jobs_as_agent = true");
    let job = site.submit(json!({"run": "true"}));
    assert!(site.cluster.ok(&["why", &job]).contains("Docker or Podman"));

    // It stands in for a client whose daemon is down until the test says otherwise.
    let script = format!(
        "#!/bin/sh\n[ $1 = --version ] || [ -e {:?} ] || {{ echo no daemon >&2; exit 1; }}\nexec {} \"$@\"",
        site.cluster.scratch().join("up"),
        engine()
    );
    let flaky = site.cluster.write("engine", script);
    fs::set_permissions(&flaky, Permissions::from_mode(0o755)).unwrap();
    site.add_node("flaky", flaky.to_str().unwrap(), "jobs_as_agent = true");
    let waiting = site.cluster.job_until(&job, "is interrupted", |job| job.interruptions > 0);
    let reason = waiting.attempts[0].reason.as_ref().unwrap();
    assert!(reason.contains("engine is down: no daemon") && waiting.failures == 0, "{waiting:#?}");

    site.add_node("sound", &engine(), "jobs_as_agent = true");
    site.cluster.ok(&["node", "drain", "flaky"]);
    site.cluster.succeeds(&job);
    let missing = format!("{}/missing:1", empty_registry());
    site.fails(json!({"image": missing, "run": "true"}), "could not be fetched; check its name");
    let shell_less = Image::of("cat");
    site.fails(json!({"image": shell_less.name, "run": "true"}), "has no /bin/sh");
    assert_eq!(shell_less.containers(), [""; 0]);
}

#[test]
fn a_node_with_no_command_has_a_container_that_is_set_up_and_can_be_entered() {
    let Some(site) = Site::with_nodes(&["a", "b"]) else { return };
    let job = site.submit(json!({
        "gpus": 2, "run_on": "first", "setup": "export MADE=on-$GODWIT_NODE_RANK", "run": "gate end",
    }));
    site.cluster.running(&job, 1);
    let look =
        ["exec", &job, "--rank", "1", "--", "sh", "-c", "cat /etc/origin; echo $MADE; exit 4"];
    let outcome = site.cluster.run(&look);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(4), "in the image\non-1\n"));
    site.cluster.open_gate("end");
    site.cluster.succeeds(&job);
    assert_eq!(site.image.containers(), [""; 0]);
}
