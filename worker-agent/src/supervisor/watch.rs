//! The supervisor's life: start the command, watch over it, clear up, and record the exit.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use godwit_events::output::{MAX_FRAME_BYTES, Stream};
use godwit_events::spec;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions};

use super::control::Control;
use super::limits::Limit;
use super::output::Output;
use super::processes::{self, Process, ProcessId};
use super::protocol::{Fate, Launch, Order, bare_exit};
use super::signals::{self, Signals};
use super::{cgroup, ranks, spawn};
use crate::folder::Folder;
use crate::records;
use crate::text::clip;
use crate::walls::Secrets;

/// What a job gets when the host sends TERM and does not say how long there is.
const SHUTDOWN_GRACE: Span = Span::from_secs(10);
/// Between looks at the process table, while ranks are sought or processes end.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// Between looks at whether the kernel has killed a process for the limit on memory.
const LOOK_AT_LIMITS: Duration = Duration::from_millis(500);
/// A repeated order gives nearly the same deadline, which is no reason for a new `stop` file.
const SAME_DEADLINE: Duration = Duration::from_secs(1);

pub(super) fn supervise(folder: &Folder) -> io::Result<()> {
    let mut fate = Fate::default();
    let exit = Supervisor::new(folder).and_then(|supervisor| supervisor.run(&mut fate));
    let fault = |error| ExitStatus::NodeFault(clip(format!("cannot supervise the job: {error}")));
    fate.exit = Some(exit.unwrap_or_else(|error| bare_exit(fault(error))));
    fate.write(&folder.fate())
}

struct Supervisor<'a> {
    folder: &'a Folder,
    launch: Launch,
    signals: Signals,
    output: Output,
    pipes: Vec<(Stream, PipeReader)>,
    main: Option<i32>,
    status: Option<ExitStatus>,
    stop: Stop,
    /// When to look at the limits again, if there is one that can be overrun.
    limits_due: Option<Instant>,
}

/// What has been done so far to end the job.
#[derive(Default)]
struct Stop {
    deadline: Option<Instant>,
    /// The deadline in the `stop` file.
    announced: Option<Instant>,
    /// The checkpoint signal, until there is a rank to send it to.
    unsent: Option<Signal>,
    /// Were signalled, and have a handler. They keep their grace if the first process goes before.
    winding_down: Vec<ProcessId>,
    terminated: bool,
    ordered: bool,
    shutdown: bool,
}

impl<'a> Supervisor<'a> {
    fn new(folder: &'a Folder) -> io::Result<Self> {
        // SAFETY: this is the first thing that the process does.
        unsafe { signals::close_inherited_files()? };
        let signals = Signals::take_over()?;
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // Without a name, `top` would show "exe".
        let _ = std::fs::write("/proc/self/comm", "godwit-job");
        let launch: Launch = records::read(&folder.launch())?.ok_or(ErrorKind::NotFound)?;
        Ok(Self {
            folder,
            limits_due: launch.limits.iter().any(Limit::can_be_overrun).then(Instant::now),
            launch,
            signals,
            output: Output::open(&folder.output())?,
            pipes: Vec::new(),
            main: None,
            status: None,
            stop: Stop::default(),
        })
    }

    fn run(mut self, fate: &mut Fate) -> io::Result<Exit> {
        let status = self.start_and_watch(fate);
        // A host that shuts down signals everything at once, and the job may be first to go.
        self.stop.shutdown |= self.signals.asks_to_end();
        self.kill_everything();
        let overrun = self.overrun();
        self.launch.remove_cgroups();
        while self.copy_output() {}
        let status = match status? {
            _ if self.stop.shutdown => ExitStatus::NodeFault("the node shut down".into()),
            status => overrun.unwrap_or(status),
        };
        let own_status = matches!(status, ExitStatus::Code(_) | ExitStatus::Signal(_));
        if !own_status {
            self.output.note(&format!("the job {status}"));
        }
        self.output.catch_up();
        let failed = own_status && status != ExitStatus::Code(0);
        // The tail enters the cluster's log, and a job may have printed a secret in any form.
        let has_tail = failed && Secrets::received().is_empty();
        Ok(Exit {
            tail: if has_tail { self.output.tail() } else { String::new() },
            status,
            stopped: self.stop.ordered,
            finished: self.control().says_finished(),
            error: None,
        })
    }

    fn control(&self) -> Control {
        Control::new(self.folder, self.launch.user)
    }

    fn overrun(&self) -> Option<ExitStatus> {
        self.launch.limits.iter().find_map(Limit::overrun).map(ExitStatus::Overran)
    }

    fn start_and_watch(&mut self, fate: &mut Fate) -> io::Result<ExitStatus> {
        let child = match spawn::spawn(&self.launch, &self.folder.work())? {
            Ok(child) => child,
            Err(status) => return Ok(status),
        };
        (self.main, self.pipes) = (Some(child.pid), child.pipes);
        fate.main = Process::read(child.pid).map(|process| process.id);
        fate.write(&self.folder.fate())?;
        tell_agent();
        loop {
            self.sleep()?;
            self.copy_output();
            let asked_to_end = self.signals.asks_to_end();
            // Reaping comes before orders, so that a stop which is too late does not count.
            self.reap();
            if asked_to_end {
                // The host sends the job TERM as well, so it is too late to ask for a save.
                self.shut_down(StopManner::Terminate, SHUTDOWN_GRACE);
            }
            let winding_down = &self.stop.winding_down;
            if let Some(status) =
                self.status.take_if(|_| !winding_down.iter().any(|p| p.is_alive()))
            {
                return Ok(status);
            }
            read_orders().into_iter().for_each(|order| self.obey(order));
            self.signal_ranks();
            if self.limits_due.is_some_and(|due| due <= Instant::now()) {
                self.limits_due = Some(Instant::now() + LOOK_AT_LIMITS);
                // The kernel kills one process, and the others would wait for it for ever.
                if let Some(status) = self.overrun() {
                    return Ok(status);
                }
            }
            if self.stop.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.output.note("the job did not stop by its deadline, and is being killed");
                self.kill_everything();
                return Ok(self.status.take().unwrap_or(ExitStatus::Signal(libc::SIGKILL)));
            }
        }
    }

    fn sleep(&self) -> io::Result<()> {
        let orders = io::stdin();
        let sources = self.pipes.iter().map(|(_, pipe)| pipe.as_fd());
        let sources = sources.chain([self.signals.as_fd(), orders.as_fd()]);
        let mut sources: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let next = self.stop.deadline.into_iter().chain(self.limits_due).min();
        let left = next.map(|at| at.saturating_duration_since(Instant::now()));
        // Nothing announces a rank's start, or the end of a process that is not a child.
        let must_look = self.stop.unsent.is_some() || self.status.is_some();
        let timeout = left.into_iter().chain(must_look.then_some(LOOK_AGAIN)).min();
        match poll(&mut sources, timeout.and_then(|time| time.try_into().ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes one read from each pipe, so that a talkative job cannot delay its own stop.
    fn copy_output(&mut self) -> bool {
        let mut buffer = [0; MAX_FRAME_BYTES];
        let mut copied = false;
        self.pipes.retain_mut(|(stream, pipe)| match pipe.read(&mut buffer) {
            Ok(0) => false,
            Ok(length) => {
                self.output.record(*stream, &buffer[..length]);
                copied = true;
                true
            }
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        });
        if copied {
            tell_agent();
        }
        copied
    }

    /// Collects the children that have exited, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if self.main.take_if(|main| *main == pid.as_raw_pid()).is_some() {
                        let signal = status.terminating_signal().map(ExitStatus::Signal);
                        self.status = status.exit_status().map(ExitStatus::Code).or(signal);
                    }
                }
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stop { manner, reason, within } => {
                self.stop.ordered = true;
                self.end(manner, &reason, within);
            }
            Order::Shutdown { within } if self.launch.saves => {
                self.shut_down(StopManner::Save, within);
            }
            Order::Shutdown { within } => self.shut_down(StopManner::Terminate, within),
            Order::Note(remark) => {
                self.output.note(&remark);
                tell_agent();
            }
        }
    }

    fn shut_down(&mut self, manner: StopManner, within: Span) {
        self.stop.shutdown = true;
        self.end(manner, "shutdown", within);
    }

    fn end(&mut self, manner: StopManner, reason: &str, within: Span) {
        let asked = Instant::now() + within.as_duration();
        let deadline = self.stop.deadline.map_or(asked, |set| set.min(asked));
        self.stop.deadline = Some(deadline);
        match manner {
            StopManner::Save => self.ask_to_save(reason, deadline),
            StopManner::Terminate => self.terminate(),
        }
    }

    fn ask_to_save(&mut self, reason: &str, deadline: Instant) {
        match self.stop.announced {
            Some(announced) if announced < deadline + SAME_DEADLINE => return,
            Some(_) => {}
            None if self.stop.terminated => {}
            None => self.stop.unsent = self.launch.signal.map(os_signal),
        }
        self.stop.announced = Some(deadline);
        let left = deadline.saturating_duration_since(Instant::now());
        if let Err(error) = self.control().announce_stop(reason, left) {
            self.output.note(&format!("cannot write the stop file: {error}"));
        }
    }

    fn signal_ranks(&mut self) {
        let Some(signal) = self.stop.unsent else { return };
        let ranks = ranks::find(signal);
        // A daemon that has detached may handle the signal without ever meaning to exit.
        let mut attached = processes::family(|process| Some(process.id.pid) == self.main);
        attached.retain(|process| ranks.iter().any(|rank| rank.id == process.id));
        self.stop.winding_down = ranks::handlers(&attached, signal);
        if ranks.iter().filter(|rank| rank.id.signal(signal)).count() > 0 {
            self.stop.unsent = None;
        }
    }

    fn terminate(&mut self) {
        self.stop.unsent = None;
        if !std::mem::replace(&mut self.stop.terminated, true) {
            let everyone = processes::descendants();
            self.stop.winding_down.extend(ranks::handlers(&everyone, Signal::TERM));
            for process in everyone {
                process.id.signal(Signal::TERM);
                // A suspended process would not act on it.
                process.id.signal(Signal::CONT);
            }
        }
    }

    /// Returns only when no process is left. Orphans come to a subreaper, so to have no child is
    /// to have no descendant.
    fn kill_everything(&mut self) {
        while self.reap() {
            self.launch.cgroup.as_deref().inspect(|path| cgroup::kill(path));
            for process in processes::descendants() {
                process.id.signal(Signal::KILL);
            }
            let mut death = [PollFd::new(&self.signals, PollFlags::IN)];
            let _ = poll(&mut death, LOOK_AGAIN.try_into().ok().as_ref());
            self.signals.asks_to_end();
        }
    }
}

/// When the FIFO is full, the agent has been told enough.
fn tell_agent() {
    let _ = rustix::io::write(io::stdout(), b".");
}

/// Each order is written whole, so an emptied FIFO leaves no part of one behind.
fn read_orders() -> Vec<Order> {
    let (mut lines, mut buffer) = (Vec::<u8>::new(), [0; libc::PIPE_BUF]);
    while let Ok(length @ 1..) = rustix::io::read(io::stdin(), &mut buffer) {
        lines.extend(&buffer[..length]);
    }
    lines.split(|byte| *byte == b'\n').filter_map(|line| records::decode(line).ok()).collect()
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
