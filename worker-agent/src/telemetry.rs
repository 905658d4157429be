//! What an agent shows of itself and its node. No series names a job or a tenant, since every job
//! on the node can read them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use godwit_events::Timestamp;
use godwit_events::agent::Assignment;
use godwit_telemetry::buckets::LENGTHY;
use godwit_telemetry::{Answer, Counter, Gauges, Histogram, Subject};
use tokio::sync::watch;

use crate::Config;
use crate::member::Node;

/// Logs a line about a member, with the fields that find it. It takes a level and an `Intent`.
macro_rules! tell {
    ($level:ident, $intent:expr, $($words:tt)+) => {
        tracing::$level!(
            job = $intent.attempt.job.0,
            attempt = $intent.attempt.number,
            trace_id = $intent.traceparent.map(|parent| parent.trace_id()),
            $($words)+
        )
    };
}
pub(crate) use tell;

pub(crate) struct Telemetry {
    pub(crate) daemon: godwit_telemetry::Telemetry,
    pub(crate) store_errors: Counter,
    pub(crate) members: AtomicU32,
    /// The link to the bus, for as long as the node has joined.
    joined: watch::Sender<Option<watch::Receiver<bool>>>,
    steps: Histogram,
}

/// Work that the agent does for a member.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// Its user, workdir and checkpoint.
    SetUp,
    /// Its part of the save with this number.
    Upload(u32),
}

impl Telemetry {
    pub(crate) fn start(config: &Config) -> anyhow::Result<Self> {
        let daemon =
            godwit_telemetry::Telemetry::start(&config.telemetry, "agent", config.name.as_str())?;
        let help = "Calls to the store for a job that failed, and were made again.";
        let store_errors = daemon.metrics.counter("godwit_agent_store_errors_total", help);
        store_errors.add(0, &[]);
        let help = "Setting a member up, or uploading its part of a checkpoint.";
        let steps = daemon.metrics.histogram("godwit_agent_step_duration_seconds", help, LENGTHY);
        let (members, joined) = Default::default();
        Ok(Self { daemon, store_errors, members, joined, steps })
    }

    pub(crate) fn show(node: &Arc<Node>) {
        node.telemetry.daemon.show(Arc::<Node>::downgrade(node));
    }

    pub(crate) fn set_joined(&self, link: Option<watch::Receiver<bool>>) {
        self.joined.send_replace(link);
    }

    /// Does the work, and tells of it as a time and as a span. One that is cut short leaves neither.
    pub(crate) async fn step<T, E: ToString>(
        &self,
        step: Step,
        member: &Assignment,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let now = || Timestamp::from(SystemTime::now());
        let from = now();
        let done = work.await;
        let (name, number) = match step {
            Step::SetUp => ("set_up", 0),
            Step::Upload(save) => ("upload", save),
        };
        let result = if done.is_ok() { "ok" } else { "failed" };
        self.steps.time(now().since(from).as_duration(), &[("step", name), ("result", result)]);
        if let parent @ Some(_) = member.traceparent.filter(|_| self.daemon.tracer.is_on()) {
            let key = format!("{name} {} {} {number} {from}", member.attempt, member.rank);
            (self.daemon.tracer.span(parent, &key))
                .number("godwit.job.id", member.attempt.job.0)
                .text("godwit.tenant", &member.tenant)
                .number("godwit.attempt", member.attempt.number)
                .number("godwit.rank", member.rank)
                .failed(done.as_ref().err().map(E::to_string))
                .end(name, from, now());
        }
        done
    }
}

impl Subject for Node {
    fn readiness(self: Arc<Self>) -> Answer<Result<(), String>> {
        let verdict = match &*self.telemetry.joined.borrow() {
            None => Err("it has not joined a cluster".into()),
            Some(link) if !*link.borrow() => Err("the connection to NATS is down".into()),
            Some(_) => Ok(()),
        };
        Box::pin(std::future::ready(verdict))
    }

    fn measure(self: Arc<Self>, gauges: Gauges) -> Answer<()> {
        let members = self.telemetry.members.load(Ordering::Relaxed);
        gauges.set(
            "godwit_agent_members",
            "Members of attempts that the node is assigned.",
            members,
        );
        self.gpus.show(&gauges);
        Box::pin(std::future::ready(()))
    }
}
