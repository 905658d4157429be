//! Running the command line, and the questions that tests ask through it.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use godwit_artifacts::is_store_variable;
use godwit_events::api::{AttemptState, ClusterView, JobState, JobView, NodeState, NodeView};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Cluster, watch};

pub(crate) const GODWIT: &str = env!("CARGO_BIN_EXE_godwit");

/// A command that none of the developer's own settings can reach.
pub(crate) fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    let is_setting = |name: &str| {
        ["GODWIT_", "OTEL_", "TRACEPARENT"].iter().any(|it| name.starts_with(it))
            || is_store_variable(name)
    };
    for (name, _) in env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    // An agent would otherwise ask whichever engine this machine has.
    command.env("GODWIT_CONTAINER_ENGINE", "none");
    command.env("XDG_CONFIG_HOME", home).env("XDG_STATE_HOME", home);
    command.env_remove("CLICOLOR_FORCE").current_dir(home).stdin(Stdio::null());
    command
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Self { code: output.status.code(), stdout, stderr }
    }

    /// Asserts the exit status, and that stderr holds each of `words`.
    #[track_caller]
    pub(crate) fn assert_error(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:#?}");
        }
    }
}

impl Cluster {
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(GODWIT, &self.scratch());
        command.args(args).env("GODWIT_CONFIG", self.dir().join("client.toml"));
        command.env("GODWIT_PATIENCE", "60s").envs(&self.env);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, args: &[&str]) -> String {
        let outcome = self.run(args);
        assert_eq!(outcome.code, Some(0), "godwit {args:?}: {outcome:#?}");
        outcome.stdout
    }

    #[track_caller]
    pub(crate) fn json<T: DeserializeOwned>(&self, args: &[&str]) -> T {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    /// Submits a job whose `run` script may call what `job.sh` defines. Returns its id.
    #[track_caller]
    pub(crate) fn submit(&self, mut job: Value) -> String {
        job["run"] = format!(". \"$SCRATCH/job.sh\"\n{}", job["run"].as_str().unwrap()).into();
        job["env"]["SCRATCH"] = self.scratch().to_str().into();
        let file = format!("{}.json", uuid::Uuid::new_v4());
        self.write(&file, job.to_string());
        self.ok(&["submit", "-q", &file]).trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn status(&self, job: &str) -> JobView {
        self.json(&["status", job])
    }

    #[track_caller]
    pub(crate) fn job_until(
        &self,
        job: &str,
        what: &str,
        holds: impl Fn(&JobView) -> bool,
    ) -> JobView {
        watch(&format!("job {job} {what}"), || self.status(job), holds)
    }

    /// Waits until every member of this attempt has started, and gives their nodes by rank.
    #[track_caller]
    pub(crate) fn running(&self, job: &str, attempt: usize) -> Vec<String> {
        let job = self.job_until(job, &format!("runs attempt {attempt}"), |job| {
            assert!(!job.state.is_finished(), "it has finished: {job:#?}");
            job.attempts.get(attempt - 1).is_some_and(|a| a.state == AttemptState::Running)
        });
        job.attempts[attempt - 1].members.iter().map(|member| member.node.to_string()).collect()
    }

    /// Waits for the job to finish, and asserts how.
    #[track_caller]
    pub(crate) fn ends(&self, job: &str, state: JobState) -> JobView {
        let job = self.job_until(job, "finishes", |job| job.state.is_finished());
        assert_eq!(job.state, state, "{job:#?}");
        job
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, job: &str) -> JobView {
        self.ends(job, JobState::Succeeded)
    }

    #[track_caller]
    pub(crate) fn committed(&self, job: &str, entry: &str) -> JobView {
        let has_it = |job: &JobView| job.checkpoints.iter().any(|saved| saved.entry == entry);
        self.job_until(job, &format!("commits {entry}"), has_it)
    }

    #[track_caller]
    pub(crate) fn nodes(&self) -> Vec<NodeView> {
        self.json(&["nodes"])
    }

    #[track_caller]
    pub(crate) fn node_becomes(&self, name: &str, state: NodeState) -> NodeView {
        let find = || self.nodes().into_iter().find(|node| node.name.as_str() == name);
        let is_so = |node: &Option<NodeView>| node.as_ref().is_some_and(|n| n.state == state);
        watch(&format!("{name} is {}", state.as_str()), find, is_so).unwrap()
    }

    #[track_caller]
    pub(crate) fn leader(&self) -> String {
        self.json::<ClusterView>(&["cluster", "status"]).leader.to_string()
    }
}
