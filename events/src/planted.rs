//! Bugs that the seeded simulation plants, to show that its checks would catch them.
//!
//! Without the feature `planted-bugs`, which only the simulation asks for, nothing can plant one
//! and [`Bug::is_planted`] is always false.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A coordinator acknowledges entries and votes that are not yet on its disk.
    AcknowledgeBeforeSync,
    /// The leader lets answers and assignments out as soon as it has proposed their batch.
    ReplyBeforeCommit,
    /// A replica applies a batch whose predecessor never committed.
    ApplyOrphans,
    /// A snapshot leaves out the submissions' keys.
    ForgetKeysInSnapshots,
    /// What a node says of a replaced attempt is credited to the current one.
    NoAttemptFence,
    /// A submission's key is not looked up.
    NoIdempotency,
    /// A checkpoint commits with its first part.
    CommitPartialCheckpoints,
    /// An agent applies an assignment set that is older than the one it has.
    AcceptStaleSets,
    /// An agent starts a job on GPUs whose last holder is still being killed.
    StartOnBusyGpus,
    /// The successor of an `on_disconnect: stop` attempt does not wait for its lease to end.
    IgnoreLeases,
}

#[cfg(feature = "planted-bugs")]
static PLANTED: std::sync::OnceLock<Bug> = std::sync::OnceLock::new();

#[cfg(feature = "planted-bugs")]
impl Bug {
    /// For the rest of the process's life. Only the first call counts.
    pub fn plant(self) {
        PLANTED.get_or_init(|| self);
    }

    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(&self)
    }
}

#[cfg(not(feature = "planted-bugs"))]
impl Bug {
    #[inline(always)]
    pub const fn is_planted(self) -> bool {
        false
    }
}
