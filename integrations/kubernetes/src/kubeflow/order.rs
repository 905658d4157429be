//! What the leader wants of one Kubeflow job, gathered from its nodes' sets.

use std::collections::BTreeMap;

use godwit_events::agent::Assignment;
use godwit_events::kubernetes::Workload;
use godwit_events::{Exit, JobId, NodeName, StopReason};
use tokio::time::Instant;

use crate::nodes::{Duties, Reports, report_of};

pub(super) struct Order<'a> {
    pub(super) workload: &'a Workload,
    /// Those of the job's newest attempt whose sets have come. There is at least one.
    pub(super) members: Vec<(&'a NodeName, &'a Assignment)>,
    /// How many pods with GPUs each node is to have, by rank. A node that is not ready has no name.
    pub(super) seats: Vec<(Option<&'a str>, u32)>,
    pub(super) stop: Option<(&'a StopReason, Instant)>,
}

impl<'a> Order<'a> {
    pub(super) fn all(duties: &'a Duties) -> BTreeMap<JobId, Self> {
        let mut orders = BTreeMap::<JobId, Self>::new();
        for (node, duty) in duties {
            for member in &duty.set.assignments {
                let Some(workload) = member.spec.workload() else { continue };
                let new = || {
                    let seats = member.gang.iter().map(|peer| {
                        let host = duties.get(&peer.node).map(|duty| duty.host.as_str());
                        (host, peer.gpus / workload.gpus_per_pod.max(1))
                    });
                    Self { workload, members: Vec::new(), seats: seats.collect(), stop: None }
                };
                let order = orders.entry(member.attempt.job).or_insert_with(new);
                match order.members.first().map(|(_, first)| first.attempt.number) {
                    Some(number) if number > member.attempt.number => continue,
                    Some(number) if number < member.attempt.number => *order = new(),
                    _ => {}
                }
                order.members.push((node, member));
                let stop = member.stop.as_ref().map(|stop| &stop.reason).zip(duty.stop_by(member));
                order.stop =
                    order.stop.into_iter().chain(stop).min_by_key(|(_, deadline)| *deadline);
            }
        }
        orders.values_mut().for_each(|order| order.members.sort_by_key(|(_, member)| member.rank));
        orders
    }

    pub(super) fn first(&self) -> &'a Assignment {
        self.members[0].1
    }

    pub(super) fn total_seats(&self) -> u32 {
        self.seats.iter().map(|(_, seats)| seats).sum()
    }

    pub(super) fn seats_on(&self, host: &str) -> Option<u32> {
        self.seats.iter().find(|(own, _)| *own == Some(host)).map(|(_, seats)| *seats)
    }

    /// Every member starts and ends with the whole.
    pub(super) fn report(&self, started: bool, exit: Option<Exit>) -> Reports {
        let report = |(node, member): &(&NodeName, &Assignment)| {
            let mut report = report_of(member, exit.clone());
            report.started = started;
            ((*node).clone(), report)
        };
        self.members.iter().map(report).collect()
    }
}
