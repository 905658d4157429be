//! Chooses whom a fault strikes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use godwit_events::api::{ClusterStatus, ListNodes};
use tokio::time::sleep;

use super::site::{Member, Site};
use super::{POLL, Refusal};
use crate::hook::Role;
use crate::scenario::{Fault, Kind, Scenario, Target};

/// The members that are under a fault. Each takes one at a time.
#[derive(Default)]
pub(super) struct Struck(RefCell<BTreeSet<String>>);

/// Frees its members when it is dropped.
pub(super) struct Aim<'a> {
    struck: &'a Struck,
    pub(super) members: Vec<Member>,
    pub(super) leader: String,
}

impl Fault {
    fn candidates<'a>(&self, members: &'a [Member], leader: &str) -> Vec<&'a Member> {
        let is_target = |member: &Member| match self.target {
            Target::Leader => member.role == Role::Coordinator && member.name == leader,
            Target::Follower => member.role == Role::Coordinator && member.name != leader,
            Target::Coordinator => member.role == Role::Coordinator,
            Target::Agent => member.role == Role::Agent,
            Target::Daemon => member.role != Role::Nats,
            Target::Nats => member.role == Role::Nats,
        };
        let fits = |member: &&Member| {
            is_target(member)
                && self.name.as_ref().is_none_or(|name| *name == member.name)
                && self.region.as_ref().is_none_or(|region| member.is_in(region))
        };
        members.iter().filter(fits).collect()
    }

    /// Whether enough members fit it, whoever leads.
    fn check(&self, members: &[Member]) -> Result<(), String> {
        let regions: BTreeSet<_> = members.iter().filter_map(|m| m.region.as_deref()).collect();
        if self.kind == Kind::RegionLoss && regions.is_empty() {
            return Err("needs regions; add cluster: {regions: [east, west, north]}".into());
        }
        if let Some(name) = self.name.as_ref().filter(|n| members.iter().all(|m| m.name != **n)) {
            let some: Vec<_> = members.iter().take(12).map(|m| m.name.as_str()).collect();
            return Err(format!("nothing is named {name}; there are {}", some.join(", ")));
        }
        if let Some(region) =
            self.region.as_deref().filter(|it| !members.iter().any(|m| m.is_in(it)))
        {
            return Err(format!("no region is named {region}; the cluster has {regions:?}"));
        }
        let most = members.iter().map(|leader| self.candidates(members, &leader.name).len()).max();
        let most = most.unwrap_or(0) as u64;
        let most =
            if self.target == Target::Follower && self.name.is_none() && self.region.is_none() {
                most.saturating_sub(1)
            } else {
                most
            };
        match self.count.unwrap_or(1) {
            needed if needed > most => {
                Err(format!("needs {needed} of its target, and the cluster has {most}"))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn check(scenario: &Scenario, members: &[Member]) -> Result<()> {
    for (index, fault) in scenario.faults.iter().enumerate() {
        if let Err(why) = fault.check(members) {
            bail!(Refusal(format!("faults[{index}]: {}: {why}", fault.kind.word())));
        }
    }
    Ok(())
}

impl Struck {
    pub(super) fn holds(&self, member: &Member) -> bool {
        self.0.borrow().contains(&member.name)
    }

    /// Waits for members that no other fault has. Nodes with jobs come first.
    pub(super) async fn aim(&self, site: &Site, fault: &Fault, rng: &mut Rng) -> Result<Aim<'_>> {
        let order = rng.u64(..);
        loop {
            let nodes = site.call(&ListNodes {}).await?;
            let leader = site.call(&ClusterStatus {}).await?.leader.to_string();
            let mut members = fault.candidates(&site.members, &leader);
            ensure!(!members.is_empty(), "nothing fits its target while {leader} leads");
            Rng::with_seed(order).shuffle(&mut members);
            let is_idle = |name| nodes.iter().any(|n| n.name.as_str() == name && n.jobs.is_empty());
            members.sort_by_key(|member| (self.holds(member), is_idle(member.name.as_str())));
            members.truncate(fault.count.map_or(usize::MAX, |count| count as usize));
            if fault.kind == Kind::RegionLoss {
                let region = &members[0].region;
                members = site.members.iter().filter(|member| member.region == *region).collect();
            }
            if !members.iter().any(|member| self.holds(member)) {
                self.0.borrow_mut().extend(members.iter().map(|member| member.name.clone()));
                let mut members: Vec<_> = members.into_iter().cloned().collect();
                members.sort_by(|one, other| one.name.cmp(&other.name));
                return Ok(Aim { struck: self, members, leader });
            }
            sleep(POLL * 5).await;
        }
    }
}

impl Drop for Aim<'_> {
    fn drop(&mut self) {
        self.struck.0.borrow_mut().retain(|name| self.members.iter().all(|own| own.name != *name));
    }
}
