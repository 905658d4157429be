//! The harness: a `godwit dev` cluster in a temporary folder, and the command line pointed at it.
//!
//! Nothing here sleeps for a result. Jobs wait at gates that the test opens and leave notes that
//! the test waits for; see `cluster/job.sh`. Dropping a cluster ends all its processes, and shows its logs
//! if the test failed.

mod commands;
mod processes;
mod waiting;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;

pub(crate) use self::commands::{GODWIT, Outcome, isolated};
pub(crate) use self::processes::signal;
pub(crate) use self::waiting::{PATIENCE, await_death, is_alive, until, watch};

pub(crate) struct Cluster {
    root: TempDir,
    /// Variables for every command and daemon that is started from now on.
    pub(crate) env: BTreeMap<&'static str, String>,
    /// The processes that the test itself started, `dev` among them.
    own: BTreeMap<String, Child>,
    /// Those that `godwit dev` started and the test has not killed.
    devs: BTreeMap<String, u32>,
    /// How `godwit dev` started each.
    command_lines: BTreeMap<String, Vec<String>>,
}

impl Cluster {
    /// Starts `godwit dev` with these flags, split at spaces. Unless they say otherwise there is
    /// one coordinator, and two nodes of eight GPUs.
    pub(crate) fn start(flags: &str) -> Self {
        let mut cluster = Self::unstarted();
        let defaults = [("--coordinators", 1), ("--nodes", 2)].into_iter();
        let defaults = defaults.filter(|(flag, _)| !flags.contains(flag));
        cluster
            .start_dev(&defaults.fold(flags.into(), |all, (flag, n)| format!("{all} {flag} {n}")));
        cluster
    }

    /// Only the folders.
    pub(crate) fn unstarted() -> Self {
        let root = tempfile::Builder::new().prefix("godwit-test-").tempdir().unwrap();
        let (env, own, devs, command_lines) = Default::default();
        let cluster = Self { root, env, own, devs, command_lines };
        fs::create_dir_all(cluster.dir().join("logs")).unwrap();
        fs::create_dir(cluster.scratch()).unwrap();
        cluster.write("job.sh", include_str!("cluster/job.sh"));
        cluster
    }

    /// The folder of `godwit dev`.
    pub(crate) fn dir(&self) -> PathBuf {
        self.root.path().join("dev")
    }

    /// Where commands run, and where a test and its jobs leave files for each other.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.root.path().join("scratch")
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.scratch().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn open_gate(&self, name: &str) {
        self.write(name, "");
    }

    /// Waits until jobs have left at least `count` notes under this name.
    #[track_caller]
    pub(crate) fn notes(&self, name: &str, count: usize) -> Vec<String> {
        let read = || {
            let text = fs::read_to_string(self.scratch().join(name)).unwrap_or_default();
            text.lines().map(String::from).collect::<Vec<_>>()
        };
        watch(&format!("{name} has {count} notes"), read, |notes| notes.len() >= count)
    }

    /// Waits for `count` notes under `pids`.
    #[track_caller]
    pub(crate) fn job_pids(&self, count: usize) -> Vec<u32> {
        self.notes("pids", count).iter().map(|pid| pid.parse().unwrap()).collect()
    }

    /// With the login of the admin `dev`.
    pub(crate) fn nats_url(&self) -> String {
        url_in(&self.dir().join("client.toml"))
    }

    /// With the login of this tenant, node or admin, which is made if need be.
    pub(crate) fn url_of(&self, kind: &str, name: &str) -> String {
        let file = self.ok(&["access", "add", kind, name, "--dir", self.dir().to_str().unwrap()]);
        url_in(Path::new(file.trim_end()))
    }

    pub(crate) fn log(&self, name: &str) -> String {
        fs::read_to_string(self.dir().join(format!("logs/{name}.log"))).unwrap_or_default()
    }

    /// The files in the store that hold this text.
    pub(crate) fn stored_with(&self, text: &str) -> Vec<PathBuf> {
        let mut grep = Command::new("grep");
        let found = Outcome::of(grep.args(["-rlF", text]).arg(self.dir().join("store"))).stdout;
        found.lines().map(PathBuf::from).collect()
    }
}

/// The `nats` setting of a client's or daemon's file.
pub(crate) fn url_in(file: &Path) -> String {
    let settings: toml::Table = fs::read_to_string(file).unwrap().parse().unwrap();
    settings["nats"].as_str().unwrap().to_owned()
}
