//! Running jobs without processes, as a simulation must.
//!
//! A [`StandIn`] takes the supervisor's end of the same files and FIFOs, so the agent starts,
//! stops and adopts its jobs with the code that it always uses.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Instant;

use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};

use crate::folder::Folder;
use crate::records;
use crate::supervisor::note_in;
use crate::supervisor::protocol::{Fate, Launch, Order, bare_exit};

/// Takes the place of every supervisor and its job.
pub trait StandIn: Debug + Send + Sync {
    /// Must return at once.
    fn supervise(&self, post: Post);
}

/// What a supervisor is started with. To the agent, dropping it is the supervisor's end.
pub struct Post {
    folder: Folder,
    launch: Launch,
    orders: File,
    news: File,
    stop: Option<(StopManner, Instant)>,
    was_ordered: bool,
    /// Why the end is the node's doing, if it is.
    fault: Option<&'static str>,
}

impl Post {
    pub(crate) fn new(folder: Folder, launch: Launch, orders: File, news: File) -> Self {
        Self { folder, launch, orders, news, stop: None, was_ordered: false, fault: None }
    }

    /// The job's variables.
    pub fn env(&self) -> &BTreeMap<String, String> {
        &self.launch.env
    }

    /// How the job is to end and when it must be killed, by the orders and the lease so far.
    pub fn stop(&mut self) -> Option<(StopManner, Instant)> {
        let mut lines = Vec::new();
        // This ends in an error when the FIFO is empty.
        let _ = self.orders.read_to_end(&mut lines);
        let lines = lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        lines.filter_map(|line| records::decode(line).ok()).for_each(|order| self.obey(order));
        if let Some(term) = self.launch.lease.filter(|term| term.ends.left() == Span::ZERO) {
            self.fault = Some("no leader renewed its lease");
            self.end(StopManner::Terminate, term.kill_at.left());
        }
        self.stop
    }

    pub fn record_start(&mut self) -> io::Result<()> {
        Fate { started: true, ..Fate::default() }.write(&self.folder.fate())?;
        self.news.write_all(b".")
    }

    pub fn print(&mut self, line: &str) -> io::Result<()> {
        note_in(&self.folder.output(), line);
        self.news.write_all(b".")
    }

    /// `finished` is whether the job says that it did all its work.
    pub fn record_exit(self, status: ExitStatus, finished: bool) -> io::Result<()> {
        let started = status != ExitStatus::NotRun;
        let status = self.fault.map_or(status, |why| ExitStatus::NodeFault(why.into()));
        let exit = Some(Exit { stopped: self.was_ordered, finished, ..bare_exit(status) });
        Fate { started, exit, ..Fate::default() }.write(&self.folder.fate())
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stop { manner, within, .. } => {
                self.was_ordered = true;
                self.end(manner, within);
            }
            Order::Shutdown { within } => {
                self.fault = Some("the node shut down");
                self.end(StopManner::Terminate, within);
            }
            Order::Renew(term) => self.launch.lease = self.launch.lease.max(Some(term)),
            Order::Note(_) | Order::Exec(_) => {}
        }
    }

    /// An end only ever gets sooner or harder.
    fn end(&mut self, manner: StopManner, within: Span) {
        let deadline = Instant::now() + within.as_duration();
        let (before, sooner) = self.stop.unwrap_or((manner, deadline));
        let manner = if before == StopManner::Terminate { before } else { manner };
        self.stop = Some((manner, deadline.min(sooner)));
    }
}
