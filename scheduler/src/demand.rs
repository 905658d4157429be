//! The part of a job's spec that placement looks at.

use std::ops::{Add, Sub};

use godwit_events::spec::{GpuPart, GpuRange, JobSpec, Spot, Within, model_matches};
use godwit_events::units::{ByteSize, Cpus, GpuAmount, Span};
use godwit_events::{Mig, TenantName};

use crate::hosts::Hosts;
use crate::state::Class;

/// Jobs with equal demands fit in the same places, so one miss rules out a whole queue of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Demand {
    pub tenant: TenantName,
    pub gpus: GpuRange,
    /// Set if its one GPU is to be only a part of a card.
    pub part: Option<GpuPart>,
    pub per_node: Option<u32>,
    /// Set for a Kubeflow job with whole GPUs. Its CPUs and memory are then those of one pod.
    pub per_pod: Option<u32>,
    pub models: Vec<String>,
    pub gpu_memory: ByteSize,
    pub cpus: Cpus,
    pub memory: ByteSize,
    pub spot: Spot,
    pub hosts: Hosts,
    pub regions: Vec<String>,
    pub within: Within,
    /// The time limit plus the grace to save at its end. It decides what the job may backfill.
    pub longest_stay: Option<Span>,
}

impl Demand {
    pub(crate) fn of(tenant: TenantName, spec: &JobSpec) -> Self {
        let grace = spec.checkpoint.as_ref().map_or(Span::ZERO, |checkpoint| checkpoint.grace);
        let (gpus, part) = (spec.gpu_range(), spec.gpu_part());
        let is_in_pods = spec.workload().is_some() && gpus.max > 0 && part.is_none();
        Self {
            tenant,
            gpus,
            part,
            per_pod: is_in_pods.then_some(gpus.step),
            per_node: spec.gpus_per_node,
            models: spec.gpu_models(),
            gpu_memory: spec.gpu_memory.unwrap_or_default(),
            cpus: spec.cpus,
            memory: spec.memory,
            spot: spec.placement.spot,
            hosts: Hosts::of(spec),
            regions: spec.placement.regions.clone(),
            within: spec.placement.within.unwrap_or(Within::Region),
            longest_stay: spec.time_limit.map(|limit| limit + grace),
        }
    }

    pub(crate) fn wants_gpus(&self) -> bool {
        self.gpus.max > 0
    }

    pub(crate) fn least_on_a_node(&self) -> u32 {
        self.per_node.or(self.per_pod).unwrap_or(1).min(self.gpus.max)
    }

    /// The least that this size could count for. What a part counts for depends on the card.
    pub(crate) fn least_amount(&self, gpus: u32) -> GpuAmount {
        match self.part {
            None => GpuAmount::whole(gpus),
            Some(GpuPart::AtLeast { milli, .. }) => GpuAmount(milli.into()),
            Some(GpuPart::Mig(_)) => GpuAmount(Mig::milli(1).into()),
        }
    }

    pub(crate) fn accepts(&self, class: &Class) -> bool {
        self.accepts_region(class)
            && self.accepts_market(class)
            && self.hosts.include(class)
            && self.accepts_cards(class)
    }

    pub(crate) fn accepts_region(&self, class: &Class) -> bool {
        let is_it = |region: &String| region.eq_ignore_ascii_case(&class.region);
        self.regions.is_empty() || self.regions.iter().any(is_it)
    }

    pub(crate) fn accepts_market(&self, class: &Class) -> bool {
        match self.spot {
            Spot::Allow | Spot::Prefer => true,
            Spot::Never => !class.spot,
            Spot::Only => class.spot,
        }
    }

    pub(crate) fn accepts_cards(&self, class: &Class) -> bool {
        let is_it = |model: &String| model_matches(model, &class.model);
        !self.wants_gpus()
            || (!class.model.is_empty()
                && class.memory >= self.gpu_memory
                && (self.models.is_empty() || self.models.iter().any(is_it)))
    }

    /// What one member takes from its node. A part of a card is not counted here.
    pub(crate) fn member(&self, gpus: u32) -> Resources {
        let gpus = if self.part.is_some() { 0 } else { gpus };
        let pods = u64::from(self.per_pod.map_or(1, |each| (gpus / each).max(1)));
        let [cpus, memory] = [self.cpus.0, self.memory.0].map(|each| each.saturating_mul(pods));
        Resources { gpus, cpus, memory, slots: 1 }
    }

    /// The most GPUs that one member could have in this much room.
    pub(crate) fn gpus_within(&self, room: Resources) -> u32 {
        let Some(each) = self.per_pod else { return room.gpus };
        let limits = [room.cpus.checked_div(self.cpus.0), room.memory.checked_div(self.memory.0)];
        limits.into_iter().flatten().fold(u64::from(room.gpus / each), u64::min) as u32 * each
    }
}

/// An amount of one node. Arithmetic saturates, since a node may come back smaller than it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resources {
    pub gpus: u32,
    pub cpus: u64,
    pub memory: u64,
    /// One for each job.
    pub slots: u32,
}

impl Resources {
    pub(crate) fn covers(self, need: Self) -> bool {
        need - self == Self::default()
    }

    pub(crate) fn least(self, other: Self) -> Self {
        self - (self - other)
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.saturating_add(other.gpus),
            cpus: self.cpus.saturating_add(other.cpus),
            memory: self.memory.saturating_add(other.memory),
            slots: self.slots.saturating_add(other.slots),
        }
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.saturating_sub(other.gpus),
            cpus: self.cpus.saturating_sub(other.cpus),
            memory: self.memory.saturating_sub(other.memory),
            slots: self.slots.saturating_sub(other.slots),
        }
    }
}
