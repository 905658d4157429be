//! The taints with which termination handlers say that a node is about to go.

use std::time::Duration;

use godwit_events::agent::Warning;
use tokio::time::Instant;

use crate::cluster::Host;

/// Each with the seconds that its cloud or handler leaves. None of them carries a deadline.
const NOTICES: [(&str, u64); 6] = [
    ("cloud.google.com/impending-node-termination", 25),
    ("remediator.kubernetes.azure.com/unschedulable", 25),
    ("aws-node-termination-handler/spot-itn", 110),
    ("karpenter.sh/disrupted", 110),
    ("aws-node-termination-handler/asg-lifecycle-termination", 110),
    ("aws-node-termination-handler/scheduled-maintenance", 110),
];
const ADVICE: &str = "aws-node-termination-handler/rebalance-recommendation";
/// Put on a cordoned node.
const CORDON: &str = "node.kubernetes.io/unschedulable";

fn has(host: &Host, key: &str) -> bool {
    host.taints.iter().any(|taint| taint.key == key)
}

fn notice(host: &Host) -> Option<(&'static str, u64)> {
    NOTICES.into_iter().find(|(key, _)| has(host, key))
}

/// Whether its pods are about to end, or may have already.
pub(crate) fn is_going(host: &Host) -> bool {
    !host.is_ready || notice(host).is_some()
}

/// Whether Godwit takes this taint for a notice or a drain, and not for a rule of placement.
pub(super) fn is_warning(key: &str) -> bool {
    key == CORDON || NOTICES.iter().any(|(known, _)| *known == key)
}

/// Remembers when a node's notice was first seen.
#[derive(Default)]
pub(super) struct Outlook(Option<Instant>);

impl Outlook {
    /// A node with no such taint always says so, which withdraws a notice that an earlier bridge gave.
    pub(super) fn warning(&mut self, host: &Host) -> Warning {
        let Some((key, seconds)) = notice(host) else {
            let was_noticed = self.0.take().is_some();
            return match has(host, ADVICE) && !was_noticed {
                true => Warning::AtRisk { source: format!("the taint {ADVICE}") },
                false => Warning::Withdrawn,
            };
        };
        let since = self.0.get_or_insert_with(Instant::now);
        let within = Duration::from_secs(seconds).saturating_sub(since.elapsed()).into();
        Warning::Reclaim { within, source: format!("the taint {key}") }
    }
}
