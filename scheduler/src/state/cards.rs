//! A node's GPUs: which may be used, and who is on each.

use godwit_events::units::GpuAmount;
use godwit_events::{Gpu, GpuIndex, JobId, Portion, TenantName};

use super::Node;
use crate::packing::Shape;

/// A job's claim on part of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lodging {
    pub gpu: GpuIndex,
    pub job: JobId,
    /// It is the job's destination, and the job has yet to arrive.
    pub is_booking: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lodger {
    pub tenant: TenantName,
    pub portion: Portion,
}

/// Some of one node's GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GpuSet(u64);

impl GpuSet {
    pub(crate) fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub(crate) fn has(self, index: GpuIndex) -> bool {
        self.among(Self::from_iter([index])).len() == 1
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = GpuIndex> {
        (0..(u64::BITS - self.0.leading_zeros()) as GpuIndex)
            .filter(move |index| self.0 >> index & 1 == 1)
    }
}

impl FromIterator<GpuIndex> for GpuSet {
    fn from_iter<I: IntoIterator<Item = GpuIndex>>(indexes: I) -> Self {
        let bit = |index: GpuIndex| 1_u64.checked_shl(index.into()).unwrap_or(0);
        Self(indexes.into_iter().fold(0, |bits, index| bits | bit(index)))
    }
}

/// Such a card can be had only in slices.
pub(crate) fn stays_in_mig_mode(gpu: &Gpu) -> bool {
    gpu.mig.as_ref().is_some_and(|mig| !mig.switchable)
}

impl Node {
    pub(crate) fn gpu(&self, index: GpuIndex) -> &Gpu {
        &self.info.gpus[usize::from(index)]
    }

    pub(crate) fn gpu_with(&self, uuid: &str) -> Option<GpuIndex> {
        self.gpus_where(|gpu| gpu.uuid.eq_ignore_ascii_case(uuid)).iter().next()
    }

    pub(crate) fn quarantine_of(&self, index: GpuIndex) -> Option<&String> {
        self.quarantined.get(&self.info.gpus.get(usize::from(index))?.uuid)
    }

    fn gpus_where(&self, test: impl Fn(&Gpu) -> bool) -> GpuSet {
        (0..).zip(&self.info.gpus).filter(|(_, gpu)| test(gpu)).map(|(index, _)| index).collect()
    }

    /// Its GPUs of one model that are not quarantined, and that no other scheduler has taken.
    pub(crate) fn healthy(&self, model: &str) -> GpuSet {
        self.gpus_where(|gpu| gpu.model == model && !self.quarantined.contains_key(&gpu.uuid))
            .without(self.foreign())
    }

    /// The GPUs that other schedulers' pods hold.
    pub(crate) fn foreign(&self) -> GpuSet {
        self.info.kubernetes.iter().flat_map(|node| node.foreign.iter().copied()).collect()
    }

    /// Those of them that a job could have whole.
    pub(crate) fn cards(&self, model: &str) -> GpuSet {
        self.healthy(model).without(self.gpus_where(stays_in_mig_mode))
    }

    pub(crate) fn idle(&self, cards: GpuSet) -> GpuSet {
        cards.without(self.usage.busy).without(self.usage.lodgers.keys().map(|at| at.gpu).collect())
    }

    /// The GPUs on which something runs.
    pub(crate) fn in_use(&self) -> GpuSet {
        let present = self.usage.lodgers.keys().filter(|at| !at.is_booking);
        self.usage.busy.with(present.map(|at| at.gpu).collect()).with(self.foreign())
    }

    pub(crate) fn booked(&self) -> GpuSet {
        self.usage.lodgers.keys().filter(|at| at.is_booking).map(|at| at.gpu).collect()
    }

    pub(crate) fn lodgers(
        &self,
        gpu: GpuIndex,
    ) -> impl Iterator<Item = (&Lodging, &Lodger)> + Clone {
        let first = Lodging { gpu, job: JobId(0), is_booking: false };
        self.usage.lodgers.range(first..).take_while(move |(at, _)| at.gpu == gpu)
    }

    /// The shared cards on which all lodgers are of one tenant, with that tenant.
    pub(crate) fn sole_lodgers(&self) -> impl Iterator<Item = (&TenantName, GpuIndex)> {
        let shared: GpuSet = self.usage.lodgers.keys().map(|at| at.gpu).collect();
        shared.iter().filter(|gpu| usize::from(*gpu) < self.info.gpus.len()).filter_map(|gpu| {
            let mut tenants = self.lodgers(gpu).map(|(_, lodger)| &lodger.tenant);
            tenants
                .next()
                .filter(|first| tenants.all(|other| other == *first))
                .map(|tenant| (tenant, gpu))
        })
    }

    pub(crate) fn is_in_mig_mode(&self, gpu: GpuIndex) -> bool {
        stays_in_mig_mode(self.gpu(gpu))
            || self.lodgers(gpu).any(|(_, lodger)| matches!(lodger.portion, Portion::Mig(_)))
    }

    /// The thousandths of a card that are left for fractions.
    pub(crate) fn hole(&self, gpu: GpuIndex) -> u32 {
        if self.usage.busy.has(gpu) || self.is_in_mig_mode(gpu) {
            return 0;
        }
        self.lodgers(gpu)
            .fold(GpuAmount::WHOLE, |left, (_, l)| left.saturating_sub(l.portion.milli()))
    }

    pub(crate) fn shape(&self, cards: GpuSet) -> Shape {
        let free = self.free(cards);
        Shape::new(free.cpus, free.memory, cards.iter().map(|gpu| self.hole(gpu)))
    }
}
