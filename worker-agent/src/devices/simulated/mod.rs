//! Made-up GPUs with the sizes of real ones. Only the hardware is simulated; jobs really run.

mod driver;

use anyhow::{Context, ensure};
use godwit_events::limits::MAX_NODE_GPUS;
use godwit_events::spec::model_matches;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{Gpu, Locality, NodeName};

pub(super) use self::driver::SimulatedDriver;

/// A machine to report in place of this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulated {
    pub gpus: u32,
    /// Such as `a100-40gb`, or just `H100`.
    pub model: String,
}

struct Card {
    model: &'static str,
    mebibytes: u64,
    nvlink: bool,
}

/// A name without a size means the first that matches.
const CARDS: [Card; 10] = [
    Card { model: "h100-80gb", mebibytes: 81_559, nvlink: true },
    Card { model: "h200-141gb", mebibytes: 143_771, nvlink: true },
    Card { model: "a100-80gb", mebibytes: 81_920, nvlink: true },
    Card { model: "a100-40gb", mebibytes: 40_960, nvlink: true },
    Card { model: "v100-32gb", mebibytes: 32_768, nvlink: true },
    Card { model: "v100-16gb", mebibytes: 16_384, nvlink: true },
    Card { model: "l40s-48gb", mebibytes: 46_068, nvlink: false },
    Card { model: "l4-24gb", mebibytes: 23_034, nvlink: false },
    Card { model: "a10g-24gb", mebibytes: 23_028, nvlink: false },
    Card { model: "t4-16gb", mebibytes: 15_360, nvlink: false },
];

/// The error lists the models that can be simulated.
pub fn check_simulated_model(model: &str) -> anyhow::Result<()> {
    card(model).map(drop)
}

fn card(model: &str) -> anyhow::Result<&'static Card> {
    CARDS.iter().find(|card| model_matches(model, card.model)).with_context(|| {
        let known = CARDS.map(|card| card.model).join(", ");
        format!("{model:?} is not a GPU model that can be simulated; choose from {known}")
    })
}

fn uuid_of(name: &str) -> uuid::Uuid {
    let hash = godwit_artifacts::digest(name.as_bytes());
    uuid::Builder::from_random_bytes(std::array::from_fn(|at| hash.0[at])).into_uuid()
}

impl Simulated {
    /// Laid out like an eight-GPU server: two cards to a PCIe switch and four to a socket.
    pub(super) fn cards(&self, node: &NodeName) -> anyhow::Result<Vec<Gpu>> {
        let card = card(&self.model)?;
        ensure!(self.gpus as usize <= MAX_NODE_GPUS, "a node has at most {MAX_NODE_GPUS} GPUs");
        let describe = |index: u16| Gpu {
            uuid: format!("GPU-{}", uuid_of(&format!("{node}/{index}"))),
            model: card.model.into(),
            memory: ByteSize(card.mebibytes << 20),
            locality: Locality {
                nvlink: card.nvlink.then_some(0),
                pcie_switch: Some(index / 2),
                numa: Some(index / 4),
            },
            mig: None,
        };
        Ok((0..self.gpus as u16).map(describe).collect())
    }

    pub(super) fn cpus(&self) -> Cpus {
        Cpus(u64::from(self.gpus.max(2)) * 16_000)
    }

    pub(super) fn memory(&self) -> ByteSize {
        ByteSize(u64::from(self.gpus.max(2)) * (128 << 30))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_keep_their_ids_and_share_none_with_another_node() {
        let machine = Simulated { gpus: 2, model: "H100".into() };
        let cards = |node: &str| machine.cards(&node.parse().unwrap()).unwrap();
        assert_eq!(cards("a"), cards("a"));
        assert_eq!(cards("a")[0].model, "h100-80gb");
        assert_ne!(cards("a")[0].uuid, cards("a")[1].uuid);
        assert_ne!(cards("a")[0].uuid, cards("b")[0].uuid);
    }

    #[test]
    fn an_unknown_model_is_answered_with_the_known_ones() {
        assert!(check_simulated_model("h10").unwrap_err().to_string().contains("t4-16gb"));
    }
}
