//! Does one fault, undoes it, and returns the proof that it bit. With no proof it is an error.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use godwit_events::units::Span;
use tokio::sync::Notify;
use tokio::time::sleep;
use uuid::Uuid;

use super::site::{Member, Site};
use crate::hook::{Effect, Order, Standing};
use crate::scenario::{Kind, signed};

pub(super) struct Strike<'a> {
    pub(super) site: &'a Site,
    pub(super) members: &'a [Member],
    pub(super) lasting: Span,
    /// Told when the fault is in force.
    pub(super) landed: Notify,
}

impl Strike<'_> {
    pub(super) async fn deal(&self, kind: Kind) -> Result<String> {
        let own = || self.site.own.as_ref().context("it needs a cluster that the run started");
        match (kind, &self.site.own) {
            (Kind::Daemon(Effect::Kill), Some(own)) => self.kill(own).await,
            (Kind::Daemon(Effect::Restart), Some(own)) => self.restart(own).await,
            (Kind::Daemon(Effect::Pause), Some(own)) => self.pause(own).await,
            (Kind::Daemon(effect), _) => self.through_hooks(effect).await,
            (Kind::WipeJetStream, _) => self.wipe_jetstream(own()?).await,
            (Kind::RegionLoss, _) => self.lose_region(own()?).await,
            (Kind::GpuFault { xid }, _) => self.break_cards(own()?, xid).await,
        }
    }

    async fn through_hooks(&self, effect: Effect) -> Result<String> {
        let tolls = join_all(self.members.iter().map(|member| self.order(member, effect))).await;
        let tolls = tolls.into_iter().collect::<Result<Vec<_>>>()?;
        let died = tolls.iter().filter(|toll| toll.is_none()).count();
        let toll: u64 = tolls.iter().flatten().sum();
        let all_died = died == tolls.len();
        let (bit, proof) = match effect {
            Effect::Kill | Effect::Restart => (all_died, "it ended, and started anew".into()),
            Effect::Reclaim { .. } => (all_died, "it went, and came back as a new machine".into()),
            Effect::FullDisk if died > 0 => (true, "it stopped, unable to write".into()),
            _ if died > 0 => bail!("it ended under the fault"),
            Effect::FullDisk => (toll > 0, format!("the kernel refused {toll} or more writes")),
            Effect::Pause => (toll > 0, format!("it stood still for {}", Span(toll))),
            Effect::Partition(_) => (toll > 0, format!("{toll} bytes were held up")),
            Effect::Delay(_) => (toll > 0, format!("{toll} bytes came late")),
            Effect::StoreOutage => (toll > 0, format!("{toll} calls to the store failed")),
            Effect::ClockJump { millis } => {
                (toll > 0, format!("its clock read {}", signed(millis)))
            }
        };
        ensure!(bit, "nothing met it while it lasted");
        Ok(proof)
    }

    /// The toll that the daemon reports afterwards, or none if another life answers in its place.
    async fn order(&self, member: &Member, effect: Effect) -> Result<Option<u64>> {
        let before = self.site.hook(member, None, |_| true).await?;
        let order = Order { id: Uuid::new_v4(), life: before.life, effect, lasting: self.lasting };
        let during = self.site.hook(member, Some(order), |_| true).await?;
        self.landed.notify_one();
        sleep(self.lasting.as_duration()).await;
        let toll = |standing: &Standing| standing.fault.filter(|it| it.id == order.id)?.toll;
        let is_over = |standing: &Standing| standing.life != order.life || toll(standing).is_some();
        let after = self.site.hook(member, None, is_over).await?;
        let Effect::ClockJump { millis } = effect else { return Ok(toll(&after)) };
        // Half the jump is allowed for the time between the two readings.
        let jump = during.now.0.cast_signed() - before.now.0.cast_signed();
        Ok(toll(&after).map(|_| u64::from(jump / (millis / 2) > 0)))
    }
}
