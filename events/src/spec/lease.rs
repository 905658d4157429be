//! The times by which a job with `on_disconnect: stop` never runs twice at once.
//!
//! All follow from the job's spec, so no setting of a node or a leader can make two ends disagree.

use crate::units::Span;

/// How long a member may run after it asked a leader, and was told that it is still wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(pub Span);

impl Lease {
    pub(super) const USUAL: Self = Self(Span::from_secs(30));
    pub(super) const SHORTEST: Span = Span::from_secs(1);
    pub(super) const LONGEST: Span = Span::from_secs(3600);

    pub fn renew_every(self) -> Span {
        self.0 / 6
    }

    /// From TERM, when it runs out, to KILL.
    pub fn kill_grace(self) -> Span {
        self.0 / 4
    }

    /// From the last moment at which it could be renewed until a successor may start. The second
    /// grace is for killed processes to go, and for clocks that run at different rates.
    pub fn surely_over(self) -> Span {
        self.0 + self.kill_grace() * 2
    }
}
