//! A kernel for simulated processes: their threads, their clocks and their luck.
//!
//! Every simulated thread is a real one, but only one runs at a time, and it runs until it waits.
//! The [`scheduler`] then moves the clock to whichever is due next. The code under test needs no
//! change for this, because the binary defines the libc [`calls`] through which a program waits,
//! reads a clock or draws a random number.

mod calls;
mod gate;
mod scheduler;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use fastrand::Rng;
use godwit_events::Timestamp;

use self::scheduler::{Life, Process, with};
pub(crate) use self::scheduler::{Signal, boot, wait};

/// Where a true wall clock stands when a run begins: the start of 2030.
const EPOCH: Duration = Duration::from_secs(1_893_456_000);
/// Unoptimised futures are large.
const STACK_BYTES: usize = 8 << 20;

/// What the processes of one machine share.
#[derive(Debug, Default)]
pub(crate) struct Host {
    pub(crate) name: String,
    /// How many milliseconds its wall clock is ahead.
    pub(crate) skew: AtomicI64,
    /// Is read in place of the kernel's boot id.
    pub(crate) boot_id: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pid(usize);

impl Pid {
    /// The one that booted the kernel. It is never paused or killed.
    pub(crate) const FIRST: Self = Self(0);

    /// A process that has no thread yet.
    pub(crate) fn new(host: &Arc<Host>) -> Self {
        with(|kernel| {
            kernel.processes.push(Process::on(Arc::clone(host)));
            Self(kernel.processes.len() - 1)
        })
    }

    pub(crate) fn own() -> Self {
        with(|kernel| kernel.running_process())
    }

    pub(crate) fn spawn(self, work: impl FnOnce() + Send + 'static) {
        with(|kernel| kernel.spawning_into = Some(self));
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
        thread.expect("a thread can be started");
    }

    pub(crate) fn pause(self) {
        with(|kernel| kernel.set_life(self, Life::Paused));
    }

    pub(crate) fn resume(self) {
        with(|kernel| kernel.set_life(self, Life::Running));
    }

    /// None of its threads runs again, so nothing is dropped or flushed. Its file locks are freed.
    pub(crate) fn kill(self) {
        let locks = with(|kernel| {
            kernel.set_life(self, Life::Dead);
            std::mem::take(&mut kernel.processes[self.0].locks)
        });
        locks.into_iter().for_each(calls::unlock);
        if self == Self::own() {
            wait(None, None);
        }
    }

    /// Has its threads that are in `epoll_wait` look again.
    pub(crate) fn nudge(self) {
        wake(Signal::Poll(self));
    }
}

/// Since the run began.
pub(crate) fn elapsed() -> Duration {
    with(|kernel| Duration::from_nanos(kernel.now))
}

/// By a clock that is never wrong.
pub(crate) fn true_time() -> Timestamp {
    Timestamp((EPOCH + elapsed()).as_millis() as u64)
}

pub(crate) fn sleep(span: Duration) {
    wait(None, Some(elapsed() + span));
}

pub(crate) fn wake(signal: Signal) {
    with(|kernel| kernel.wake(signal, usize::MAX));
}

/// Ends the wait for `signal` no later than `at`.
pub(crate) fn hasten(signal: Signal, at: Duration) {
    with(|kernel| kernel.hasten(signal, at));
}

/// `draw` must do nothing else.
pub(crate) fn random<T>(draw: impl FnOnce(&mut Rng) -> T) -> T {
    with(|kernel| draw(&mut kernel.rng))
}

pub(crate) fn chance(probability: f64) -> bool {
    probability > 0.0 && random(Rng::f64) < probability
}

/// The machine whose thread is running.
pub(crate) fn host() -> Arc<Host> {
    with(|kernel| Arc::clone(&kernel.processes[kernel.running_process().0].host))
}

/// How often the running thread has changed, and a digest of which one ran when.
pub(crate) fn schedule() -> (u64, u64) {
    with(|kernel| (kernel.turns, kernel.digest))
}
