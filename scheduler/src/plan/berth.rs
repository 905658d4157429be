//! What part of one card a job would get, beside those who are on it.
//!
//! A card is used in one way at a time: whole, in fractions, or in MIG slices.

use godwit_events::limits::MAX_GPU_SHARERS;
use godwit_events::spec::GpuPart;
use godwit_events::units::{ByteSize, GpuAmount};
use godwit_events::{Berth, Gpu, JobId, Mig, MigProfile, MigSlice, Portion, TenantName};

use crate::State;
use crate::demand::Demand;
use crate::state::{Lodger, Node, stays_in_mig_mode};

/// The compute units of a card that can be cut.
const COMPUTE_UNITS: u32 = 7;

/// The thousandths of a card that hold both, unless that is more than it has.
pub(crate) fn fraction_of(card: ByteSize, milli: u32, memory: ByteSize) -> Option<u32> {
    let for_memory =
        (u128::from(memory.0) * u128::from(GpuAmount::WHOLE)).div_ceil(card.0.max(1).into());
    u32::try_from(for_memory).ok().map(|least| least.max(milli)).filter(|m| *m <= GpuAmount::WHOLE)
}

/// A card with these lodgers, and no job that has it whole.
pub(crate) struct Card<'a> {
    pub gpu: &'a Gpu,
    pub lodgers: Vec<&'a Lodger>,
    /// Set under Kubernetes, whose device plugin deals a card out in so many equal parts.
    replicas: Option<u32>,
}

impl<'a> Card<'a> {
    pub(crate) fn empty(node: &'a Node, gpu: u8) -> Self {
        let replicas = node.info.kubernetes.as_ref().map(|node| node.replicas.unwrap_or(1).max(1));
        Self { gpu: node.gpu(gpu), lodgers: Vec::new(), replicas }
    }

    /// The best portion that is free, and for a slice, how much the card would lose by it.
    pub(crate) fn portion(&self, part: &GpuPart) -> Option<(Portion, u32)> {
        let is_sliced = stays_in_mig_mode(self.gpu) || self.slots_taken() != 0;
        match part {
            GpuPart::Mig(name) => self.best_slice(|profile| profile.name == *name),
            GpuPart::AtLeast { milli, memory } if is_sliced => self
                .best_slice(|profile| profile.memory >= *memory && least_share(profile) >= *milli),
            GpuPart::AtLeast { milli, memory } => {
                let least = fraction_of(self.gpu.memory, *milli, *memory)?;
                let milli = self.replicas.map_or(least, |parts| GpuAmount::WHOLE / parts);
                let portion = Portion::Fraction { milli };
                (milli >= least && self.has_room_for(&portion)).then_some((portion, 0))
            }
        }
    }

    fn has_room_for(&self, portion: &Portion) -> bool {
        let (fractions, slots) = (self.fractions(), self.slots_taken());
        match portion {
            Portion::Fraction { milli } => {
                slots == 0
                    && fractions + milli <= GpuAmount::WHOLE
                    && self.lodgers.len() < MAX_GPU_SHARERS
            }
            Portion::Mig(slice) => fractions == 0 && slots & slice.slots() == 0,
        }
    }

    /// Slices are walled off from each other. Fractions are not, so both tenants must agree.
    pub(crate) fn welcomes(&self, state: &State, tenant: &TenantName) -> bool {
        let shares = |tenant| state.tenants().terms(tenant).share_gpus;
        self.lodgers.iter().all(|other| {
            other.tenant == *tenant
                || matches!(other.portion, Portion::Mig(_))
                || (shares(tenant) && shares(&other.tenant))
        })
    }

    fn fractions(&self) -> u32 {
        let fractions =
            self.lodgers.iter().filter(|l| matches!(l.portion, Portion::Fraction { .. }));
        fractions.map(|lodger| lodger.portion.milli()).sum()
    }

    fn slots_taken(&self) -> u8 {
        self.lodgers.iter().fold(0, |slots, lodger| match &lodger.portion {
            Portion::Mig(slice) => slots | slice.slots(),
            Portion::Fraction { .. } => slots,
        })
    }

    /// The slots that belong to no slice, whether a job's or one that was cut beforehand.
    pub(crate) fn free_slots(&self) -> u32 {
        self.slots_cut().count_zeros()
    }

    fn slots_cut(&self) -> u8 {
        let fixed = self.gpu.mig.iter().flat_map(|mig| &mig.fixed);
        fixed.fold(self.slots_taken(), |slots, slice| slots | slice.slots())
    }

    /// The smallest slice that suits, in the place that spoils the fewest others.
    fn best_slice(&self, suits: impl Fn(&MigProfile) -> bool) -> Option<(Portion, u32)> {
        let mig = self.gpu.mig.as_ref().filter(|_| self.fractions() == 0)?;
        let (taken, cut) = (self.slots_taken(), self.slots_cut());
        let ready = mig.fixed.iter().filter(|slice| {
            taken & slice.slots() == 0 && mig.profile(&slice.profile).is_some_and(&suits)
        });
        let new = mig.profiles.iter().filter(|profile| suits(profile)).flat_map(|profile| {
            let slice =
                |start| MigSlice { profile: profile.name.clone(), start, size: profile.size };
            free_starts(profile, cut).map(slice)
        });
        let loss = |slice: &MigSlice| freedom(mig, cut) - freedom(mig, cut | slice.slots());
        let best = ready.cloned().chain(new).min_by_key(|slice| (slice.size, loss(slice)))?;
        let loss = loss(&best);
        Some((Portion::Mig(best), loss))
    }
}

fn free_starts(profile: &MigProfile, taken: u8) -> impl Iterator<Item = u8> {
    profile
        .starts
        .iter()
        .copied()
        .filter(move |start| taken & Mig::slots(*start, profile.size) == 0)
}

/// The slots that each profile could still be cut from, added up.
fn freedom(mig: &Mig, taken: u8) -> u32 {
    let slots =
        |profile: &MigProfile| free_starts(profile, taken).count() as u32 * u32::from(profile.size);
    mig.profiles.iter().map(slots).sum()
}

/// Its thousandths of the card's memory or of its compute, whichever are fewer.
fn least_share(profile: &MigProfile) -> u32 {
    let units = profile.name.split_once('g').and_then(|(units, _)| units.parse::<u8>().ok());
    let compute = u32::from(units.unwrap_or(1)) * GpuAmount::WHOLE / COMPUTE_UNITS;
    compute.min(Mig::milli(profile.size))
}

impl Node {
    /// Bookings do not count, since the job that looks may be the one that has booked.
    pub(crate) fn has_room_for_a_slice(&self, gpu: u8) -> bool {
        self.is_in_mig_mode(gpu) && {
            let present = self.lodgers(gpu).filter(|(at, _)| !at.is_booking);
            let lodgers = present.map(|(_, lodger)| lodger).collect();
            Card { lodgers, ..Card::empty(self, gpu) }.best_slice(|_| true).is_some()
        }
    }

    /// `None` if a job has it whole. The booking of `guest` is not in its own way.
    pub(crate) fn card(&self, gpu: u8, guest: Option<JobId>) -> Option<Card<'_>> {
        let others = self.lodgers(gpu).filter(|(at, _)| !at.is_booking || Some(at.job) != guest);
        let lodgers = others.map(|(_, lodger)| lodger).collect();
        (!self.usage.busy.has(gpu)).then(|| Card { lodgers, ..Card::empty(self, gpu) })
    }
}

impl State {
    /// The least that this size would count for on GPUs of this model.
    pub(crate) fn amount_on(&self, demand: &Demand, gpus: u32, model: &str) -> GpuAmount {
        let classes = self.index.classes.iter().filter(|(class, _)| class.model == model);
        let milli = classes.filter_map(|(class, nodes)| match demand.part.as_ref()? {
            GpuPart::AtLeast { milli, memory } => fraction_of(class.memory, *milli, *memory),
            GpuPart::Mig(name) => {
                let cards = &self.node(nodes.with_mig.get_min()?).info.gpus;
                let profile = cards.iter().find_map(|gpu| gpu.mig.as_ref()?.profile(name))?;
                Some(Mig::milli(profile.size))
            }
        });
        milli.min().map_or(demand.least_amount(gpus), |milli| GpuAmount(milli.into()))
    }

    /// Whether the job could move into this berth now.
    pub(crate) fn is_vacant(&self, node: &Node, berth: &Berth, job: JobId) -> bool {
        let card =
            node.card(berth.gpu, Some(job)).filter(|_| node.quarantine_of(berth.gpu).is_none());
        card.is_some_and(|card| {
            card.has_room_for(&berth.portion) && card.welcomes(self, &self.job(job).tenant)
        })
    }
}
