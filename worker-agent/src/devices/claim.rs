//! Readying cards for a member that is about to start.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use godwit_events::agent::Assignment;
use godwit_events::units::{ByteSize, GpuAmount};
use godwit_events::{ExitStatus, Isolation, Portion};
use tokio::time::{Instant, sleep};

use super::driver::InUse;
use super::gpus::{Card, Gpus, lock};
use super::hold::Hold;
use super::mps;
use super::watch::Holder;
use crate::folder::Folder;
use crate::member::blocking;
use crate::records;
use crate::text::clip;

/// The driver may take a moment to let go of what a dead process had.
const BUSY_PATIENCE: Duration = Duration::from_secs(5);
const TRY_AGAIN: Duration = Duration::from_millis(100);

/// What a member needs in order to use its GPUs.
#[derive(Default)]
pub(crate) struct Grant {
    /// These win over the job's own.
    pub(crate) env: BTreeMap<String, String>,
    /// The device files of the node's other cards and slices, which it has no need to open.
    pub(crate) forbidden_devices: Vec<PathBuf>,
}

impl Grant {
    fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    fn tell_share(&mut self, milli: u32, memory: ByteSize, isolation: Isolation) {
        self.set("GODWIT_GPU_FRACTION", f64::from(milli) / f64::from(GpuAmount::WHOLE));
        self.set("GODWIT_GPU_MEMORY", memory.0);
        self.set("GODWIT_GPU_ISOLATION", isolation);
    }
}

impl Gpus {
    /// Readies a member's GPUs for a command that will run as `user`.
    pub(crate) async fn claim(
        self: &Arc<Self>,
        folder: &Folder,
        assignment: &Assignment,
        user: u32,
    ) -> Result<Grant, ExitStatus> {
        let wanted = Hold {
            job: assignment.attempt.job,
            gpus: assignment.gpus.clone(),
            portion: assignment.portion.clone(),
            devices: assignment.gpus.clone(),
            isolation: Isolation::Isolated,
            limit: None,
            verdict: None,
            released: false,
        };
        let give_up = Instant::now() + BUSY_PATIENCE;
        loop {
            let (gpus, folder, hold) = (Arc::clone(self), folder.clone(), wanted.clone());
            match blocking(move || gpus.hand_over(&folder, hold, user)).await {
                Err(error) if error.is::<InUse>() && Instant::now() < give_up => {
                    sleep(TRY_AGAIN).await;
                }
                Err(error) => return Err(ExitStatus::NodeFault(clip(format!("{error:#}")))),
                Ok(grant) => return Ok(grant),
            }
        }
    }

    fn hand_over(&self, folder: &Folder, mut hold: Hold, user: u32) -> Result<Grant> {
        let cards: Vec<_> = self.cards.iter().filter(|card| hold.is_on(&card.gpu.uuid)).collect();
        let _changing: Vec<_> = cards.iter().map(|card| lock(&card.changing)).collect();
        // An agent that died between here and the start has left one.
        lock(&self.holders).remove(&folder.0);
        let mut grant = Grant::default();
        match (hold.portion.clone(), &cards[..]) {
            (None, _) => cards.iter().try_for_each(|card| self.make_whole(card))?,
            (Some(Portion::Mig(slice)), [card]) => {
                let memory;
                (hold.devices, memory) = self.provide(card, &slice)?;
                grant.tell_share(GpuAmount::WHOLE, memory, hold.isolation);
            }
            (Some(portion @ Portion::Fraction { milli }), [card]) => {
                self.make_whole(card)?;
                let memory = portion.memory_of(card.gpu.memory);
                if milli < GpuAmount::WHOLE {
                    hold.limit = Some(memory);
                    hold.isolation = self.limit(card, milli, memory, user, &mut grant);
                }
                grant.tell_share(milli, memory, hold.isolation);
            }
            (Some(_), _) => bail!("it has no GPU {}", hold.gpus.join(",")),
        }
        grant.set("CUDA_VISIBLE_DEVICES", hold.devices.join(","));
        grant.forbidden_devices = self.driver.other_device_files(&hold.gpus, hold.slice());
        if !hold.gpus.is_empty() {
            records::write(&folder.gpus(), &hold).context("cannot record the job's GPUs")?;
            lock(&self.holders).insert(folder.0.clone(), Holder::new(hold));
        }
        Ok(grant)
    }

    fn limit(
        &self,
        card: &Card,
        milli: u32,
        memory: ByteSize,
        user: u32,
        grant: &mut Grant,
    ) -> Isolation {
        if !self.settings.mps || !self.driver.can_limit(&card.gpu.uuid) {
            return Isolation::Advisory;
        }
        match card.mps.serve(user, !self.limited_on(card).is_empty()) {
            Ok(pipes) => {
                grant.set(mps::PIPES_VARIABLE, pipes.display());
                grant.set("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", format!("0={}M", memory.0 >> 20));
                grant.set("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", milli.div_ceil(10));
                Isolation::Limited
            }
            Err(why) => {
                tracing::info!("a share of {} is only advisory: {why:#}", card.gpu.uuid);
                Isolation::Advisory
            }
        }
    }

    /// The clients of a card's MPS daemon.
    pub(super) fn limited_on(&self, card: &Card) -> Vec<(Folder, Hold)> {
        self.holds(|hold| hold.isolation == Isolation::Limited && hold.is_on(&card.gpu.uuid))
    }
}
