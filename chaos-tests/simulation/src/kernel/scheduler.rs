//! Which thread runs next, and what time it is then.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fastrand::Rng;

use super::gate::Gate;
use super::{Host, Pid};
use crate::journal;

const NEVER: u64 = u64::MAX;
/// What a turn takes, in nanoseconds, so that time passes even in a loop that never sleeps.
const TURN: u64 = 2_000;
/// A woken thread runs within this many nanoseconds, which is what shuffles the threads.
const WAKING: u64 = 50_000;
/// Now and then it takes up to this many, as on a busy machine.
const SLOW_WAKING: u64 = 20_000_000;
const WAKINGS_PER_SLOW_ONE: u32 = 200;
/// About a hundred times what a run needs.
const MAX_TURNS: u64 = 1_000_000;

/// Only the running thread takes it, so it never has to wait.
static KERNEL: Mutex<Option<Kernel>> = Mutex::new(None);

thread_local! {
    static IS_SIMULATED: Cell<bool> = const { Cell::new(false) };
}

/// What a thread can wait for, besides a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Futex(usize),
    Exit(libc::pthread_t),
    Poll(Pid),
    /// A message is on its way.
    Traffic,
    /// The disk with this number has begun a sync.
    Sync(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    Paused,
    Dead,
}

pub(super) struct Process {
    pub(super) host: Arc<Host>,
    life: Life,
    /// The descriptors on which it holds a file lock.
    pub(super) locks: Vec<c_int>,
}

impl Process {
    pub(super) fn on(host: Arc<Host>) -> Self {
        Self { host, life: Life::Running, locks: Vec::new() }
    }
}

struct Thread {
    number: u64,
    process: Pid,
    gate: &'static Gate,
    due: u64,
    awaits: Option<Signal>,
    is_paused: bool,
}

pub(super) struct Kernel {
    /// In nanoseconds.
    pub(super) now: u64,
    pub(super) rng: Rng,
    pub(super) processes: Vec<Process>,
    running: Thread,
    waiting: Vec<Thread>,
    threads_made: u64,
    pub(super) finished: Vec<libc::pthread_t>,
    /// Where the next new thread goes, if not into its maker's process.
    pub(super) spawning_into: Option<Pid>,
    /// Each eventfd, and the process that polls it.
    pub(super) wakers: Vec<(c_int, Pid)>,
    pub(super) turns: u64,
    pub(super) digest: u64,
}

/// Makes the caller the first simulated thread. Those that it starts are simulated too.
pub(crate) fn boot(seed: u64, host: Arc<Host>) {
    let (process, gate) = (Pid::FIRST, Gate::new());
    *KERNEL.lock().unwrap_or_else(PoisonError::into_inner) = Some(Kernel {
        now: 0,
        rng: Rng::with_seed(seed),
        processes: vec![Process::on(host)],
        running: Thread { number: 0, process, gate, due: 0, awaits: None, is_paused: false },
        waiting: Vec::new(),
        threads_made: 0,
        finished: Vec::new(),
        spawning_into: None,
        wakers: Vec::new(),
        turns: 0,
        digest: 0,
    });
    enter();
}

pub(super) fn enter() {
    IS_SIMULATED.set(true);
}

pub(super) fn is_simulated() -> bool {
    IS_SIMULATED.get()
}

/// `work` must make none of the calls that the simulation defines.
pub(super) fn with<T>(work: impl FnOnce(&mut Kernel) -> T) -> T {
    let mut kernel = KERNEL.lock().unwrap_or_else(PoisonError::into_inner);
    work(kernel.as_mut().expect("the kernel has booted"))
}

/// Lets the others run until the signal or the deadline, and says whether it was the signal.
/// With neither, the thread has ended.
pub(crate) fn wait(signal: Option<Signal>, deadline: Option<Duration>) -> bool {
    let (own, next, turns) = with(|kernel| {
        let own = kernel.running.gate;
        kernel.switch(signal, deadline);
        (own, kernel.running.gate, kernel.turns)
    });
    if turns > MAX_TURNS {
        journal::abort("the run came to no end: some threads keep each other busy");
    }
    if !std::ptr::eq(own, next) {
        next.open();
        own.pass();
    }
    with(|kernel| kernel.running.awaits.is_none()) && signal.is_some()
}

impl Kernel {
    pub(super) fn running_process(&self) -> Pid {
        self.running.process
    }

    /// The new thread must pass this gate before it does anything.
    pub(super) fn add_thread(&mut self) -> &'static Gate {
        let process = self.spawning_into.take().unwrap_or(self.running.process);
        self.threads_made += 1;
        let (gate, due) = (Gate::new(), self.now + waking(&mut self.rng));
        let is_paused = self.processes[process.0].life != Life::Running;
        let number = self.threads_made;
        self.waiting.push(Thread { number, process, gate, due, awaits: None, is_paused });
        gate
    }

    pub(super) fn set_life(&mut self, process: Pid, life: Life) {
        if self.processes[process.0].life == Life::Dead {
            return;
        }
        self.processes[process.0].life = life;
        self.waiting.retain(|thread| thread.process != process || life != Life::Dead);
        for thread in self.waiting.iter_mut().filter(|thread| thread.process == process) {
            thread.is_paused = life == Life::Paused;
        }
    }

    /// Returns how many it woke.
    pub(super) fn wake(&mut self, signal: Signal, at_most: usize) -> usize {
        let mut woken = 0;
        for thread in &mut self.waiting {
            if thread.awaits == Some(signal) && woken < at_most {
                (thread.awaits, thread.due) = (None, self.now + waking(&mut self.rng));
                woken += 1;
            }
        }
        woken
    }

    pub(super) fn hasten(&mut self, signal: Signal, at: Duration) {
        if let Some(thread) = self.waiting.iter_mut().find(|it| it.awaits == Some(signal)) {
            thread.due = thread.due.min(nanos(at));
        }
    }

    fn switch(&mut self, awaits: Option<Signal>, deadline: Option<Duration>) {
        if awaits.is_some() || deadline.is_some() {
            let delay = self.rng.u64(..WAKING);
            let due = deadline.map_or(NEVER, |at| nanos(at).saturating_add(delay));
            self.waiting.push(Thread { due, awaits, ..self.running });
        }
        let (mut next, mut due) = (None, NEVER);
        for (position, thread) in self.waiting.iter().enumerate() {
            if thread.due < due && !thread.is_paused {
                (next, due) = (Some(position), thread.due);
            }
        }
        self.running = self.waiting.swap_remove(next.expect("the first thread only ever sleeps"));
        self.now = due.max(self.now + TURN);
        self.turns += 1;
        self.digest = journal::mix(journal::mix(self.digest, self.running.number), self.now);
    }
}

fn waking(rng: &mut Rng) -> u64 {
    let longest = if rng.u32(..WAKINGS_PER_SLOW_ONE) == 0 { SLOW_WAKING } else { WAKING };
    rng.u64(..longest)
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(NEVER)
}
