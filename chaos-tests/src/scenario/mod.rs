//! A scenario: a cluster, a workload, and the faults to put them through.

mod fault;
mod file;
mod library;

use std::fmt;

use godwit_events::units::Span;

pub use self::library::library;
use crate::hook::{Direction, Effect};

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub name: String,
    pub description: String,
    pub(crate) cluster: Shape,
    pub(crate) workload: Load,
    pub(crate) faults: Vec<Fault>,
    /// Without it the faults come once each, in order.
    pub(crate) random: Option<Random>,
    /// The pause after each fault.
    pub(crate) gap: Span,
    /// How long the cluster may take to recover, and to finish its jobs at the end.
    pub(crate) settle: Span,
}

/// The cluster to start, unless the run is on a staging cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape {
    pub(crate) coordinators: u64,
    pub(crate) nodes: u64,
    pub(crate) gpus: u64,
    pub(crate) regions: Vec<String>,
    pub(crate) region_delay: Option<Span>,
    pub(crate) node_timeout: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Load {
    /// How many are unfinished at any time.
    pub(crate) jobs: u64,
    /// Of a typical job.
    pub(crate) length: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Random {
    pub(crate) duration: Span,
    pub(crate) at_once: u64,
    pub(crate) min_faults: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) target: Target,
    /// Only the process of this name.
    pub(crate) name: Option<String>,
    /// Only processes in this region.
    pub(crate) region: Option<String>,
    /// How many of those to strike. `None` is all.
    pub(crate) count: Option<u64>,
    pub(crate) lasting: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// One that a daemon can do to itself.
    Daemon(Effect),
    WipeJetStream,
    RegionLoss,
    GpuFault {
        xid: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Leader,
    Follower,
    Coordinator,
    Agent,
    /// A coordinator or an agent.
    Daemon,
    Nats,
}

impl Scenario {
    /// Draws faults at random for this long, and expects as many of them in proportion.
    pub fn lasting(mut self, duration: Span) -> Result<Self, String> {
        let Some(random) = &mut self.random else {
            return Err(format!("{} has no random section, so its faults come once", self.name));
        };
        if duration == Span::ZERO || duration > file::LONGEST_RUN {
            return Err(format!("write more than 0s and at most {}", file::LONGEST_RUN));
        }
        random.min_faults = random.min_faults * duration.0 / random.duration.0;
        random.duration = duration;
        Ok(self)
    }
}

impl Fault {
    /// Why this needs a cluster that the run started itself, if it does.
    pub(crate) fn needs_own_cluster(&self) -> Option<&'static str> {
        /// The cluster's time never runs back, so it takes ten times as long to lose a jump ahead.
        const MOST_AHEAD_MILLIS: i64 = 60_000;
        match self.kind {
            Kind::WipeJetStream => Some("a NATS server has no hook, and its disk is out of reach"),
            Kind::RegionLoss => Some(
                "a region's NATS servers and store have no hook; a partition with target: daemon, \
                 region: NAME and count: all comes nearest",
            ),
            Kind::GpuFault { .. } => Some(
                "a quarantine lasts until an admin lifts it, so it could not undo itself; use \
                 `godwit gpu quarantine`",
            ),
            Kind::Daemon(Effect::ClockJump { millis }) if millis > MOST_AHEAD_MILLIS => {
                Some("the cluster's time would stay ahead long after; jump ahead by at most 1m")
            }
            Kind::Daemon(_) if self.target == Target::Nats => Some("a NATS server has no hook"),
            Kind::Daemon(_) => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        match *self {
            Self::Daemon(Effect::Partition(Direction::In)) => f.write_str(" (in)"),
            Self::Daemon(Effect::Partition(Direction::Out)) => f.write_str(" (out)"),
            Self::Daemon(Effect::Delay(by)) => write!(f, " ({by})"),
            Self::Daemon(Effect::ClockJump { millis }) => write!(f, " ({})", signed(millis)),
            Self::Daemon(Effect::Reclaim { notice: Span::ZERO }) => f.write_str(" (no notice)"),
            Self::Daemon(Effect::Reclaim { notice }) => write!(f, " ({notice} notice)"),
            Self::GpuFault { xid } => write!(f, " (Xid {xid})"),
            _ => Ok(()),
        }
    }
}

pub(crate) fn signed(millis: i64) -> String {
    format!("{}{}", if millis < 0 { '-' } else { '+' }, Span(millis.unsigned_abs()))
}
