//! How long the leader's own work takes.

use std::time::Duration;

use godwit_events::api::{ApiError, ErrorCode};
use godwit_scheduler::State;
use godwit_telemetry::buckets::{COUNTS, PROMPT};
use godwit_telemetry::{Counter, Histogram, Metrics};
use tokio::time::Instant;

pub(crate) struct Timings {
    pub(crate) decide: Histogram,
    pub(crate) commit: Histogram,
    pub(crate) replan: Histogram,
    pub(super) round_trip: Histogram,
    pub(super) spells: Counter,
    request: Histogram,
    policy: Histogram,
    policy_jobs: Histogram,
    policy_gpus: Histogram,
    policy_failures: Counter,
}

impl Timings {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let seconds = |name, help| metrics.histogram(name, help, PROMPT);
        let sizes = |name, help| metrics.histogram(name, help, COUNTS);
        let from_zero = |name, help| {
            let counter = metrics.counter(name, help);
            counter.add(0, &[]);
            counter
        };
        Self {
            decide: seconds(
                "godwit_decide_duration_seconds",
                "Deciding and placing, in one round.",
            ),
            commit: seconds("godwit_commit_duration_seconds", "From proposed to committed."),
            replan: seconds("godwit_replan_duration_seconds", "Re-optimising, up to its commit."),
            round_trip: seconds(
                "godwit_leader_round_trip_seconds",
                "A question over the bus that the leader answers with a majority.",
            ),
            spells: from_zero(
                "godwit_leader_spells_total",
                "Times that it began to serve as leader.",
            ),
            request: seconds("godwit_request_duration_seconds", "From received to answered."),
            policy: seconds(
                "godwit_policy_duration_seconds",
                "The policy's part of re-optimising.",
            ),
            policy_jobs: sizes(
                "godwit_policy_jobs",
                "Pending and running jobs at a run of the policy.",
            ),
            policy_gpus: sizes("godwit_policy_gpus", "GPUs at a run of the policy."),
            policy_failures: from_zero("godwit_policy_failures_total", "Runs that panicked."),
        }
    }

    pub(crate) fn policy_ran(&self, on: &State, took: Duration, panicked: bool) {
        let (policy, totals) = ([("policy", on.policy().name.as_str())], on.totals());
        self.policy.time(took, &policy);
        self.policy_jobs.record(totals.jobs.pending + totals.jobs.running, &policy);
        self.policy_gpus.record(totals.gpus, &policy);
        self.policy_failures.add(panicked, &[]);
    }

    pub(crate) fn request(&self, operation: &str) -> RequestTimer {
        let (histogram, since) = (self.request.clone(), Instant::now());
        RequestTimer { histogram, operation: operation.into(), since }
    }
}

pub(crate) struct RequestTimer {
    histogram: Histogram,
    operation: String,
    since: Instant,
}

impl RequestTimer {
    pub(crate) fn stop(self, error: Option<&ApiError>) {
        // Otherwise any caller could make up labels.
        let is_unknown = error.is_some_and(|error| error.field.as_deref() == Some("operation"));
        let operation = if is_unknown { "unknown" } else { &self.operation };
        let code = error.map_or("ok", |error| match error.code {
            ErrorCode::Invalid => "invalid",
            ErrorCode::NotFound => "not_found",
            ErrorCode::Conflict => "conflict",
            ErrorCode::Forbidden => "forbidden",
            ErrorCode::Unavailable => "unavailable",
            ErrorCode::Internal => "internal",
        });
        self.histogram.time(self.since.elapsed(), &[("operation", operation), ("code", code)]);
    }
}
