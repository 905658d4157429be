//! What a coordinator shows of itself and of the cluster.
//!
//! | module | its job |
//! |---|---|
//! | `milestones` | finds what a committed batch did to jobs |
//! | `counts`, `spans`, `log` | tell of that as counters, traces and log lines |
//! | `timings` | how long the leader's own work takes |
//! | `http` | counts the answers of the HTTP API |
//! | `gauges` | the cluster as it stands, read at each scrape |
//! | `readiness` | whether this coordinator is part of a group that has a leader |
//!
//! Only the leader counts events or shows the cluster, so a sum over all coordinators has
//! everything once.

mod counts;
mod gauges;
mod http;
mod log;
mod milestones;
mod readiness;
mod spans;
mod timings;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use godwit_events::Batch;
use godwit_events::agent::AssignmentSet;
use godwit_scheduler::State;
use godwit_telemetry::{Answer, Gauges, Subject};
use tokio::time::timeout;

use self::counts::Counts;
pub(crate) use self::http::count_responses;
pub(crate) use self::readiness::answer_members;
pub(crate) use self::timings::RequestTimer;
use self::timings::Timings;
use crate::leader::Office;
use crate::{Config, Coordinator, lock, now};

/// How long a probe or a scrape waits for other coordinators. Kubernetes waits a second.
const PATIENCE: Duration = Duration::from_millis(750);
/// A larger batch is looked at off the threads that carry Raft's heartbeats.
const SMALL_BATCH: usize = 64;

pub(crate) struct Telemetry {
    pub(crate) daemon: godwit_telemetry::Telemetry,
    pub(crate) timings: Timings,
    counts: Counts,
    office: Mutex<Weak<Office>>,
}

impl Telemetry {
    pub(crate) fn start(config: &Config) -> anyhow::Result<Self> {
        let name = config.name.as_str();
        let daemon = godwit_telemetry::Telemetry::start(&config.telemetry, "coordinator", name)?;
        let (timings, counts) = (Timings::new(&daemon.metrics), Counts::new(&daemon.metrics));
        Ok(Self { daemon, timings, counts, office: Mutex::default() })
    }

    pub(crate) fn show(coordinator: &Arc<Coordinator>) {
        coordinator.telemetry.daemon.show(Arc::<Coordinator>::downgrade(coordinator));
    }

    pub(crate) fn took_office(&self, office: &Arc<Office>) {
        *lock(&self.office) = Arc::downgrade(office);
        self.timings.spells.add(1, &[]);
    }

    /// Tells of a batch that this leader has committed, and which led to `state`.
    pub(crate) fn committed(coordinator: &Arc<Coordinator>, batch: Arc<Batch>, state: State) {
        let (coordinator, committed_at) = (Arc::clone(coordinator), now());
        let daemon = &coordinator.telemetry.daemon;
        let is_watched = daemon.metrics.is_on() || daemon.tracer.is_on();
        let is_heavy = is_watched && batch.events.len() > SMALL_BATCH;
        let tell = move || {
            let Self { daemon, counts, .. } = &coordinator.telemetry;
            for event in &batch.events {
                log::event(event);
                counts.event(event, &state);
            }
            for scene in milestones::of(&batch, &state) {
                log::milestone(&scene, &daemon.tracer);
                if daemon.metrics.is_on() {
                    counts.milestone(&scene);
                }
                if daemon.tracer.is_on() {
                    spans::milestone(&scene, &daemon.tracer, committed_at);
                }
            }
        };
        if is_heavy { drop(tokio::task::spawn_blocking(tell)) } else { tell() }
    }

    /// A CloudEvent has left the inbox.
    pub(crate) fn letter_taken(&self, is_malformed: bool) {
        self.counts
            .letters
            .add(1, &[("result", if is_malformed { "malformed" } else { "decided" })]);
    }

    /// Puts each member's work under its attempt's span. With no export there is no such span, and
    /// the submitter's stands.
    pub(crate) fn traced(&self, mut set: AssignmentSet, state: &State) -> AssignmentSet {
        let tracer = &self.daemon.tracer;
        for member in set.assignments.iter_mut().filter(|_| tracer.is_on()) {
            let job = spans::of_job(tracer, state, member.attempt.job);
            member.traceparent = Some(spans::of_attempt(&job, member.attempt.number).traceparent());
        }
        set
    }

    /// The spell that this coordinator is serving, if a majority confirms it.
    async fn confirmed_office(&self) -> Option<Arc<Office>> {
        let office = lock(&self.office).upgrade()?;
        timeout(PATIENCE, office.coordinator.member.confirm(office.term)).await.ok()?.ok()?;
        Some(office)
    }
}

impl Subject for Coordinator {
    fn readiness(self: Arc<Self>) -> Answer<Result<(), String>> {
        Box::pin(async move { readiness::check(&self).await })
    }

    fn measure(self: Arc<Self>, gauges: Gauges) -> Answer<()> {
        Box::pin(async move {
            gauges::own_log(&gauges, &self.member.extent());
            let (office, applied) = tokio::join!(
                self.telemetry.confirmed_office(),
                timeout(PATIENCE, self.member.applied_state())
            );
            let help = "Whether this coordinator leads, as a majority has just confirmed.";
            gauges.set("godwit_leader", help, office.is_some());
            let committed = office.map(|office| {
                gauges::group(&gauges, &self.member.group(), office.waiting());
                gauges::streams(&gauges, &office);
                office.state()
            });
            let work = move || {
                // Followers too, so that their counters are seen at 0 before they take over.
                if let Ok(Ok(applied)) = applied {
                    self.telemetry.counts.expect(applied.known_tenants().into_iter());
                }
                committed.inspect(|state| gauges::cluster(&gauges, state, now()));
            };
            let _ = tokio::task::spawn_blocking(work).await;
        })
    }
}
