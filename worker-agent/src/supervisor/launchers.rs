//! Keeps torchrun from cutting its workers' grace short.
//!
//! It kills them all 30 seconds after one of them fails, such as a rank that has nothing to save
//! and exits with 143. Old releases do the same after TERM, and no setting changes either. So it
//! is suspended just before that, and continued once its workers are gone. Suspending it sooner
//! would stall any worker that needs the rendezvous store, which lives in the launcher.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::processes::{Process, ProcessId};

/// Short of torchrun's 30 seconds by enough for a busy machine.
const SUSPEND_AFTER: Duration = Duration::from_secs(25);
const WORKER_VARIABLE: &[u8] = b"TORCHELASTIC_RUN_ID=";

#[derive(Default)]
pub(super) struct Launchers(Option<Vec<Launcher>>);

struct Launcher {
    id: ProcessId,
    workers: Vec<ProcessId>,
    /// When its own countdown may have begun.
    provoked: Option<Instant>,
    suspended: bool,
}

impl Launchers {
    /// Call this from the stop order on, and often for as long as [`Self::is_watching`].
    pub(super) fn restrain(&mut self, job: impl FnOnce() -> Vec<Process>, terminated: bool) {
        let launchers = self.0.get_or_insert_with(|| find(&job()));
        launchers.retain_mut(|launcher| launcher.restrain(terminated));
    }

    pub(super) fn is_watching(&self) -> bool {
        self.0.as_ref().is_some_and(|launchers| !launchers.is_empty())
    }
}

fn find(job: &[Process]) -> Vec<Launcher> {
    let is_worker = |p: &&Process| p.id.has_variable(|v| v.starts_with(WORKER_VARIABLE));
    let (below, above): (Vec<&Process>, Vec<_>) = job.iter().partition(is_worker);
    let launcher = |parent: &Process| {
        let children = below.iter().filter(|worker| worker.parent == parent.id.pid);
        let workers: Vec<_> = children.map(|worker| worker.id).collect();
        let found = Launcher { id: parent.id, workers, provoked: None, suspended: false };
        (!found.workers.is_empty()).then_some(found)
    };
    above.into_iter().filter_map(launcher).collect()
}

impl Launcher {
    /// Whether it still has a worker.
    fn restrain(&mut self, terminated: bool) -> bool {
        let before = self.workers.len();
        self.workers.retain(|worker| worker.is_alive());
        if self.workers.is_empty() {
            if self.suspended {
                self.id.signal(Signal::CONT);
            }
            return false;
        }
        if terminated || self.workers.len() < before {
            self.provoked.get_or_insert_with(Instant::now);
        }
        if self.provoked.is_some_and(|since| since.elapsed() >= SUSPEND_AFTER) {
            // Again each time, because an order to terminate continues every process.
            self.suspended |= self.id.signal(Signal::STOP);
        }
        true
    }
}
