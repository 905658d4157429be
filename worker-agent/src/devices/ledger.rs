//! What an agent has done to its cards, and seen of them, that the next one must know.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use godwit_events::agent::GpuFault;
use godwit_events::{Gpu, MigSlice};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::records;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    pub(super) boot: Uuid,
    pub(super) simulated: bool,
    /// As they were last described to the cluster.
    pub(super) cards: Vec<Gpu>,
    /// The cards whose MIG mode the agent turned on.
    pub(super) switched: BTreeSet<String>,
    /// The slices that are the agent's to destroy, by card. Each is entered before it is cut.
    pub(super) cut: BTreeSet<(String, MigSlice)>,
    /// Those that no set has answered yet.
    pub(super) faults: Vec<GpuFault>,
    /// Each card's count of uncorrected ECC errors, when it was last looked at.
    pub(super) uncorrected: BTreeMap<String, u64>,
}

impl Ledger {
    /// Losing it is safe: a slice that is not known to be the agent's is never destroyed.
    pub(super) fn read(path: &Path, boot: Uuid, simulated: bool) -> Self {
        let found = records::read::<Self>(path).unwrap_or_else(|error| {
            tracing::warn!("ignoring {path:?}: {error}");
            None
        });
        let fresh = || Self { boot, simulated, ..Self::default() };
        let mut ledger = found.filter(|old| old.simulated == simulated).unwrap_or_else(fresh);
        if ledger.boot != boot {
            // No slice outlasts a reboot, so any that is there now is somebody else's.
            ledger.cut.clear();
            ledger.uncorrected.clear();
        }
        ledger
    }

    pub(super) fn cut_on(&self, gpu: &str) -> Vec<MigSlice> {
        self.cut.iter().filter(|(card, _)| card == gpu).map(|(_, slice)| slice.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_the_agents_own_only_on_the_same_cards_in_the_same_boot() {
        let folder = tempfile::tempdir().unwrap();
        let (path, boot) = (folder.path().join("gpus.json"), Uuid::new_v4());
        let mut ledger = Ledger::read(&path, boot, false);
        ledger
            .cut
            .insert(("GPU-0".into(), MigSlice { profile: "1g.5gb".into(), start: 0, size: 1 }));
        records::write(&path, &ledger).unwrap();
        let own = |boot, simulated| Ledger::read(&path, boot, simulated).cut_on("GPU-0").len();
        assert_eq!([own(boot, false), own(Uuid::new_v4(), false), own(boot, true)], [1, 0, 0]);
        std::fs::write(&path, "{\"vers").unwrap();
        assert_eq!(own(boot, false), 0);
    }
}
