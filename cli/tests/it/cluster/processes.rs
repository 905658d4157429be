//! A cluster's processes, by their names in `processes.json`. `godwit dev` itself is `dev`.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};
use serde_json::Value;

use super::{Cluster, PATIENCE, await_death, is_alive, isolated, until, watch};

#[track_caller]
pub(crate) fn signal(pid: u32, signal: Signal) {
    process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

impl Cluster {
    /// Runs from the crate's folder, so that it finds the repository's `.tools/bin`.
    pub(crate) fn dev_command(&self, flags: &str) -> Command {
        let mut command = self.command(&["dev", "--dir", self.dir().to_str().unwrap()]);
        command.args(flags.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR"));
        command
    }

    /// Starts or resumes the cluster with exactly these flags, and waits until it is ready.
    #[track_caller]
    pub(crate) fn start_dev(&mut self, flags: &str) {
        let client_file = self.dir().join("client.toml");
        let _ = fs::remove_file(&client_file);
        self.spawn("dev", self.dev_command(flags));
        let dev = self.pid("dev");
        until("the cluster is ready", || {
            assert!(is_alive(dev), "godwit dev exited");
            fs::metadata(&client_file)
        });
        let listed = fs::read(self.dir().join("processes.json")).unwrap();
        for process in serde_json::from_slice::<Vec<Value>>(&listed).unwrap() {
            let (name, pid) = (process["name"].as_str().unwrap(), process["pid"].as_u64().unwrap());
            let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
            let words = words.split_terminator('\0').map(String::from).collect();
            self.command_lines.insert(name.into(), words);
            self.devs.insert(name.into(), pid as u32);
        }
    }

    /// Starts a process that logs with the cluster's, and is ended with it.
    pub(crate) fn spawn(&mut self, name: &str, mut command: Command) {
        let log = self.dir().join(format!("logs/{name}.log"));
        let log = File::options().append(true).create(true).open(log).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let arm = || Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?);
        // SAFETY: `arm` makes one system call and allocates nothing.
        unsafe { command.pre_exec(arm) };
        assert!(self.own.insert(name.into(), command.spawn().unwrap()).is_none());
    }

    /// The command with which `godwit dev` started this process.
    pub(crate) fn command_of(&self, name: &str) -> Command {
        let (program, args) = self.command_lines[name].split_first().unwrap();
        let mut command = isolated(program, &self.dir());
        command.args(args).envs(&self.env);
        command
    }

    /// Starts a killed process again, as a user would by hand.
    pub(crate) fn restart(&mut self, name: &str) {
        self.spawn(name, self.command_of(name));
    }

    pub(crate) fn pid(&self, name: &str) -> u32 {
        self.own.get(name).map_or_else(|| self.devs[name], Child::id)
    }

    /// The children of `godwit dev` that the test has not killed.
    pub(crate) fn dev_pids(&self) -> Vec<u32> {
        self.devs.values().copied().collect()
    }

    /// Signals a process that the test started, and waits for it to exit.
    #[track_caller]
    pub(crate) fn stop(&mut self, name: &str, with: Signal) -> ExitStatus {
        signal(self.pid(name), with);
        await_death(self.pid(name));
        self.own.remove(name).unwrap().wait().unwrap()
    }

    /// Sends KILL, and waits until the process has been reaped.
    #[track_caller]
    pub(crate) fn kill(&mut self, name: &str) {
        if self.own.contains_key(name) {
            self.stop(name, Signal::KILL);
        } else {
            let pid = self.devs.remove(name).unwrap();
            signal(pid, Signal::KILL);
            let listed = || Path::new(&format!("/proc/{pid}")).exists();
            watch(&format!("{name} is reaped"), listed, |listed| !listed);
        }
    }

    /// Takes a node away without notice: its agent, its jobs and its disk.
    #[track_caller]
    pub(crate) fn vanish(&mut self, node: &str) {
        self.kill(node);
        let disk = self.dir().join("nodes").join(node);
        godwit_worker_agent::stop_jobs(&disk, Duration::ZERO).unwrap();
        fs::remove_dir_all(disk).unwrap();
    }

    fn show_logs(&self) {
        for log in fs::read_dir(self.dir().join("logs")).into_iter().flatten().flatten() {
            let text = fs::read_to_string(log.path()).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("---- {}\n{tail}", log.file_name().display());
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_logs();
        }
        // Its children die with it, and then nothing is left to start another job.
        for child in self.own.values_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        let started = Instant::now();
        while self.devs.values().any(|pid| is_alive(*pid)) && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        for disk in fs::read_dir(self.dir().join("nodes")).into_iter().flatten().flatten() {
            if let Err(error) = godwit_worker_agent::stop_jobs(&disk.path(), Duration::ZERO) {
                eprintln!("cannot stop the jobs in {}: {error:#}", disk.path().display());
            }
        }
    }
}
