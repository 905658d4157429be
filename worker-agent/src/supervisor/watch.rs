//! The supervisor's life: open the container, run `setup` and the command, clear up, and record
//! the exit.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use godwit_events::output::Stream;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions};

use super::command::{self, Step};
use super::container::{Container, Opening};
use super::control::Control;
use super::limits::Limit;
use super::processes::{self, Process};
use super::protocol::{Fate, Launch, Order, SHUT_DOWN, bare_exit};
use super::signals::{self, Signals};
use super::stop::Stop;
use super::streams::Streams;
use super::{cgroup, spawn};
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
/// Between looks at a lease. A timer alone would not count the time that the machine was suspended.
const LOOK_AT_LEASE: Span = Span::from_millis(250);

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
    streams: Streams,
    container: Option<Container>,
    /// The first process of the step that runs, or the engine's client that stands for it.
    main: Option<i32>,
    status: Option<ExitStatus>,
    /// It is past `setup`.
    has_started: bool,
    stop: Stop,
    /// Those that can be overrun, and when to look at them again.
    limits: Vec<Limit>,
    limits_due: Instant,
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
            signals,
            streams: Streams::open(folder, &launch)?,
            container: None,
            main: None,
            status: None,
            has_started: false,
            stop: Stop::default(),
            limits: launch.limits.iter().filter(|limit| limit.can_be_overrun()).cloned().collect(),
            limits_due: Instant::now(),
            launch,
        })
    }

    fn run(mut self, fate: &mut Fate) -> io::Result<Exit> {
        let status = self.take_steps(fate);
        // A host that shuts down signals everything at once, and the job may be first to go.
        self.stop.shutdown |= self.signals.asks_to_end();
        // A container takes its cgroup with it.
        let overrun = self.overrun();
        self.kill_everything();
        let overrun = overrun.or_else(|| self.overrun());
        self.launch.remove_cgroups();
        while self.streams.copy() {}
        let status = match status? {
            _ if self.stop.shutdown => ExitStatus::NodeFault(SHUT_DOWN.into()),
            _ if self.stop.cut_off => ExitStatus::NodeFault(
                "no leader renewed its lease, and it has on_disconnect: stop".into(),
            ),
            status => overrun.unwrap_or(status),
        };
        let failed = is_own(&status) && status != ExitStatus::Code(0);
        // These enter the cluster's log, and a job may have printed a secret in any form.
        let (tail, error) = match failed {
            true => self.streams.explain(&status, &Secrets::received()),
            false => Default::default(),
        };
        let status = match status {
            status if failed && !self.has_started => {
                ExitStatus::CannotStart(format!("its setup {status}"))
            }
            status => status,
        };
        if !is_own(&status) && status != ExitStatus::NotRun {
            self.streams.note(&format!("the job {status}"));
        }
        self.streams.catch_up();
        let finished = self.control().says_finished();
        Ok(Exit { status, stopped: self.stop.ordered, finished, tail, error })
    }

    /// Ends with the status of the last step that was taken.
    fn take_steps(&mut self, fate: &mut Fate) -> io::Result<ExitStatus> {
        let supervisor = Process::read(std::process::id().cast_signed()).map(|own| own.id);
        (fate.supervisor, fate.ancestor) = (supervisor, supervisor);
        fate.write(&self.folder.fate())?;
        if let Err(status) = self.make_room(fate)? {
            return Ok(status);
        }
        let Launch { setup, run, .. } = self.launch.clone();
        if let Some(script) = &setup {
            match self.take(Step::Setup(script), fate)? {
                status if is_own(&status) && self.stop.is_under_way() => {
                    return Ok(ExitStatus::NotRun);
                }
                ExitStatus::Code(0) => self.streams.forget(),
                status => return Ok(status),
            }
        }
        self.take((&run).into(), fate)
    }

    /// Makes what the steps run in: a container, or else cgroups.
    fn make_room(&mut self, fate: &mut Fate) -> io::Result<Result<(), ExitStatus>> {
        let Some(blueprint) = &self.launch.container else {
            self.launch.setup.iter().try_for_each(|_| command::make_variables_file())?;
            return spawn::make_cgroups(&self.launch).map(Ok);
        };
        let remarks = self.streams.end(Stream::Note)?;
        self.container = Some(Container::start(blueprint, &self.launch.tag, remarks)?);
        loop {
            self.attend()?;
            let is_wanted = !self.stop.is_under_way();
            let Some(container) = self.container.as_mut().filter(|_| is_wanted) else {
                return Ok(Err(ExitStatus::NotRun));
            };
            match container.opening() {
                Opening::NotYet => {}
                Opening::Failed => {
                    while self.streams.copy() {}
                    return Ok(Err(container.blame(&self.streams.tail())));
                }
                Opening::Open => {
                    let furnished = container.furnish(command::variables_script(&self.launch));
                    self.limits.extend(container.memory_limit());
                    fate.ancestor = fate.supervisor.and_then(|own| container.ancestor(own));
                    self.streams.forget();
                    return Ok(furnished.map(|holder| fate.holder = Some(holder)));
                }
            }
        }
    }

    fn take(&mut self, step: Step, fate: &mut Fate) -> io::Result<ExitStatus> {
        // In a pod, renewals and a stop may have waited for as long as its image took to fetch.
        read_orders().into_iter().for_each(|order| self.obey(order));
        self.heed_lease();
        if self.stop.is_under_way() {
            return Ok(ExitStatus::NotRun);
        }
        let command = command::of_the_job(&self.launch, self.folder, step);
        let pid = match spawn::spawn(&self.launch, command, &self.streams)? {
            Ok(pid) => pid,
            Err(status) => return Ok(status),
        };
        (self.main, self.has_started) = (Some(pid), !matches!(step, Step::Setup(_)));
        (fate.main, fate.started) = (Process::read(pid).map(|main| main.id), self.has_started);
        fate.write(&self.folder.fate())?;
        super::tell_agent();
        loop {
            self.attend()?;
            if let Some(status) = self.status.take_if(|_| !self.stop.is_winding_down()) {
                let is_lost = |container: &mut Container| !container.answers();
                if status != ExitStatus::Code(0) && self.container.as_mut().is_some_and(is_lost) {
                    let why = "its container was stopped, or lost its engine";
                    return Ok(ExitStatus::NodeFault(why.into()));
                }
                return Ok(status);
            }
            self.stop.send_signals(self.container.as_ref(), self.main);
            if self.limits_due <= Instant::now() {
                self.limits_due = Instant::now() + LOOK_AT_LIMITS;
                // The kernel kills one process, and the others would wait for it for ever.
                if let Some(status) = self.overrun() {
                    return Ok(status);
                }
            }
            if self.stop.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.streams.note("the job did not stop by its deadline, and is being killed");
                let own = self.status.take();
                self.kill_everything();
                return Ok(own.unwrap_or(ExitStatus::Signal(libc::SIGKILL)));
            }
        }
    }

    /// Waits for something to happen, and takes in output, exits and orders.
    fn attend(&mut self) -> io::Result<()> {
        self.sleep()?;
        self.streams.copy();
        let asked_to_end = self.signals.asks_to_end();
        // Reaping comes before orders, so that a stop which is too late does not count.
        self.reap();
        if asked_to_end {
            // The host sends the job TERM as well, so it is too late to ask for a save.
            self.shut_down(StopManner::Terminate, SHUTDOWN_GRACE);
        }
        if self.status.is_none() || self.stop.is_winding_down() {
            read_orders().into_iter().for_each(|order| self.obey(order));
            self.heed_lease();
        }
        Ok(())
    }

    fn heed_lease(&mut self) {
        if let Some(term) = self.launch.lease.filter(|term| term.ends.left() == Span::ZERO) {
            self.stop.cut_off = true;
            self.end(StopManner::Terminate, "cut_off", term.kill_at.left());
        }
    }

    fn control(&self) -> Control {
        Control::new(self.folder, self.launch.user)
    }

    fn overrun(&self) -> Option<ExitStatus> {
        self.limits.iter().find_map(Limit::overrun).map(ExitStatus::Overran)
    }

    fn sleep(&self) -> io::Result<()> {
        let orders = io::stdin();
        let sources = self.streams.sources().chain([self.signals.as_fd(), orders.as_fd()]);
        let sources = sources.chain(self.container.as_ref().and_then(Container::news));
        let mut sources: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let limits_due = self.main.and(self.limits.first()).map(|_| self.limits_due);
        let next = self.stop.deadline.into_iter().chain(limits_due).min();
        let left = next.map(|at| at.saturating_duration_since(Instant::now()));
        // Nothing announces a rank's start, or the end of a process that is not a child.
        let must_look = self.stop.seeks_processes() || self.status.is_some();
        let lease = self.launch.lease.map(|term| match self.stop.cut_off {
            true => LOOK_AT_LEASE.as_duration(),
            false => term.ends.left().min(LOOK_AT_LEASE).as_duration(),
        });
        let timeout = left.into_iter().chain(lease).chain(must_look.then_some(LOOK_AGAIN)).min();
        match poll(&mut sources, timeout.and_then(|time| time.try_into().ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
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
            Order::Exec(name) => crate::exec::start_session(self.folder, &self.launch, &name),
            Order::Note(remark) => self.streams.note(&remark),
            Order::Renew(term) => self.launch.lease = self.launch.lease.max(Some(term)),
        }
    }

    fn shut_down(&mut self, manner: StopManner, within: Span) {
        self.stop.shutdown = true;
        self.end(manner, "shutdown", within);
    }

    fn end(&mut self, manner: StopManner, reason: &str, within: Span) {
        self.streams.note_stop();
        let deadline = self.stop.bring_forward(Instant::now() + within.as_duration());
        // Before its command, a job has nothing to save.
        if manner == StopManner::Terminate || !self.has_started {
            self.stop.terminate();
        } else if self.stop.ask_to_save(self.launch.signal) {
            let left = deadline.saturating_duration_since(Instant::now());
            if let Err(error) = self.control().announce_stop(reason, left) {
                self.streams.note(&format!("cannot write the stop file: {error}"));
            }
        }
    }

    /// Returns only when no process is left. Orphans come to a subreaper, so to have no child is
    /// to have no descendant.
    fn kill_everything(&mut self) {
        self.container.take().into_iter().for_each(Container::close);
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

/// Whether a process of the job's ended so.
fn is_own(status: &ExitStatus) -> bool {
    matches!(status, ExitStatus::Code(_) | ExitStatus::Signal(_))
}

/// Each order is written whole, so an emptied FIFO leaves no part of one behind.
fn read_orders() -> Vec<Order> {
    let (mut lines, mut buffer) = (Vec::<u8>::new(), [0; libc::PIPE_BUF]);
    while let Ok(length @ 1..) = rustix::io::read(io::stdin(), &mut buffer) {
        lines.extend(&buffer[..length]);
    }
    lines.split(|byte| *byte == b'\n').filter_map(|line| records::decode(line).ok()).collect()
}
