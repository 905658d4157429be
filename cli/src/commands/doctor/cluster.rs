//! The bus, the clock and the store, as a user's login sees them.

use godwit_events::Timestamp;
use godwit_events::api::{ClusterStatus, ClusterView, PutBlob};
use godwit_events::units::Span;
use tokio::time::timeout;

use super::{Finding, Verdict};
use crate::cluster::Cluster;
use crate::config::{ClusterFlags, NOT_CONFIGURED};
use crate::failure::Usage;
use crate::show::text;

pub(super) const REACH_NATS: &str = "check that nats-server runs at that address, that no firewall is in the way, and that `ca` \
     signed its certificate";
pub(super) const START_COORDINATORS: &str =
    "start most of the coordinators, and read their logs if they do run";

/// Godwit's deadlines are lengths of time, so only what is shown or logged would be off.
const NOTICEABLE_SKEW: Span = Span::from_secs(2);
/// Near where object stores refuse a request's signature.
const HARMFUL_SKEW: Span = Span::from_secs(600);

/// For the bus, and for the checks that need a leader.
pub(super) fn without_leader(bus: Finding) -> [Finding; 3] {
    let skipped = Verdict::Skipped.because("it takes a leader to tell");
    [bus, skipped.clone(), skipped]
}

pub(super) async fn check(flags: &ClusterFlags, limit: Span) -> [Finding; 3] {
    let cluster = match connect(flags, limit).await {
        Ok(cluster) => cluster,
        Err(finding) => return without_leader(finding),
    };
    let asked = text::now();
    let view = match timeout(limit.as_duration(), cluster.call(&ClusterStatus {})).await {
        Ok(Ok(view)) => view,
        failed => {
            let why = failed.ok().and_then(Result::err).map(|error| format!("\n{error:#}"));
            let message = format!("NATS answers, but no leader does{}", why.unwrap_or_default());
            return without_leader(Verdict::Fault.because(message).remedy(START_COORDINATORS));
        }
    };
    let clock = clock(asked, view.now, text::now());
    [members(&view), clock, store(&cluster, &view.store, limit).await]
}

async fn connect(flags: &ClusterFlags, limit: Span) -> Result<Cluster, Finding> {
    let error = match timeout(limit.as_duration(), Cluster::connect(flags)).await {
        Ok(Ok(cluster)) => return Ok(cluster),
        Ok(Err(error)) => error,
        Err(_) => {
            let message = format!("NATS did not answer in {limit}");
            return Err(Verdict::Fault.because(message).remedy(REACH_NATS));
        }
    };
    Err(if error.to_string().starts_with(NOT_CONFIGURED) {
        Verdict::Warning.because(NOT_CONFIGURED).remedy(
            "run `godwit dev`, or put the file that an admin gave you at \
             ~/.config/godwit/client.toml",
        )
    } else if error.is::<Usage>() {
        Verdict::Fault
            .because(error)
            .remedy("use a file from `godwit access add`; give an agent's with --agent")
    } else if flags.names_absent_file() {
        Verdict::Fault
            .because(error)
            .remedy("correct that path, or start the cluster that writes it")
    } else {
        Verdict::Fault.because(error).remedy(REACH_NATS)
    })
}

fn members(ClusterView { leader, coordinators, totals, .. }: &ClusterView) -> Finding {
    let silent = coordinators.iter().filter(|one| !one.reachable).map(|one| &one.name);
    let (silent, ready) = (text::few(silent, 5), totals.nodes_ready);
    let summary = format!("{leader} leads, with {ready} of {}", text::count(totals.nodes, "node"));
    if !silent.is_empty() {
        Verdict::Warning
            .because(format!("{summary} ready, but does not hear from {silent}"))
            .remedy("start it again: without most of its coordinators, a cluster starts no jobs")
    } else if ready == 0 {
        Verdict::Warning
            .because(format!("{summary} ready"))
            .remedy("start an agent, or see `godwit nodes`")
    } else {
        Verdict::Ok.because(format!("{summary} ready"))
    }
}

/// The leader read its clock between `asked` and `answered`, by this machine's.
pub(super) fn clock(asked: Timestamp, leaders: Timestamp, answered: Timestamp) -> Finding {
    let (ahead, behind) = (asked.since(leaders), leaders.since(answered));
    let (skew, way) = if ahead > behind { (ahead, "ahead of") } else { (behind, "behind") };
    let (verdict, harm) = match skew {
        skew if skew >= HARMFUL_SKEW => (Verdict::Fault, "object stores and TLS may refuse it"),
        skew if skew >= NOTICEABLE_SKEW => {
            (Verdict::Warning, "the times that are shown will be off")
        }
        _ => return Verdict::Ok.because("it agrees with the leader's"),
    };
    verdict
        .because(format!("it is {} {way} the leader's, so {harm}", skew.rounded()))
        .remedy("turn on NTP on whichever machine is wrong: `timedatectl set-ntp true`")
}

async fn store(cluster: &Cluster, location: &str, limit: Span) -> Finding {
    // Blobs are named by their contents, so every run writes the same one.
    let probe = PutBlob { data: b"godwit doctor\n".into(), regions: Vec::new() };
    let why = match timeout(limit.as_duration(), cluster.call(&probe)).await {
        Ok(Ok(_)) => return Verdict::Ok.because(format!("the leader can write to {location}")),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => format!("no answer came in {limit}"),
    };
    Verdict::Fault
        .because(format!("the leader cannot write to {location}: {why}"))
        .remedy("on the coordinators, check its mount and free space, or its credentials")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_not_taken_for_a_wrong_clock() {
        let at = |seconds: u64| Timestamp(1_000_000_000 + seconds * 1000);
        let verdict =
            |asked, leaders, answered| clock(at(asked), at(leaders), at(answered)).verdict;
        assert_eq!([verdict(0, 1, 9), verdict(0, 8, 9)], [Verdict::Ok; 2]);
        assert_eq!([verdict(9, 0, 9), verdict(0, 9, 1)], [Verdict::Warning; 2]);
        assert_eq!(verdict(0, 3600, 0), Verdict::Fault);
        assert!(clock(at(0), at(3600), at(0)).message.contains("1h behind"));
    }
}
