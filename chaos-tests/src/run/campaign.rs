//! Deals a scenario's faults, in order or at random, and notes what each one did.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::{Result, bail};
use fastrand::Rng;
use futures_util::future::{join, try_join_all};
use godwit_bus::CallError;
use godwit_events::api::ClusterStatus;
use godwit_events::units::Span;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::own::tail;
use super::site::Site;
use super::strike::Strike;
use super::targets::Struck;
use super::workload::Workload;
use super::{POLL, now};
use crate::report::Blow;
use crate::scenario::{Fault, Random, Scenario};

/// A short fault can pass with nothing meeting it.
const TRIES: usize = 3;

pub(super) struct Campaign<'a> {
    site: &'a Site,
    workload: &'a Workload<'a>,
    say: &'a dyn Fn(&str),
    struck: Struck,
    pub(super) blows: RefCell<Vec<Blow>>,
    /// Processes that ended although no fault ended them.
    pub(super) deaths: RefCell<Vec<String>>,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(site: &'a Site, workload: &'a Workload<'a>, say: &'a dyn Fn(&str)) -> Self {
        let (struck, blows, deaths) = Default::default();
        Self { site, workload, say, struck, blows, deaths }
    }

    pub(super) async fn wage(&self, scenario: &Scenario, mut rng: Rng) -> Result<()> {
        let gap = scenario.gap.as_duration();
        let Some(Random { duration, at_once, .. }) = scenario.random else {
            for fault in &scenario.faults {
                let mut blow = self.deal(fault, &mut rng).await?;
                for _ in 1..TRIES {
                    if !blow.bit {
                        blow = self.deal(fault, &mut rng).await?;
                    }
                }
                self.blows.borrow_mut().push(blow);
                sleep(gap).await;
            }
            return Ok(());
        };
        let end = Instant::now() + duration.as_duration();
        let lane = async |mut rng: Rng| {
            // Drawn as from a deck, so that no kind is left out for long.
            let mut deck: Vec<&Fault> = Vec::new();
            while Instant::now() < end {
                let Some(fault) = deck.pop() else {
                    deck.extend(&scenario.faults);
                    rng.shuffle(&mut deck);
                    continue;
                };
                let blow = self.deal(fault, &mut rng).await?;
                self.blows.borrow_mut().push(blow);
                sleep(gap.mul_f64(2.0 * rng.f64())).await;
            }
            Ok(())
        };
        try_join_all((0..at_once).map(|_| lane(rng.fork()))).await.map(drop)
    }

    async fn deal(&self, fault: &Fault, rng: &mut Rng) -> Result<Blow> {
        let mut blow = Blow::new(fault, now());
        match self.try_to_deal(fault, rng, &mut blow).await {
            Ok(proof) => (blow.bit, blow.proof) = (true, proof),
            Err(why) if matches!(why.downcast_ref(), Some(CallError::Unreachable(_))) => {
                bail!("the cluster has had no leader since the {}: {why}", blow.heading());
            }
            Err(why) => blow.proof = format!("{why:#}"),
        }
        (self.say)(&blow.to_string());
        Ok(blow)
    }

    async fn try_to_deal(&self, fault: &Fault, rng: &mut Rng, blow: &mut Blow) -> Result<String> {
        let aim = self.struck.aim(self.site, fault, rng).await?;
        (blow.at, blow.targets) = (now(), aim.members.iter().map(|m| m.name.clone()).collect());
        let (site, members, landed) = (self.site, &aim.members[..], Notify::new());
        let strike = Strike { site, members, lasting: fault.lasting, landed };
        let dealt = async {
            let proof = strike.deal(fault.kind).await;
            // The probe must not wait for a fault that never landed.
            strike.landed.notify_one();
            proof
        };
        let probed = async {
            strike.landed.notified().await;
            timeout(fault.lasting.as_duration() + site.patience, self.workload.probe()).await
        };
        let (proof, probed) = join(dealt, probed).await;
        blow.commit = probed.ok().transpose()?.map(Span::from);
        let leader = site.call(&ClusterStatus {}).await?.leader.to_string();
        blow.new_leader = Some(leader).filter(|leader| *leader != aim.leader);
        proof
    }

    /// Stands in for a service manager, and keeps each death for the report.
    pub(super) async fn keep_watch(&self) -> Result<Infallible> {
        loop {
            sleep(POLL * 10).await;
            let Some(own) = &self.site.own else { continue };
            for member in self.site.members.iter().filter(|member| !self.struck.holds(member)) {
                let mut process = own.process(member);
                if process.has_ended() {
                    let death = format!("{} ended by itself at {}", member.name, now());
                    (self.say)(&death);
                    self.deaths.borrow_mut().push(format!("{death}:\n{}", tail(process.log())));
                    process.start_again()?;
                }
            }
        }
    }
}
