//! A driver for made-up cards. It keeps MIG's rules, and believes what jobs say of their own use.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use godwit_events::units::ByteSize;
use godwit_events::{Gpu, Mig, MigProfile, MigSlice, codec};
use serde::Deserialize;

use super::uuid_of;
use crate::devices::driver::{Driver, Instance, Layout, Survey, Trouble, Usage};
use crate::devices::gpus::lock;
use crate::devices::hold::Hold;
use crate::devices::ledger::Ledger;
use crate::folder::Folder;
use crate::records;
use crate::supervisor::control::Control;
use crate::supervisor::protocol::Launch;

pub(in crate::devices) struct SimulatedDriver {
    cards: Vec<Gpu>,
    in_mig_mode: Mutex<BTreeSet<String>>,
    instances: Mutex<BTreeSet<(String, MigSlice)>>,
}

/// The `simulated_gpu` file in a job's control folder.
#[derive(Deserialize)]
struct Pretence {
    #[serde(default)]
    memory: ByteSize,
    busy_percent: Option<u8>,
    xid: Option<u64>,
}

impl Pretence {
    /// `None` for anything but a whole, sensible file, such as one caught in the middle of a write.
    fn read(folder: &Folder) -> Option<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let user = records::read::<Launch>(&folder.launch()).ok()??.user;
        let open = |path: &Path| File::options().read(true).custom_flags(flags).open(path);
        let file = Control::new(folder, user).at("simulated_gpu", open).ok()?;
        file.metadata().ok().filter(|metadata| metadata.is_file())?;
        let mut bytes = Vec::new();
        file.take(4096).read_to_end(&mut bytes).ok()?;
        codec::from_json(&bytes).ok()
    }
}

impl SimulatedDriver {
    /// Only an agent changes these cards, so its ledger says how it left them.
    pub(in crate::devices) fn new(cards: Vec<Gpu>, ledger: &Ledger) -> Self {
        Self {
            cards,
            in_mig_mode: ledger.switched.clone().into(),
            instances: ledger.cut.clone().into(),
        }
    }

    fn profiles(&self, gpu: &str) -> Vec<MigProfile> {
        let card = self.cards.iter().find(|card| card.uuid == gpu);
        card.map(|card| Mig::known_profiles(&card.model)).unwrap_or_default()
    }
}

impl Driver for SimulatedDriver {
    fn survey(&self) -> Survey {
        Survey { cards: self.cards.clone(), is_complete: true }
    }

    fn mig_mode(&self, gpu: &str) -> Result<Option<bool>> {
        Ok((!self.profiles(gpu).is_empty()).then(|| lock(&self.in_mig_mode).contains(gpu)))
    }

    fn set_mig_mode(&self, gpu: &str, on: bool) -> Result<()> {
        let mut cards = lock(&self.in_mig_mode);
        cards.remove(gpu);
        cards.extend(on.then(|| gpu.to_owned()));
        Ok(())
    }

    fn layout(&self, gpu: &str) -> Result<Layout> {
        let instance = |(_, slice): &(String, MigSlice)| {
            let id = uuid_of(&format!("{gpu}/{}/{}", slice.profile, slice.start));
            Instance { slice: slice.clone(), devices: vec![format!("MIG-{id}")] }
        };
        let all = lock(&self.instances);
        let instances = all.iter().filter(|(card, _)| card == gpu).map(instance).collect();
        Ok(Layout { profiles: self.profiles(gpu), instances })
    }

    fn cut(&self, gpu: &str, slice: &MigSlice) -> Result<()> {
        ensure!(self.mig_mode(gpu)? == Some(true), "MIG is off");
        let Layout { profiles, instances } = self.layout(gpu)?;
        let allows = |profile: &MigProfile| {
            (&profile.name, profile.size) == (&slice.profile, slice.size)
                && profile.starts.contains(&slice.start)
        };
        ensure!(profiles.iter().any(allows), "the card has no such placement");
        let is_free = instances.iter().all(|other| other.slice.slots() & slice.slots() == 0);
        ensure!(is_free, "another slice is in the way");
        lock(&self.instances).insert((gpu.into(), slice.clone()));
        Ok(())
    }

    fn destroy(&self, gpu: &str, slice: &MigSlice) -> Result<()> {
        lock(&self.instances).remove(&(gpu.into(), slice.clone()));
        Ok(())
    }

    fn can_limit(&self, _: &str) -> bool {
        false
    }

    fn other_device_files(&self, _: &[String], _: Option<&MigSlice>) -> Vec<PathBuf> {
        Vec::new()
    }

    fn measure(&self, holders: &[(Folder, Hold)]) -> Vec<Option<Usage>> {
        let usage = |(folder, hold): &(Folder, Hold)| {
            let is_here = self.cards.iter().any(|card| hold.is_on(&card.uuid));
            let Pretence { memory, busy_percent, .. } =
                Pretence::read(folder).filter(|_| is_here)?;
            // As on a real card.
            let busy_percent = busy_percent.filter(|_| hold.slice().is_none());
            Some(Usage { memory, busy_percent: busy_percent.map(|busy| busy.min(100)) })
        };
        holders.iter().map(usage).collect()
    }

    fn troubles(&self, gpu: &str, holders: &[(Folder, Hold)]) -> Vec<Trouble> {
        let on_first_card = holders.iter().filter(|(_, hold)| hold.gpus[0] == gpu);
        on_first_card
            .filter_map(|(folder, _)| Pretence::read(folder)?.xid)
            .map(Trouble::Xid)
            .collect()
    }
}
