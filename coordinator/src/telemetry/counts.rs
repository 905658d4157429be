//! Counters and histograms of what this coordinator has committed as leader.

use std::collections::HashSet;

use godwit_events::{Event, StopReason, TenantName};
use godwit_scheduler::State;
use godwit_telemetry::buckets::LENGTHY;
use godwit_telemetry::{Counter, Histogram, Metrics};

use super::milestones::{Milestone, Scene, attempt_outcome, job_outcome};

/// Shown at 0 before anything of theirs is counted. More would crowd out those that have jobs.
const EXPECTED_TENANTS: usize = 200;
const JOB_OUTCOMES: [&str; 3] = ["succeeded", "failed", "cancelled"];
const ATTEMPT_OUTCOMES: &str = "succeeded failed timed_out cancelled notice drain node_lost \
    node_fault suspended checkpoint_damaged preempted resized migrated gpu_fault neighbour_overran";
const NODE_EVENTS: &str = "joined lost returned noticed reclaimed faulted gpu_quarantined";
const USES: [&str; 4] = ["useful", "redone", "saving", "restarting"];

pub(super) struct Counts {
    pub(super) letters: Counter,
    events: Counter,
    node_events: Counter,
    submitted: Counter,
    finished: Counter,
    stalls: Counter,
    attempts: Counter,
    members_moved: Counter,
    gpu_seconds: Counter,
    lost_gpu_seconds: Counter,
    checkpoints: Counter,
    checkpoint_bytes: Counter,
    queue_wait: Histogram,
    start: Histogram,
    completion: Histogram,
    checkpoint: Histogram,
    migration: Histogram,
}

impl Counts {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let counter = |name, help| metrics.counter(name, help);
        let seconds = |name, help| metrics.histogram(name, help, LENGTHY);
        let counts = Self {
            letters: counter("godwit_inbox_messages_total", "Messages taken from the inbox."),
            events: counter("godwit_events_total", "Events committed."),
            node_events: counter("godwit_node_events_total", "What has happened to nodes."),
            submitted: counter("godwit_jobs_submitted_total", "Jobs and array tasks accepted."),
            finished: counter("godwit_jobs_finished_total", "Jobs and array tasks finished."),
            stalls: counter("godwit_stalls_total", "Attempts stopped by their stall_timeout."),
            attempts: counter("godwit_attempts_ended_total", "Attempts ended."),
            members_moved: counter(
                "godwit_members_moved_total",
                "Members placed on a node that the job's last attempt was not on.",
            ),
            gpu_seconds: counter("godwit_gpu_seconds_total", "GPU-time of ended attempts."),
            lost_gpu_seconds: counter(
                "godwit_lost_gpu_seconds_total",
                "Work since an attempt's last checkpoint, lost when it ended.",
            ),
            checkpoints: counter("godwit_checkpoints_total", "Checkpoints, by result."),
            checkpoint_bytes: counter("godwit_checkpoint_bytes_total", "Of committed checkpoints."),
            queue_wait: seconds("godwit_queue_wait_seconds", "From ready to placed."),
            start: seconds("godwit_start_duration_seconds", "From placed to started."),
            completion: seconds("godwit_job_duration_seconds", "From submitted to finished."),
            checkpoint: seconds(
                "godwit_checkpoint_duration_seconds",
                "From found complete to committed.",
            ),
            migration: seconds(
                "godwit_migration_duration_seconds",
                "From an interruption to the next attempt's start.",
            ),
        };
        counts.show_zeros();
        counts
    }

    fn show_zeros(&self) {
        for counter in [&self.events, &self.members_moved, &self.checkpoint_bytes] {
            counter.add(0, &[]);
        }
        for outcome in ATTEMPT_OUTCOMES.split(' ') {
            self.attempts.add(0, &[("outcome", outcome)]);
            self.lost_gpu_seconds.add(0, &[("outcome", outcome)]);
        }
        NODE_EVENTS.split(' ').for_each(|event| self.node_events.add(0, &[("event", event)]));
        for result in ["committed", "abandoned", "damaged"] {
            self.checkpoints.add(0, &[("result", result)]);
        }
        ["decided", "malformed"].iter().for_each(|it| self.letters.add(0, &[("result", it)]));
        self.expect([&TenantName::default()].into_iter());
    }

    pub(super) fn expect<'a>(&self, tenants: impl Iterator<Item = &'a TenantName>) {
        for tenant in tenants.take(EXPECTED_TENANTS).map(|name| ("tenant", name.as_str())) {
            self.submitted.add(0, &[tenant]);
            self.stalls.add(0, &[tenant]);
            JOB_OUTCOMES.iter().for_each(|it| self.finished.add(0, &[tenant, ("outcome", it)]));
            USES.iter().for_each(|it| self.gpu_seconds.add(0, &[tenant, ("use", it)]));
        }
    }

    pub(super) fn event(&self, event: &Event, state: &State) {
        self.events.add(1, &[]);
        let node = |event| self.node_events.add(1, &[("event", event)]);
        let checkpoint = |result| self.checkpoints.add(1, &[("result", result)]);
        match event {
            Event::NodeJoined { .. } => node("joined"),
            Event::NodeLost { .. } => node("lost"),
            Event::NodeReturned { .. } => node("returned"),
            Event::NodeNoticed { .. } => node("noticed"),
            Event::NodeReclaimed { .. } => node("reclaimed"),
            Event::NodeCooledDown { until: Some(_), .. } => node("faulted"),
            Event::GpuQuarantined { .. } => node("gpu_quarantined"),
            Event::CheckpointCommitted { .. } => checkpoint("committed"),
            Event::CheckpointAbandoned { .. } => checkpoint("abandoned"),
            Event::CheckpointDamaged { .. } | Event::CopiesDamaged { .. } => checkpoint("damaged"),
            Event::StopRequested { attempt, order } => {
                // A later order only brings the deadline forward.
                let since = state.attempt_course(*attempt).and_then(|it| it.stopping_since);
                if let (StopReason::Stalled { .. }, Some(tenant)) =
                    (&order.reason, state.tenant_of(attempt.job))
                    && since == Some(state.time())
                {
                    self.stalls.add(1, &[("tenant", tenant.as_str())]);
                }
            }
            _ => {}
        }
    }

    pub(super) fn milestone(&self, Scene { at, job, what, .. }: &Scene) {
        let tenant = ("tenant", job.tenant.as_str());
        let since = |earlier| at.since(earlier).as_duration();
        match what {
            Milestone::Submitted => self.submitted.add(job.tasks.unwrap_or(1), &[tenant]),
            Milestone::Placed(run) => {
                let attempt = if run.number == 1 { "first" } else { "later" };
                self.queue_wait.time(since(run.course.ready_at), &[("attempt", attempt)]);
                if let Some(before) = &run.before {
                    let before: HashSet<_> = before.nodes().collect();
                    let moved = run.course.nodes().filter(|node| !before.contains(node));
                    self.members_moved.add(moved.count() as f64, &[]);
                }
            }
            Milestone::Started(run) => {
                self.start.time(since(run.course.placed_at), &[]);
                if let Some((cause, from)) = run.migration() {
                    self.migration.time(since(from), &[("cause", cause.code())]);
                }
            }
            Milestone::Checkpointed(checkpoint) => {
                self.checkpoint.time(since(checkpoint.taken_at), &[]);
                self.checkpoint_bytes.add(checkpoint.size().0 as f64, &[]);
            }
            Milestone::Ended(run, outcome) => {
                let (outcome, it) =
                    (("outcome", attempt_outcome(outcome)), run.course.receipt(*at));
                self.attempts.add(1, &[outcome]);
                self.lost_gpu_seconds.add(it.redone_gpu_s, &[outcome]);
                let spent =
                    [it.useful_gpu_s, it.redone_gpu_s, it.saving_gpu_s, it.restarting_gpu_s];
                for (name, seconds) in USES.into_iter().zip(spent) {
                    self.gpu_seconds.add(seconds, &[tenant, ("use", name)]);
                }
            }
            // An array's tasks have each been counted.
            Milestone::Finished(_) if job.tasks.is_some() => {}
            Milestone::Finished(outcome) => {
                let outcome = ("outcome", job_outcome(outcome).0);
                self.finished.add(1, &[tenant, outcome]);
                self.completion.time(since(job.submitted_at), &[outcome]);
            }
        }
    }
}
