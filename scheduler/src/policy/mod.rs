//! Policies: how many GPUs each job gets. They know nothing of nodes, priorities or the log.
//!
//! A policy is given jobs of one priority that compete for GPUs of one model, oldest first, and
//! answers with a size for each: 0, or one within the job's range. The planner then finds places,
//! and asks again with a lower `max` for any job that has none.

mod afs_l;
mod elastic_fifo;
mod elastic_srjf;
mod elastic_tiresias;
#[cfg(test)]
mod examples;
mod ffdl;
mod fifo;
mod goodput;
mod srjf;
mod tiresias;

use std::rc::Rc;

use godwit_events::Timestamp;
use godwit_events::policy::PolicyName;

pub(crate) trait Policy {
    /// One size for each job, adding up to no more than the supply.
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32>;

    /// The least that it would run a job at.
    fn floor(&self, min: u32, _preferred: Option<u32>) -> u32 {
        min
    }
}

pub(crate) fn named(name: PolicyName) -> &'static dyn Policy {
    match name {
        PolicyName::Goodput => &goodput::Goodput,
        PolicyName::Fifo => &fifo::Fifo,
        PolicyName::ElasticFifo => &elastic_fifo::ElasticFifo,
        PolicyName::Srjf => &srjf::Srjf,
        PolicyName::ElasticSrjf => &elastic_srjf::ElasticSrjf,
        PolicyName::Tiresias => &tiresias::Tiresias,
        PolicyName::ElasticTiresias => &elastic_tiresias::ElasticTiresias,
        PolicyName::Ffdl => &ffdl::Ffdl,
        PolicyName::AfsL => &afs_l::AfsL,
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Supply {
    /// What there is to give.
    pub gpus: u32,
    /// All GPUs of this model and region, including those that are not to be had.
    pub installed: u32,
    /// The GPUs of the largest node.
    pub node_size: u32,
}

/// A job, as a policy sees it.
#[derive(Clone)]
pub(crate) struct Contender {
    /// Its sizes are `min`, `min + step`, and so on up to `max`.
    pub min: u32,
    pub max: u32,
    pub step: u32,
    pub preferred: Option<u32>,
    /// 0 if it waits.
    pub current: u32,
    /// The curve is learned from reports, and not just assumed.
    pub is_known: bool,
    /// It has waited too long.
    pub is_overdue: bool,
    /// Seconds that a change of size would cost it.
    pub restart: f64,
    /// Seconds of its last restart that are still to pass.
    pub restart_left: f64,
    /// Seconds from one of its recent starts to the next, once it has had a few.
    pub tenure: Option<f64>,
    pub standing: Standing,
    pub curve: Rc<dyn Curve>,
}

pub(crate) trait Curve {
    /// Its speed now on this many GPUs, at least one. Only ratios mean anything.
    fn rate(&self, gpus: u32) -> f64;
    /// The seconds that it needs to finish on this many.
    fn remaining(&self, gpus: u32) -> f64;
}

/// A place in Tiresias's queues. Less is sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    pub is_demoted: bool,
    pub since: Timestamp,
}

impl Contender {
    /// Its speed over that on one GPU.
    fn speedup(&self, gpus: u32) -> f64 {
        if gpus == 0 { 0.0 } else { self.curve.rate(gpus) / self.curve.rate(1) }
    }

    /// Seconds left on one GPU.
    fn work(&self) -> f64 {
        self.curve.remaining(1)
    }

    /// The next size up from one at which it runs.
    fn grown(&self, size: u32) -> Option<u32> {
        Some(size + self.step).filter(|grown| size > 0 && *grown <= self.max)
    }
}

/// The jobs' positions, by a key. Ties go to the older job.
fn order_by<K: PartialOrd>(jobs: &[Contender], key: impl Fn(&Contender) -> K) -> Vec<usize> {
    let keys: Vec<K> = jobs.iter().map(key).collect();
    let mut order = oldest_first(jobs);
    order.sort_by(|a, b| keys[*a].partial_cmp(&keys[*b]).unwrap_or(std::cmp::Ordering::Equal));
    order
}

fn oldest_first(jobs: &[Contender]) -> Vec<usize> {
    (0..jobs.len()).collect()
}

/// Sizes in the making, with the two steps that most policies share.
struct Grants<'a> {
    jobs: &'a [Contender],
    sizes: Vec<u32>,
    free: u32,
}

impl<'a> Grants<'a> {
    /// Grants each job in turn its size if that much is left, and carries on if it is not.
    fn admit(
        jobs: &'a [Contender],
        gpus: u32,
        order: &[usize],
        size: fn(&Contender) -> u32,
    ) -> Self {
        let mut grants = Self { jobs, sizes: vec![0; jobs.len()], free: gpus };
        for &job in order {
            grants.set(job, size(&jobs[job]));
        }
        grants
    }

    /// Goes round the running jobs, growing each by a step, until none can grow.
    fn spread(mut self, order: &[usize]) -> Self {
        let mut growing = order.to_vec();
        while !growing.is_empty() {
            growing.retain(|&job| self.grow(job));
        }
        self
    }

    fn can_grow(&self, job: usize) -> bool {
        self.jobs[job].grown(self.sizes[job]).is_some() && self.jobs[job].step <= self.free
    }

    fn grow(&mut self, job: usize) -> bool {
        self.jobs[job].grown(self.sizes[job]).is_some_and(|size| self.set(job, size))
    }

    /// Changes nothing, and answers `false`, if there is not enough.
    fn set(&mut self, job: usize, size: u32) -> bool {
        let Some(free) = (self.free + self.sizes[job]).checked_sub(size) else { return false };
        (self.sizes[job], self.free) = (size, free);
        true
    }
}
