//! The agent's GPUs. It makes the calls of a real node, and stand-ins answer for NVML and MPS.

pub(crate) mod fractions;
pub(crate) mod health;
pub(crate) mod mig;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use godwit_events::agent::{Assignment, MemberReport};
use godwit_events::{Exit, Gpu, Portion};
use godwit_worker_agent::{Config, GpuSettings};

use crate::site::{Site, attempt};

crate::scenarios![a_library_that_does_not_load_is_named];

const LIBRARY: &str = "GODWIT_TEST_NVML";
const SWITCH_MIG: &str = "GODWIT_TEST_SWITCH_MIG";
const MPS_CONTROL: &str = "bin/nvidia-cuda-mps-control";

/// The end of a job that runs until a test makes the file `end-JOB`, which holds its status.
const STAY: &str =
    r#"e=$SITE/end-$GODWIT_JOB_ID; until [ -s "$e" ]; do sleep 0.02; done; exit $(cat "$e")"#;

pub(crate) fn configure(config: Config) -> Config {
    let gpus = GpuSettings {
        switch_mig: std::env::var(SWITCH_MIG).is_ok_and(|value| value == "true"),
        nvml_library: std::env::var_os(LIBRARY).map(Into::into),
        mps: std::env::var("PATH").is_ok_and(|path| path.contains("/stand-in/bin")),
    };
    Config { simulate: config.simulate.filter(|_| gpus.nvml_library.is_none()), gpus, ..config }
}

/// A line of a job that makes the driver list this shell as a process of the card.
fn uses(card: u8, mebibytes: u32, busy: u8) -> String {
    format!(
        r#"slot=-1; [[ $CUDA_VISIBLE_DEVICES = MIG-* ]] && slot=${{CUDA_VISIBLE_DEVICES##*-}}
        mps=0; [ -z "$CUDA_MPS_PIPE_DIRECTORY" ] || mps=1
        echo "$BASHPID {mebibytes} {busy} $slot $mps" >> $SITE/stand-in/{card}.processes
        "#
    )
}

/// A line of a job that writes some of its variables to the file `env-JOB`.
fn tells(variables: &str) -> String {
    format!("echo \"{variables}\" > $SITE/env-$GODWIT_JOB_ID\n")
}

impl Site {
    /// The next agent has the two cards of `nvml.c`.
    fn install_nvml(&mut self) {
        let state = self.path("stand-in");
        fs::create_dir_all(state.join("bin")).unwrap();
        // Jobs write there, whichever user they run as.
        fs::set_permissions(&state, Permissions::from_mode(0o777)).unwrap();
        for name in ["0.processes", "1.processes", "0.xids", "1.xids"] {
            self.put(name, "");
        }
        let library = state.join("libnvidia-ml.so.1");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-w", "-o"]).arg(&library).arg(format!("-DSTATE={state:?}"));
        cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/gpus/nvml.c"));
        assert!(cc.status().expect("these tests need a C compiler").success());
        self.agent_env.push((LIBRARY.into(), library.to_str().unwrap().into()));
    }

    fn install_mps(&mut self) {
        // A copy made by this process could still be open in a child that another test has forked.
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/gpus/mps-control.sh");
        let mut install = Command::new("install");
        install.arg(script).arg(self.path("stand-in").join(MPS_CONTROL));
        assert!(install.status().unwrap().success());
        self.put(&format!("{MPS_CONTROL}.log"), "");
        let bin = self.path("stand-in/bin");
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
        self.agent_env.push(("PATH".into(), path));
    }

    fn allow_switching(&mut self, allowed: bool) {
        self.agent_env.push((SWITCH_MIG.into(), allowed.to_string()));
    }

    /// Starts a new agent, and returns the cards that it joins with.
    async fn rejoin(&mut self) -> Vec<Gpu> {
        if self.agent.is_some() {
            // By now it has no request to join under way, which could pass for the next one's.
            self.report(Some).await;
        }
        self.agent = None;
        self.set.stamp.seq += 1;
        self.agent = Some(self.spawn_agent());
        self.welcome().await.info.gpus
    }

    /// Writes one of the stand-in's files.
    fn put(&self, name: &str, text: &str) {
        let path = self.path("stand-in").join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
    }

    fn append(&self, name: &str, line: &str) {
        let file = fs::File::options().append(true).open(self.path("stand-in").join(name));
        file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn has(&self, name: &str) -> bool {
        self.path("stand-in").join(name).exists()
    }

    fn add_on(
        &mut self,
        job: u64,
        gpu: &str,
        part: Option<Portion>,
        script: &str,
    ) -> &mut Assignment {
        let assignment = self.add(job, script, "");
        (assignment.gpus, assignment.portion) = (vec![gpu.into()], part);
        assignment
    }

    async fn job<T>(&mut self, job: u64, pick: impl Fn(MemberReport) -> Option<T>) -> T {
        self.report(|all| pick(all.members.into_iter().find(|m| m.attempt == attempt(job))?)).await
    }

    async fn exit_of(&mut self, job: u64) -> Exit {
        self.job(job, |member| member.exit).await
    }

    /// Ends a job that has reached [`STAY`].
    async fn end(&mut self, job: u64, status: u8) -> Exit {
        fs::write(self.path(&format!("end-{job}")), status.to_string()).unwrap();
        self.exit_of(job).await
    }

    /// What a job [`tells`].
    async fn told(&self, job: u64) -> String {
        self.lines(&format!("env-{job}"), 1).await.remove(0)
    }
}

async fn a_library_that_does_not_load_is_named(mut site: Site) {
    site.agent = None;
    site.agent_env.push((LIBRARY.into(), "/no/such/library".into()));
    let words = site.last_words(site.spawn_agent()).await;
    assert!(words.contains("nvml_library: cannot use /no/such/library"), "{words}");
}
