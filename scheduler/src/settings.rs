//! What an operator may tune. Only the leader reads these, so replicas need not agree on them.

use godwit_events::units::Span;

#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a finished job stays in live state.
    pub finished_retention: Span,
    /// Beyond this many, the oldest finished jobs leave live state early.
    pub max_finished_jobs: usize,
    /// The pause before a job's first retry. It doubles with each failure.
    pub retry_backoff: Span,
    pub max_retry_backoff: Span,
    /// From TERM to KILL.
    pub kill_grace: Span,
    /// How long a node that could not start a job is left alone.
    pub fault_cooldown: Span,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            finished_retention: Span::from_secs(24 * 3600),
            max_finished_jobs: 100_000,
            retry_backoff: Span::from_secs(2),
            max_retry_backoff: Span::from_secs(300),
            kill_grace: Span::from_secs(10),
            fault_cooldown: Span::from_secs(10),
        }
    }
}
