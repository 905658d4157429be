//! The node's cards, as the rest of the agent sees them.
//!
//! A card's locks are held while the driver works on that card, which can take seconds. The others
//! are never held across a call to the driver, so a report does not wait for one.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use godwit_events::agent::MemberReport;
use godwit_events::{Exit, ExitStatus, Gpu};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::discover::discover;
use super::driver::Driver;
use super::hold::Hold;
use super::ledger::Ledger;
use super::mps::Mps;
use super::nvml::NvmlDriver;
use super::simulated::SimulatedDriver;
use super::watch::Holder;
use crate::folder::Folder;
use crate::member::blocking;
use crate::{Config, GpuSettings, data_dir, records};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long a driver that hangs may hold up the report of an exit.
const DRIVER_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Gpus {
    pub(super) driver: Box<dyn Driver>,
    pub(super) settings: GpuSettings,
    pub(super) cards: Vec<Card>,
    /// By the path of the attempt's folder.
    pub(super) holders: Mutex<BTreeMap<PathBuf, Holder>>,
    pub(super) ledger: Mutex<Ledger>,
    ledger_path: PathBuf,
    /// As of the newest set.
    pub(super) quarantined: Mutex<Vec<String>>,
    /// There is a new fault to report.
    pub(crate) faulted: Notify,
}

pub(super) struct Card {
    pub(super) gpu: Gpu,
    pub(super) mps: Mps,
    pub(super) changing: Mutex<()>,
    pub(super) checking: Mutex<()>,
}

/// A panic under a lock ends the agent anyway.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpus {
    /// Finds the cards, and takes up what an earlier agent handed out.
    pub(crate) fn open(config: &Config, data: &Path, boot: Uuid) -> anyhow::Result<Arc<Self>> {
        let ledger_path = data.join("gpus.json");
        let mut ledger = Ledger::read(&ledger_path, boot, config.simulate.is_some());
        let driver: Option<Box<dyn Driver>> = match &config.simulate {
            Some(machine) => {
                Some(Box::new(SimulatedDriver::new(machine.cards(&config.name)?, &ledger)))
            }
            None => {
                NvmlDriver::load(config.gpus.nvml_library.as_deref())?.map(|d| Box::new(d) as _)
            }
        };
        let holders = read_holders(data).context("cannot read the attempts")?;
        let mut cards = Vec::new();
        if let Some(driver) = &driver {
            if !config.gpus.switch_mig {
                let is_held = |gpu: &str| holders.values().any(|holder| holder.is_on(gpu));
                super::slices::undo_switches(driver.as_ref(), &mut ledger, is_held);
            }
            discover(driver.as_ref(), &mut ledger, boot, config.gpus.switch_mig);
            if let Err(error) = records::write(&ledger_path, &ledger) {
                tracing::warn!("cannot write {ledger_path:?}: {error}");
            }
            cards.clone_from(&ledger.cards);
        }
        let card = |(index, gpu): (usize, Gpu)| {
            let mps = Mps::new(data.join(format!("mps-{index}")), &gpu.uuid);
            Card { gpu, mps, changing: Mutex::default(), checking: Mutex::default() }
        };
        let without_cards = || Box::new(SimulatedDriver::new(Vec::new(), &ledger)) as _;
        let gpus = Self {
            driver: driver.unwrap_or_else(without_cards),
            settings: config.gpus.clone(),
            cards: cards.into_iter().enumerate().map(card).collect(),
            holders: holders.into(),
            ledger: ledger.into(),
            ledger_path,
            quarantined: Mutex::default(),
            faulted: Notify::new(),
        };
        // A card that is already broken is then in the first report.
        gpus.check_health(&gpus.cards);
        Ok(Arc::new(gpus))
    }

    /// Watches the cards and their holders for as long as the agent runs.
    pub(crate) async fn tend(self: &Arc<Self>) -> std::convert::Infallible {
        loop {
            let gpus = Arc::clone(self);
            blocking(move || {
                lock(&gpus.holders).retain(|path, _| path.exists());
                gpus.check_health(&gpus.cards);
                gpus.measure(&gpus.holds(|_| true));
                for card in &gpus.cards {
                    if let Ok(_changing) = card.changing.try_lock() {
                        // A slice that is still busy is tried again next time.
                        let _ = gpus.tidy(card);
                    }
                }
            })
            .await;
            sleep(LOOK_EVERY).await;
        }
    }

    /// Takes back a member's GPUs once its processes are gone, and says whose fault its end was.
    pub(crate) async fn release(self: &Arc<Self>, folder: &Folder, mut exit: Exit) -> Exit {
        let hold = || lock(&self.holders).get(&folder.0).map(|holder| holder.hold.clone());
        let failed = match exit.status {
            ExitStatus::Code(code) => code != 0,
            ExitStatus::Signal(_) => true,
            _ => false,
        };
        if let Some(hold) = hold().filter(|hold| !hold.released) {
            let (gpus, folder, by_itself) = (Arc::clone(self), folder.clone(), !exit.stopped);
            let work = blocking(move || gpus.take_back(&folder, &hold, failed && by_itself));
            if timeout(DRIVER_PATIENCE, work).await.is_err() {
                tracing::warn!("the GPU driver is slow to take back a job's cards");
            }
        }
        if let Some(verdict) = hold().and_then(|hold| hold.verdict).filter(|_| failed) {
            // The agent's own order is no reason to run the job again.
            (exit.status, exit.stopped) = (verdict, false);
        }
        exit
    }

    fn take_back(&self, folder: &Folder, hold: &Hold, failed_by_itself: bool) {
        let cards = || self.cards.iter().filter(|card| hold.is_on(&card.gpu.uuid));
        // A fault that ended the job must be in the report that holds its exit.
        self.check_health(cards());
        if failed_by_itself && hold.limit.is_some() {
            self.measure(&self.holds(|other| other.gpus == hold.gpus));
        }
        if let Some(holder) = lock(&self.holders).get_mut(&folder.0) {
            holder.release(failed_by_itself);
            holder.hold.update(folder);
        }
        for card in cards() {
            let _changing = lock(&card.changing);
            if let Err(error) = self.tidy(card) {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// Ends whatever the agent set up on a card that no holder needs any more.
    pub(super) fn tidy(&self, card: &Card) -> anyhow::Result<()> {
        if self.limited_on(card).is_empty() {
            card.mps.stop();
        }
        self.destroy_leftovers(card, u8::MAX)
    }

    /// Adds what is known of a member's GPUs to its report.
    pub(crate) fn annotate(&self, folder: &Folder, mut report: MemberReport) -> MemberReport {
        if let Some(Holder { hold, load, .. }) = lock(&self.holders).get(&folder.0) {
            report.isolation = hold.portion.as_ref().map(|_| hold.isolation);
            report.load = load.filter(|_| !hold.released);
        }
        report
    }

    /// Those that have not been released.
    pub(super) fn holds(&self, wanted: impl Fn(&Hold) -> bool) -> Vec<(Folder, Hold)> {
        let holders = lock(&self.holders);
        let found = holders.iter().filter(|(_, one)| !one.hold.released && wanted(&one.hold));
        found.map(|(path, holder)| (Folder(path.clone()), holder.hold.clone())).collect()
    }

    /// The change holds for this agent even if it cannot be written.
    pub(super) fn amend_ledger<T>(&self, amend: impl FnOnce(&mut Ledger) -> T) -> io::Result<T> {
        let mut ledger = lock(&self.ledger);
        let before = ledger.clone();
        let answer = amend(&mut ledger);
        if *ledger != before {
            records::write(&self.ledger_path, &*ledger)?;
        }
        Ok(answer)
    }
}

fn read_holders(data: &Path) -> io::Result<BTreeMap<PathBuf, Holder>> {
    let read = |folder: Folder| {
        // Only a power loss tears this file, and that has ended the job too.
        let hold = records::read(&folder.gpus()).ok()??;
        Some((folder.0, Holder::new(hold)))
    };
    Ok(Folder::all(&data_dir::attempts_in(data))?.into_iter().filter_map(read).collect())
}
