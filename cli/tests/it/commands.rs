//! The client commands, used as a person or a script would.

mod logs;
mod run;
mod shares;
mod usage;

use std::fs::{self, File};
use std::io;
use std::process::{Child, Command, Stdio};

use godwit_events::api::{EventView, JobState, JobView, NodeState, Replayed, Submitted};
use godwit_events::limits::MAX_PAGE_ITEMS;
use serde_json::{Value, json};

use crate::cluster::{Cluster, GODWIT, Outcome, until, watch};

/// A command that runs while the test goes on, with its output in files.
struct Background<'a> {
    cluster: &'a Cluster,
    child: Child,
}

impl<'a> Background<'a> {
    fn start(cluster: &'a Cluster, args: &[&str]) -> Self {
        let file = |name| File::create(cluster.scratch().join(name)).unwrap();
        let child = cluster.command(args).stdout(file("stdout")).stderr(file("stderr")).spawn();
        Self { cluster, child: child.unwrap() }
    }

    fn read(&self, stream: &str) -> String {
        fs::read_to_string(self.cluster.scratch().join(stream)).unwrap()
    }

    #[track_caller]
    fn says(&self, stream: &str, words: &str) {
        watch(&format!("{stream} has {words:?}"), || self.read(stream), |t| t.contains(words));
    }

    #[track_caller]
    fn ends(mut self) -> Outcome {
        let status = until("the command ends", || self.child.try_wait().unwrap().ok_or("it runs"));
        Outcome { code: status.code(), stdout: self.read("stdout"), stderr: self.read("stderr") }
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs with standard output on a pipe that nobody will ever read.
fn unread(mut command: Command) -> Outcome {
    let (_, writer) = io::pipe().unwrap();
    Outcome::of(command.stdout(writer))
}

fn ids(cluster: &Cluster, args: &[&str]) -> Vec<String> {
    cluster.json::<Vec<JobView>>(args).iter().map(|job| job.id.to_string()).collect()
}

#[test]
fn flags_are_laid_over_the_file_whose_workdir_is_beside_it() {
    let cluster = Cluster::start("");
    cluster.write("project/code/data.txt", "shipped\n");
    cluster.write(
        "project/job.yaml",
        "run: cat data.txt; echo $A $B $C\nworkdir: code\ngpus: 1\nenv: {A: file, B: file}",
    );
    let flags = "--name laid --nodes 1 --gpus-per-node 2 --priority -3 --env B=x=y --env C \
                 --label team=a --time-limit 1h --memory 1GB --checkpoint -q";
    let mut submit = cluster.command(&["submit", "project/job.yaml"]);
    let submitted = Outcome::of(submit.args(flags.split_whitespace()).env("C", "passed"));

    let job = cluster.succeeds("laid");
    assert_eq!(submitted.stdout, format!("{}\n", job.id));
    assert_eq!((job.priority, job.attempts[0].gpus, &*job.labels["team"]), (-3, 2, "a"));
    assert!(job.spec.checkpoint.is_some());
    assert_eq!(cluster.ok(&["logs", "laid"]), "shipped\nfile x=y passed\n");
}

#[test]
fn a_key_gives_one_job_and_a_cancel_by_key_may_come_first() {
    let cluster = Cluster::start("");
    let file = cluster.write("job.yaml", "run: 'true'");
    let first: Submitted = cluster.json(&["submit", "job.yaml", "--key", "k"]);
    let mut piped = cluster.command(&["submit", "-", "--key", "k"]);
    let again = Outcome::of(piped.stdin(File::open(file).unwrap()));
    assert_eq!(
        again.stdout,
        format!("job {} (true) was already submitted with this key\n", first.id)
    );
    cluster.run(&["submit", "job.yaml", "--key", "k", "--gpus", "2"]).assert_error(2, &["key"]);

    cluster.ok(&["cancel", "--key", "late"]);
    let late = cluster.ok(&["submit", "job.yaml", "--key", "late", "-q"]);
    assert!(cluster.ends(late.trim(), JobState::Cancelled).attempts.is_empty());
}

#[test]
fn ls_pages_through_a_long_queue_and_filters_it() {
    let cluster = Cluster::start("");
    let done = cluster.submit(json!({"run": "true", "labels": {"team": "a"}}));
    cluster.succeeds(&done);
    let tasks = 2 * MAX_PAGE_ITEMS + 1;
    let array = json!({"run": "true", "gpus": 64, "array": format!("1-{tasks}"), "name": "sweep"});
    let array = cluster.submit(array);

    assert_eq!(ids(&cluster, &["ls"]).len(), tasks);
    assert_eq!(ids(&cluster, &["ls", "--all"]).len(), tasks + 1);
    assert_eq!(ids(&cluster, &["ls", "--state", "Succeeded,canceled"]), [&*done]);
    assert_eq!(ids(&cluster, &["ls", "--all", "-l", "team=a"]), [&*done]);
    assert!(ids(&cluster, &["ls", "-l", "team=a"]).is_empty());
    assert_eq!(cluster.json::<Replayed>(&["replay"]).jobs.len(), tasks + 1);

    let table = cluster.ok(&["ls", &array, "--limit", &tasks.to_string()]);
    let column = table.find("NAME").unwrap();
    assert_eq!(table.lines().filter(|row| row[column..].starts_with("sweep")).count(), tasks);
    cluster.run(&["logs", &array]).assert_error(2, &[&format!("godwit logs {array}_1")]);
}

#[test]
fn wait_exits_with_the_worst_outcome() {
    let cluster = Cluster::start("");
    let labelled = |run| cluster.submit(json!({"run": run, "labels": {"set": "s"}}));
    let (good, bad, held) = (labelled("true"), labelled("exit 7"), labelled("gate never"));
    let wait = |args: &[&str]| cluster.run(&[&["wait"], args].concat()).code.unwrap();

    assert_eq!((wait(&[&good]), wait(&[&good, &bad])), (0, 1));
    assert_eq!(wait(&[&good, "--timeout", "0"]), 0);
    assert_eq!(wait(&["-l", "set=s", "--timeout", "3s"]), 4);
    assert_eq!((wait(&[&held, "999"]), wait(&["-l", "set=other"])), (2, 2));
    cluster.ok(&["cancel", "-l", "set=s"]);
    assert_eq!((wait(&[&held, &good]), wait(&["-l", "set=s"])), (3, 1));
    assert_eq!(unread(cluster.command(&["wait", &bad])).code, Some(1));
}

#[test]
fn controlling_a_job_twice_is_a_remark() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "gate never"}));
    for (verb, done, state) in [
        ("suspend", "suspended", JobState::Suspended),
        ("resume", "resumed", JobState::Running),
        ("cancel", "cancelled", JobState::Cancelled),
    ] {
        assert_eq!(cluster.ok(&[verb, &job]), format!("{done} job {job}\n"));
        cluster.job_until(&job, state.as_str(), |job| job.state == state);
        cluster.run(&[verb, &job]).assert_error(0, &["nothing to do", state.as_str()]);
    }
}

#[test]
fn a_jobs_text_cannot_reach_the_terminal_through_a_table() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "printf '\x1b]0;title\x07\x1b[31mred\x08\\n'; exit 7"}));
    let node = cluster.ends(&job, JobState::Failed).attempts[0].members[0].node.clone();

    let status = cluster.ok(&["status", &job]);
    assert!(status.contains(&format!("rank 0 on {node} failed with status 7")), "{status}");
    assert!(status.ends_with("red\\u{8}\n"), "{status}");
    for shown in
        [status, cluster.ok(&["ls", "-a"]), cluster.ok(&["events"]), cluster.ok(&["replay"])]
    {
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}

#[test]
fn nodes_are_shown_as_simulated_and_leave_and_return() {
    let cluster = Cluster::start("");
    assert_eq!(cluster.ok(&["nodes"]).matches("(simulated").count(), 2);
    assert!(cluster.ok(&["cluster", "status"]).contains("2 of 2 ready"));

    assert!(cluster.ok(&["node", "drain", "node-1", "--in", "10m"]).starts_with("node-1 is drain"));
    assert!(cluster.ok(&["node", "preempt", "node-2", "--in", "90m"]).contains("deadline in 1h"));
    let job = cluster.submit(json!({"run": "true"}));
    assert!(cluster.json::<Value>(&["why", &job])["waiting"].is_string());
    assert_eq!(
        cluster.ok(&["node", "uncordon", "node-1"]).split(',').next().unwrap().trim(),
        "node-1 is ready"
    );
    cluster.succeeds(&job);
    cluster.node_becomes("node-2", NodeState::Reclaiming);
    cluster.run(&["node", "remove", "node-1"]).assert_error(2, &["node-1"]);
}

#[test]
fn events_follow_a_job_to_its_end_and_replay_returns_to_any_of_them() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "gate go"}));
    let following = Background::start(&cluster, &["events", "-f", "--raw", &job]);
    following.says("stdout", "member_started");
    cluster.open_gate("go");
    let lines = following.ends().stdout;
    let events: Vec<EventView> = lines.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    let (first, last) = (&events[0], &events[events.len() - 1]);
    assert_eq!((&*first.kind, &*last.kind), ("job_submitted", "job_finished"));

    let after = (last.seq - 1).to_string();
    let line = cluster.ok(&["events", &job, "--after", &after]);
    let words: Vec<_> = line.split_whitespace().collect();
    assert_eq!(words[3..], ["job", &job, "job_finished", "succeeded"]);

    let state_at = |at: &str| cluster.json::<Replayed>(&["replay", "--at", at]).jobs[0].state;
    assert_eq!(state_at(&first.seq.to_string()), JobState::Pending);
    assert_eq!(state_at(&first.time.to_string()), JobState::Running);
    assert_eq!(state_at(&words[1..3].join(" ")), JobState::Succeeded);
}

#[test]
fn a_closed_pipe_ends_every_listing_quietly() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "echo hello; gate never"}));
    cluster.running(&job, 1);
    let listings = format!(
        "ls|ls --json|status {job}|why {job}|logs -f {job}|nodes|cluster status|events -f|\
         events -f --after 99999|replay|top --watch|usage --csv|gpu ls|schema|\
         completions bash|--help"
    );
    for listing in listings.split('|') {
        let outcome = unread(cluster.command(&listing.split(' ').collect::<Vec<_>>()));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{listing}");
    }
}

#[test]
fn every_command_has_examples_and_a_place_in_the_manual() {
    let manual = include_str!("../../../docs/cli.md");
    let help = |path: &[&str]| {
        Outcome::of(Command::new(GODWIT).args(path).arg("--help").stdin(Stdio::null())).stdout
    };
    let subcommands = |help: &str| -> Vec<String> {
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let listed = listed.take_while(|line| !line.is_empty()).filter(|l| !l.starts_with("   "));
        let names = listed.filter_map(|line| line.split_whitespace().next());
        names.filter(|name| *name != "help").map(String::from).collect()
    };
    let mut paths = subcommands(&help(&[]));
    assert!(paths.contains(&"submit".into()));
    while let Some(path) = paths.pop() {
        let help = help(&path.split(' ').collect::<Vec<_>>());
        let below = subcommands(&help);
        assert!(!below.is_empty() || help.contains("Example"), "{help}");
        assert!(manual.contains(&format!("`{path}")), "docs/cli.md lacks {path}");
        paths.extend(below.iter().map(|name| format!("{path} {name}")));
    }
}
