//! What has been done so far to end a job, and the signals that are still owed to it.

use std::time::{Duration, Instant};

use godwit_events::spec;
use rustix::process::Signal;

use super::container::Container;
use super::launchers::Launchers;
use super::processes::{self, Process, ProcessId};
use super::ranks;

/// A repeated order gives nearly the same deadline, which is no reason for a new `stop` file.
const SAME_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Stop {
    pub(super) deadline: Option<Instant>,
    pub(super) ordered: bool,
    pub(super) shutdown: bool,
    /// Its lease ran out.
    pub(super) cut_off: bool,
    /// The deadline in the `stop` file.
    announced: Option<Instant>,
    /// Until there is a process to send it to.
    unsent: Option<Owed>,
    /// Were signalled, and have a handler. They keep their grace if the first process goes before.
    winding_down: Vec<ProcessId>,
    terminated: bool,
    launchers: Launchers,
}

#[derive(Clone, Copy)]
enum Owed {
    ToRanks(Signal),
    TermToAll,
}

impl Stop {
    pub(super) fn is_under_way(&self) -> bool {
        self.deadline.is_some()
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.winding_down.iter().any(|process| process.is_alive())
    }

    pub(super) fn seeks_processes(&self) -> bool {
        self.unsent.is_some() || self.launchers.is_watching()
    }

    /// Returns the deadline that then holds.
    pub(super) fn bring_forward(&mut self, asked: Instant) -> Instant {
        *self.deadline.insert(self.deadline.map_or(asked, |set| set.min(asked)))
    }

    /// Says whether the `stop` file is to be written.
    pub(super) fn ask_to_save(&mut self, signal: Option<spec::Signal>) -> bool {
        match self.announced.zip(self.deadline) {
            Some((announced, deadline)) if announced < deadline + SAME_DEADLINE => return false,
            Some(_) => {}
            None if self.terminated => {}
            None => self.unsent = signal.map(os_signal).map(Owed::ToRanks),
        }
        self.announced = self.deadline;
        true
    }

    pub(super) fn terminate(&mut self) {
        if !std::mem::replace(&mut self.terminated, true) {
            self.unsent = Some(Owed::TermToAll);
        }
    }

    /// `main` is the job's first process, unless it has a container.
    pub(super) fn send_signals(&mut self, container: Option<&Container>, main: Option<i32>) {
        let everyone = || container.map_or_else(processes::descendants, Container::processes);
        // First, so that a worker which dies of its signal at once has been counted.
        if self.is_under_way() {
            self.launchers.restrain(everyone, self.terminated);
        }
        match self.unsent {
            Some(Owed::TermToAll) => self.term_to_all(&everyone()),
            Some(Owed::ToRanks(signal)) => {
                let ranks = ranks::find(everyone(), signal);
                // A daemon that has detached may handle the signal without ever meaning to exit.
                let below_main = || processes::family(|process| Some(process.id.pid) == main);
                let mut attached = container.map_or_else(below_main, Container::attached);
                attached.retain(|process| ranks.iter().any(|rank| rank.id == process.id));
                self.winding_down = ranks::handlers(&attached, signal);
                if ranks.iter().filter(|rank| rank.id.signal(signal)).count() > 0 {
                    self.unsent = None;
                }
            }
            None => {}
        }
    }

    fn term_to_all(&mut self, everyone: &[Process]) {
        self.winding_down.extend(ranks::handlers(everyone, Signal::TERM));
        for process in everyone {
            process.id.signal(Signal::TERM);
            // A suspended process would not act on it.
            process.id.signal(Signal::CONT);
            self.unsent = None;
        }
    }
}

fn os_signal(signal: spec::Signal) -> Signal {
    match signal {
        spec::Signal::Term => Signal::TERM,
        spec::Signal::Int => Signal::INT,
        spec::Signal::Hup => Signal::HUP,
        spec::Signal::Quit => Signal::QUIT,
        spec::Signal::Usr1 => Signal::USR1,
        spec::Signal::Usr2 => Signal::USR2,
    }
}
