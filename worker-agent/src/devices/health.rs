//! Faults of a card itself. Each is reported until the leader has quarantined that card.

use godwit_events::agent::GpuFault;

use super::driver::Trouble;
use super::gpus::{Card, Gpus, lock};
use super::ledger::Ledger;

/// What a program can cause, and what needs no action. Any other Xid is taken as fatal.
const HARMLESS_XIDS: [u64; 10] = [13, 31, 43, 45, 63, 68, 92, 94, 109, 154];

impl Gpus {
    pub(super) fn check_health<'a>(&self, cards: impl IntoIterator<Item = &'a Card>) {
        for card in cards {
            let gpu = &card.gpu.uuid;
            // Or an exit could be reported while another thread has taken the event that caused it.
            let _checking = lock(&card.checking);
            let troubles = self.driver.troubles(gpu, &self.holds(|hold| hold.is_on(gpu)));
            if troubles.is_empty() {
                continue;
            }
            let quarantined = lock(&self.quarantined);
            self.keep(|ledger| {
                for trouble in troubles {
                    let Some(reason) = judge(trouble, gpu, ledger) else { continue };
                    if !quarantined.contains(gpu) && ledger.faults.iter().all(|f| f.gpu != *gpu) {
                        tracing::error!("{gpu} has failed: {reason}");
                        ledger.faults.push(GpuFault { gpu: gpu.clone(), reason });
                        self.faulted.notify_one();
                    }
                }
            });
        }
    }

    pub(crate) fn faults(&self) -> Vec<GpuFault> {
        let mut faults = lock(&self.ledger).faults.clone();
        faults.retain(|fault| self.cards.iter().any(|card| card.gpu.uuid == fault.gpu));
        faults
    }

    /// Takes the quarantined cards of a new set.
    pub(crate) fn note_quarantined(&self, gpus: &[String]) {
        let mut quarantined = lock(&self.quarantined);
        *quarantined = gpus.to_vec();
        if !gpus.is_empty() {
            self.keep(|ledger| ledger.faults.retain(|fault| !gpus.contains(&fault.gpu)));
        }
    }

    fn keep(&self, amend: impl FnOnce(&mut Ledger)) {
        if let Err(error) = self.amend_ledger(amend) {
            tracing::warn!("cannot record the health of the GPUs: {error}");
        }
    }
}

/// The reason to quarantine the card, if this is one.
fn judge(trouble: Trouble, gpu: &str, ledger: &mut Ledger) -> Option<String> {
    match trouble {
        Trouble::Lost(why) => Some(format!("it does not answer: {why}")),
        Trouble::Xid(xid) if HARMLESS_XIDS.contains(&xid) => {
            tracing::info!("{gpu} had Xid {xid}, which is no fault of the card");
            None
        }
        Trouble::Xid(48) => Some("Xid 48 (double-bit ECC error)".into()),
        Trouble::Xid(74) => Some("Xid 74 (NVLink error)".into()),
        Trouble::Xid(79) => Some("Xid 79 (it has fallen off the bus)".into()),
        Trouble::Xid(95) => Some("Xid 95 (uncontained ECC error)".into()),
        Trouble::Xid(xid) => Some(format!("Xid {xid}")),
        // Only a rise counts, or a card could not be released without a reset.
        Trouble::UncorrectedErrors(count) => {
            let before = ledger.uncorrected.insert(gpu.into(), count).unwrap_or(0);
            (count > before)
                .then(|| format!("uncorrected ECC errors: {count} since its last reset"))
        }
    }
}
