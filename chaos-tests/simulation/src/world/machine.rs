//! One machine: a disk, a clock, a daemon that is kept running, and on a node its jobs.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use uuid::Uuid;

use super::disk::Disk;
use super::network::Address;
use super::{Site, daemon};
use crate::kernel::{self, Host, Pid};
use crate::{journal, lock};

/// A service manager's pause before it starts a daemon that has failed.
const RESTART_AFTER: Duration = Duration::from_secs(1);
const MAX_SKEW_MILLIS: i64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Coordinator,
    Node,
}

pub(crate) struct Machine {
    pub(crate) site: &'static Site,
    pub(crate) role: Role,
    pub(crate) host: Arc<Host>,
    pub(crate) address: Address,
    pub(crate) disk: Arc<Disk>,
    /// A fault has its processes in hand, so no other may touch them.
    pub(crate) is_taken: AtomicBool,
    /// A fault has cost it its data or its place in the group.
    pub(crate) is_sacrificed: AtomicBool,
    daemon: Mutex<Option<Daemon>>,
    /// Holds a thread for each job.
    jobs: Mutex<Pid>,
}

struct Daemon {
    process: Pid,
    shutdown: Option<oneshot::Sender<()>>,
}

impl Role {
    pub(crate) fn name(self, number: usize) -> String {
        match self {
            Self::Coordinator => format!("c{number}"),
            Self::Node => format!("n{number}"),
        }
    }
}

impl Machine {
    pub(super) fn new(
        site: &'static Site,
        role: Role,
        number: usize,
        address: Address,
        scratch: &Path,
    ) -> Self {
        let name = role.name(number);
        let disk = Disk::mount(scratch.join(&name), true);
        let skew = kernel::random(|rng| rng.i64(-MAX_SKEW_MILLIS..MAX_SKEW_MILLIS)).into();
        let host = Arc::new(Host { name, skew, boot_id: disk.root.with_extension("boot") });
        let (jobs, is_taken, daemon) = (Pid::new(&host).into(), false.into(), None.into());
        let is_sacrificed = false.into();
        let machine =
            Self { site, role, host, address, disk, is_taken, is_sacrificed, daemon, jobs };
        machine.draw_boot_id();
        machine
    }

    pub(crate) fn name(&self) -> &str {
        &self.host.name
    }

    /// Starts its daemon, unless that is running.
    pub(crate) fn start(&'static self) {
        let (process, (shutdown, asked)) = (Pid::new(&self.host), oneshot::channel());
        match &mut *lock(&self.daemon) {
            Some(_) => return,
            none => *none = Some(Daemon { process, shutdown: Some(shutdown) }),
        }
        process.spawn(move || {
            let failures = self.disk.failures();
            let ended = daemon::run(self, async { drop(asked.await) });
            if let Err(error) = ended {
                let was_removed = self.is_sacrificed.load(Ordering::Relaxed)
                    && self.is_taken.load(Ordering::Relaxed);
                if self.disk.failures() == failures && !was_removed {
                    journal::abort(format_args!("a daemon runs on: {self} gave up: {error:#}"));
                }
                journal::trace(format_args!("exited: {error:#}"));
                journal::count("daemons that exited with cause");
                Pid::FIRST.spawn(move || {
                    kernel::sleep(RESTART_AFTER);
                    self.start_unless_taken();
                });
            }
            self.kill();
        });
    }

    fn start_unless_taken(&'static self) {
        if !self.is_taken.load(Ordering::Relaxed) {
            self.start();
        }
    }

    /// As with SIGTERM. Returns once the daemon has exited, or has been killed for taking too long.
    pub(crate) fn stop(&self) {
        lock(&self.daemon).iter_mut().for_each(|daemon| drop(daemon.shutdown.take()));
        for _ in 0..50 {
            if self.daemon_process().is_some() {
                kernel::sleep(Duration::from_millis(100));
            }
        }
        self.kill();
    }

    /// As with SIGKILL: its jobs and its page cache live on.
    pub(crate) fn kill(&self) {
        let Some(Daemon { process, .. }) = lock(&self.daemon).take() else { return };
        self.site.network.hang_up(process);
        self.site.referee.forget(self.name());
        process.kill();
    }

    pub(crate) fn cut_power(&self) {
        self.kill();
        let jobs = std::mem::replace(&mut *lock(&self.jobs), Pid::new(&self.host));
        jobs.kill();
        self.site.witnesses.bury(self.name());
        self.site.network.forget(self.address);
        self.disk.cut_power();
        self.draw_boot_id();
    }

    /// With a new one that has the same name.
    pub(crate) fn replace(&self) {
        self.cut_power();
        self.disk.wipe();
    }

    pub(crate) fn daemon_process(&self) -> Option<Pid> {
        lock(&self.daemon).as_ref().map(|daemon| daemon.process)
    }

    pub(crate) fn job_process(&self) -> Pid {
        *lock(&self.jobs)
    }

    fn draw_boot_id(&self) {
        let written = std::fs::write(&self.host.boot_id, Uuid::new_v4().to_string());
        written.expect("the scratch folder is writable");
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
