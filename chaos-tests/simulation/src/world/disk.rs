//! Disks that keep only what was synced.
//!
//! The real files, in memory, play the page cache. A sync takes time, and then copies one file's
//! bytes or one folder's names to the [`Platter`]. A power cut builds the tree again from there.

use std::ffi::c_int;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use godwit_events::planted::Bug;

use super::platter::{Copy, Platter};
use crate::kernel::{self, Signal};
use crate::{journal, lock};

/// With [`Bug::AcknowledgeBeforeSync`], how long after its return a sync takes effect.
const WRITE_BEHIND: Duration = Duration::from_secs(2);

static DISKS: Mutex<Vec<Arc<Disk>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    All,
    /// `fdatasync`, which only the Raft log uses.
    Data,
}

pub(crate) struct Disk {
    number: usize,
    pub(crate) root: PathBuf,
    /// Absent where the power never fails.
    platter: Option<Mutex<Platter>>,
    /// How many faults are making it slow, and making its syncs fail.
    pub(crate) slowed: AtomicUsize,
    pub(crate) broken: AtomicUsize,
    failures: AtomicUsize,
}

impl Disk {
    pub(crate) fn mount(root: PathBuf, can_lose_power: bool) -> Arc<Self> {
        fs::create_dir_all(&root).expect("the scratch folder is writable");
        let (mut disks, platter) = (lock(&DISKS), can_lose_power.then(Mutex::default));
        let (slowed, broken, failures) = Default::default();
        let disk = Arc::new(Self { number: disks.len(), root, platter, slowed, broken, failures });
        disks.push(Arc::clone(&disk));
        disk
    }

    /// Returns in the middle of its next sync, or when `patience` runs out.
    pub(crate) fn await_sync(&self, patience: Duration) {
        kernel::wait(Some(Signal::Sync(self.number)), Some(kernel::elapsed() + patience));
    }

    /// How many of its syncs have failed.
    pub(crate) fn failures(&self) -> usize {
        self.failures.load(Ordering::Relaxed)
    }

    /// Whatever used it must be dead.
    pub(crate) fn cut_power(&self) {
        let Some(platter) = &self.platter else { return };
        lock(platter).recover(&self.root).expect("the scratch folder is writable");
    }

    pub(crate) fn wipe(&self) {
        fs::remove_dir_all(&self.root).and_then(|()| fs::create_dir(&self.root)).expect("as above");
    }

    fn sync(&self, open_file: &Path, scope: Scope) -> bool {
        let copy = self.platter.as_ref().map(|it| (it, Copy::of(open_file).expect("it is open")));
        let mut lands = kernel::elapsed();
        kernel::wake(Signal::Sync(self.number));
        if scope == Scope::Data && Bug::AcknowledgeBeforeSync.is_planted() {
            lands += WRITE_BEHIND;
        } else {
            let is_slow = self.slowed.load(Ordering::Relaxed) > 0;
            let micros = if is_slow { 20_000..400_000 } else { 300..4_000 };
            kernel::sleep(Duration::from_micros(kernel::random(|rng| rng.u64(micros))));
        }
        if self.broken.load(Ordering::Relaxed) > 0 {
            self.failures.fetch_add(1, Ordering::Relaxed);
            journal::count("syncs that failed");
            return false;
        }
        copy.into_iter().for_each(|(platter, copy)| lock(platter).store(copy, lands));
        true
    }
}

/// Says whether it succeeded.
pub(crate) fn sync(fd: c_int, scope: Scope) -> bool {
    let open_file = PathBuf::from(format!("/proc/self/fd/{fd}"));
    let Ok(path) = fs::read_link(&open_file) else { return false };
    let is_under = |root: &Path| {
        path.as_os_str().as_encoded_bytes().starts_with(root.as_os_str().as_encoded_bytes())
    };
    let disk = lock(&DISKS).iter().find(|disk| is_under(&disk.root)).cloned();
    disk.is_none_or(|disk| disk.sync(&open_file, scope))
}
