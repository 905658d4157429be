//! The event feed and the inbox in JetStream, as the leader finds them.

use godwit_events::api::{ReadStreams, StreamsView};
use godwit_events::units::Span;
use tokio::time::timeout;

use super::{Finding, Verdict};
use crate::cluster::Cluster;
use crate::config::ClusterFlags;

/// More than a busy cluster commits while a feed is written to.
const NOTICEABLE_LAG: u64 = 10_000;
const MEANWHILE: &str = "Jobs are not affected, and the feeds will catch up.";
const MEND: &str = "if JetStream is at fault, turn on `jetstream` in each NATS server's settings, \
                    and check that most of the servers run and have free disk; see docs/events.md";

pub(super) async fn check(flags: &ClusterFlags, is_node: bool, limit: Span) -> Finding {
    if is_node {
        return Verdict::Skipped.because("a node has no part in them");
    }
    let ask = async { Cluster::connect(flags).await.ok()?.call(&ReadStreams {}).await.ok() };
    let Ok(Some(StreamsView { behind, troubles })) = timeout(limit.as_duration(), ask).await else {
        return Verdict::Skipped.because("it takes a leader to tell");
    };
    let trouble = match behind {
        _ if !troubles.is_empty() => troubles.join("\n"),
        None => "JetStream has not answered yet".into(),
        Some(events @ NOTICEABLE_LAG..) => format!("a feed is {events} events behind"),
        Some(_) => return Verdict::Ok.because("the feeds and the inbox are in JetStream"),
    };
    Verdict::Warning.because(format!("{trouble}\n{MEANWHILE}")).remedy(MEND)
}
