//! The group at one moment, as its leader sees it.

use std::collections::BTreeSet;
use std::time::Duration;

use godwit_events::CoordinatorName;
use godwit_events::api::CoordinatorView;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, LogIdOptionExt, LogIndexOptionExt, Precondition, RaftMetrics};

use super::circle::Circle;
use super::seat::Seat;
use super::{Raft, Types};

/// A member that is this near the leader's last entry is only behind by what is in flight.
const MAX_LAG_OF_THE_FIT: u64 = 64;

/// The longest silence that a follower puts up with.
pub(super) fn election_time(raft: &Raft) -> Duration {
    Duration::from_millis(2 * raft.config().election_timeout_max)
}

pub(super) struct Roster {
    metrics: RaftMetrics<Types>,
    election_time: Duration,
}

impl Roster {
    pub(super) fn of(raft: &Raft) -> Self {
        Self {
            metrics: raft.metrics().borrow_watched().clone(),
            election_time: election_time(raft),
        }
    }

    /// Voters and learners.
    pub(super) fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.metrics.membership_config.nodes().map(|(seat, _)| seat)
    }

    /// Two, while a new disk catches up to replace an old one.
    pub(super) fn seats_of(&self, name: &CoordinatorName) -> BTreeSet<Seat> {
        self.seats().filter(|seat| seat.name == *name).cloned().collect()
    }

    /// In a joint configuration, those of both halves.
    pub(super) fn voters(&self) -> BTreeSet<Seat> {
        self.metrics.membership_config.voter_ids().collect()
    }

    pub(super) fn is_joint(&self) -> bool {
        self.metrics.membership_config.get_joint_config().len() > 1
    }

    /// Makes a change apply only to the very configuration that it was decided on.
    pub(super) fn unchanged(&self) -> [Precondition<Types>; 1] {
        let last_membership_log_id = *self.metrics.membership_config.log_id();
        [Precondition::LastMembershipLogId { last_membership_log_id }]
    }

    pub(super) fn is_reachable(&self, seat: &Seat) -> bool {
        *seat == self.metrics.id || self.silence(seat).is_some_and(|it| it < self.election_time)
    }

    /// It answers, and holds the newest configuration and all but the last few entries.
    pub(super) fn is_fit(&self, seat: &Seat) -> bool {
        self.is_reachable(seat)
            && self.lag(seat) <= MAX_LAG_OF_THE_FIT
            && self.stored(seat) >= self.metrics.membership_config.log_id().next_index()
    }

    /// The voters that could take over, the best first: the longest log and, among equals, the one
    /// heard last, which is the least likely to have just stopped too.
    pub(super) fn heirs(&self) -> Vec<Seat> {
        let others = self.voters().into_iter().filter(|seat| *seat != self.metrics.id);
        let mut heirs: Vec<_> = others.filter(|seat| self.is_reachable(seat)).collect();
        heirs.sort_by_cached_key(|seat| (self.lag(seat), self.silence(seat)));
        heirs
    }

    /// One for each name. A disk that is on its way in stands for the one that it replaces.
    pub(super) fn views(&self, circle: &Circle) -> Vec<CoordinatorView> {
        let voters = self.voters();
        let mut seats: Vec<_> = self.seats().collect();
        seats.sort_by_cached_key(|seat| {
            (&seat.name, voters.contains(seat), !self.is_reachable(seat))
        });
        seats.dedup_by_key(|seat| seat.name.clone());
        let halves = self.metrics.membership_config.get_joint_config();
        let view = |seat: &Seat| CoordinatorView {
            name: seat.name.clone(),
            region: circle.region_of(&seat.name),
            leader: *seat == self.metrics.id,
            voter: halves.iter().all(|half| half.contains(seat)),
            reachable: self.is_reachable(seat),
            lag: self.lag(seat),
        };
        seats.into_iter().map(view).collect()
    }

    fn silence(&self, seat: &Seat) -> Option<Duration> {
        Some(self.metrics.heartbeat.as_ref()?.get(seat)?.as_ref()?.elapsed())
    }

    /// How many entries it is known to hold.
    fn stored(&self, seat: &Seat) -> u64 {
        self.metrics.replication.as_ref().and_then(|stored| *stored.get(seat)?).next_index()
    }

    fn lag(&self, seat: &Seat) -> u64 {
        if *seat == self.metrics.id {
            return 0;
        }
        self.metrics.last_log_index.next_index().saturating_sub(self.stored(seat))
    }
}
