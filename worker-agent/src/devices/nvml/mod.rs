//! Real GPUs. NVML is loaded at run time, so the binary also starts where there is no driver.

mod checkup;
mod device_files;
mod mig;
mod survey;
mod usage;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail};
use godwit_events::MigSlice;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper::{Device, EventSet, Nvml};

pub use self::checkup::{DriverHealth, driver_health};
use super::driver::{Driver, InUse, Layout, Survey, Trouble, Usage};
use super::gpus::lock;
use super::hold::Hold;
use crate::folder::Folder;

/// A program can raise Xids faster than they are read.
const MAX_EVENTS: usize = 4096;

/// How many GPUs the driver sees, or `None` without NVML.
pub fn real_gpu_count() -> Option<usize> {
    Nvml::init().ok()?.device_count().ok().map(|count| count as usize)
}

fn start(library: Option<&Path>) -> Result<Nvml, NvmlError> {
    let mut builder = Nvml::builder();
    if let Some(path) = library {
        builder.lib_path(path.as_os_str());
    }
    builder.init()
}

pub(super) struct NvmlDriver {
    nvml: &'static Nvml,
    count: usize,
    /// By UUID. The driver's own search by UUID may fail for every card once one is lost.
    cards: Vec<(String, Device<'static>)>,
    /// One for each card, so that a card which refuses takes no other's with it.
    events: Mutex<HashMap<String, EventSet<'static>>>,
}

impl NvmlDriver {
    /// `None` where the usual library does not start. One that was asked for by name must.
    pub(super) fn load(library: Option<&Path>) -> Result<Option<Self>> {
        match (start(library), library) {
            // Handles borrow it, and it is needed until the process ends.
            (Ok(nvml), _) => Self::new(Box::leak(nvml.into())).map(Some),
            (Err(error), Some(path)) => bail!(
                "nvml_library: cannot use {}: {error}; name the driver's libnvidia-ml.so.1, or \
                 remove the setting",
                path.display()
            ),
            (Err(error), None) => {
                tracing::warn!("joining with CPUs only, because NVML did not start: {error}");
                Ok(None)
            }
        }
    }

    fn new(nvml: &'static Nvml) -> Result<Self> {
        let count = nvml.device_count().context("cannot count the GPUs; does nvidia-smi work?")?;
        let find = |index| {
            let found = nvml.device_by_index(index).and_then(|card| Ok((card.uuid()?, card)));
            found.inspect_err(|error| tracing::warn!("GPU {index} does not answer: {error}")).ok()
        };
        let cards = (0..count).filter_map(find).collect();
        Ok(Self { nvml, count: count as usize, cards, events: Mutex::default() })
    }

    fn device(&self, gpu: &str) -> Result<&Device<'static>, NvmlError> {
        let found = self.cards.iter().find(|(uuid, _)| uuid == gpu);
        found.map(|(_, device)| device).ok_or(NvmlError::GpuLost)
    }

    /// The Xids since the last call. The first call for a card starts to listen.
    fn xids(&self, gpu: &str, device: &Device<'static>) -> Vec<Trouble> {
        let known = lock(&self.events).remove(gpu);
        let listen = || {
            let set = self.nvml.create_event_set().ok()?;
            device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok()
        };
        let Some(set) = known.or_else(listen) else { return Vec::new() };
        let events = std::iter::from_fn(|| set.wait(0).ok()).take(MAX_EVENTS);
        let number = |xid| if let XidError::Value(number) = xid { number } else { 999 };
        let xids =
            events.filter_map(|event| event.event_data).map(number).map(Trouble::Xid).collect();
        lock(&self.events).insert(gpu.into(), set);
        xids
    }
}

fn explain(error: NvmlError) -> anyhow::Error {
    match error {
        NvmlError::InUse => InUse.into(),
        NvmlError::NoPermission => anyhow!("the driver refused; run the agent as root"),
        other => anyhow!("{other}"),
    }
}

impl Driver for NvmlDriver {
    fn survey(&self) -> Survey {
        let devices: Vec<_> = self.cards.iter().map(|(_, device)| device).collect();
        let cards = survey::describe(self.nvml, &devices);
        if cards.is_empty() {
            tracing::warn!("the driver sees no GPU that works");
        }
        Survey { is_complete: cards.len() == self.count, cards }
    }

    fn mig_mode(&self, gpu: &str) -> Result<Option<bool>> {
        match self.device(gpu)?.mig_mode() {
            Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => Ok(None),
            mode => Ok(Some(mode?.current == 1)),
        }
    }

    fn set_mig_mode(&self, gpu: &str, on: bool) -> Result<()> {
        let device = self.device(gpu)?;
        // The switch may reset the card, which a listener would prevent.
        drop(lock(&self.events).remove(gpu));
        let switched = device.set_mig_mode(on).map_err(explain).and_then(|activation| {
            nvml_try(activation).map_err(|error| {
                // Or the mode would change by surprise, at the next reset.
                let _ = device.set_mig_mode(!on);
                explain(error).context("the card needs a reset or a reboot for that")
            })
        });
        self.xids(gpu, device);
        switched
    }

    fn layout(&self, gpu: &str) -> Result<Layout> {
        mig::layout(self.device(gpu)?).map_err(explain)
    }

    fn cut(&self, gpu: &str, slice: &MigSlice) -> Result<()> {
        match mig::cut(self.device(gpu)?, slice) {
            Err(NvmlError::InvalidArg) => bail!("the card has no such placement"),
            done => done.map_err(explain),
        }
    }

    fn destroy(&self, gpu: &str, slice: &MigSlice) -> Result<()> {
        mig::destroy(self.device(gpu)?, slice).map_err(explain)
    }

    /// Before Volta, MPS has no limits.
    fn can_limit(&self, gpu: &str) -> bool {
        let capability = self.device(gpu).and_then(|device| device.cuda_compute_capability());
        capability.is_ok_and(|capability| capability.major >= 7)
    }

    fn other_device_files(&self, gpus: &[String], slice: Option<&MigSlice>) -> Vec<PathBuf> {
        device_files::of_others(&self.cards, gpus, slice)
    }

    fn measure(&self, holders: &[(Folder, Hold)]) -> Vec<Option<Usage>> {
        usage::measure(self, holders)
    }

    fn troubles(&self, gpu: &str, _: &[(Folder, Hold)]) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        let errors = self.device(gpu).and_then(|device| {
            troubles = self.xids(gpu, device);
            // A card without ECC says so even when it is lost.
            device.memory_info()?;
            device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)
        });
        match errors {
            Ok(count) => troubles.push(Trouble::UncorrectedErrors(count)),
            Err(lost @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => {
                troubles.push(Trouble::Lost(lost.to_string()));
            }
            Err(_) => {}
        }
        troubles
    }
}
