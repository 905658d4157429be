//! What became of each CloudEvent, so that a repeat is answered and not acted on.

use godwit_events::codec::Json;
use godwit_events::inbox::Receipt;
use godwit_events::{Digest, Seq, Timestamp};
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

/// Expired receipts that leave as each new one comes. More than one, so that they never pile up.
const DROPPED_AT_ONCE: usize = 16;

/// With the event that logged it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filed {
    pub seq: Seq,
    pub at: Timestamp,
    pub receipt: Json<Receipt>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Receipts {
    filed: OrdMap<Digest, Filed>,
    expiries: OrdSet<(Timestamp, Digest)>,
}

impl Receipts {
    pub(crate) fn get(&self, claim: &Digest) -> Option<&Filed> {
        self.filed.get(claim)
    }

    pub(super) fn file(&mut self, claim: Digest, filed: Filed) {
        let expired = self.expiries.iter().take_while(|(until, _)| *until <= filed.at);
        for expiry in expired.take(DROPPED_AT_ONCE).copied().collect::<Vec<_>>() {
            self.expiries.remove(&expiry);
            self.filed.remove(&expiry.1);
        }
        self.insert(claim, filed);
    }

    pub(super) fn insert(&mut self, claim: Digest, filed: Filed) {
        let until = filed.receipt.kept_until;
        if let Some(old) = self.filed.insert(claim, filed) {
            self.expiries.remove(&(old.receipt.kept_until, claim));
        }
        self.expiries.insert((until, claim));
    }

    pub(super) fn to_vec(&self) -> Vec<(Digest, Filed)> {
        self.filed.clone().into_iter().collect()
    }
}
