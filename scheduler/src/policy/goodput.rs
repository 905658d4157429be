//! The default policy: the most useful work per GPU, with short jobs first and restarts paid for.
//!
//! Each job has a value for each size, which is the product of three things:
//!
//! - **its speed**, relative to that at the size where it uses GPUs most sensibly;
//! - **its weight**, which grows with the number of larger jobs, since all of those wait while it
//!   is in the way. This is shortest-first, softened because speed-ups diminish;
//! - **the share of the near future that it would spend working** and not restarting. Staying at
//!   the present size is free, so a job is only disturbed for a gain that pays for it.
//!
//! GPUs then go, greedily, to whichever step up adds the most value for each GPU it takes.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{Contender, Grants, Policy, Supply, order_by};

/// A job's weight is its rank from the largest, to this power. 1 would be pure shortest-first.
const WEIGHT_EXPONENT: f64 = 0.8;
/// About how many other jobs would be kept waiting by one that took every GPU.
const CLUSTER_PRICE: f64 = 9.6;
/// A restart is charged half as much again as it takes, since a change often brings on another.
const RESTART_MARKUP: f64 = 1.5;
/// Speeds are tilted by size to this power: 2 % for a doubling, which is within the noise of a
/// report. Where sizes cannot be told apart, GPUs that would be idle are thus put to use.
const TILT: f64 = 0.03;
/// A new size is expected to last as long as the job's recent attempts did, within bounds
/// that are multiples of its restart cost. A job that keeps being resized is then left alone.
const HORIZON_RESTARTS: (f64, f64) = (3.0, 100.0);
/// The tenure, in restart costs, of a job that has had too few attempts to tell.
const ASSUMED_TENURE: f64 = 20.0;
const SHORTEST_HORIZON_S: f64 = 60.0;

pub(super) struct Goodput;

impl Policy for Goodput {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let mut grants = Grants::admit(jobs, supply.gpus, &entitled(jobs, supply), |job| job.min);
        let menus = menus(jobs, supply);
        let best_step = |grants: &Grants, job: usize| {
            let may_start = jobs[job].is_known || grants.sizes[job] > 0;
            may_start.then(|| best_step(&menus[job], job, grants.sizes[job], grants.free))?
        };
        let mut steps: BinaryHeap<Step> =
            (0..jobs.len()).filter_map(|job| best_step(&grants, job)).collect();
        while let Some(step) = steps.pop() {
            // If it no longer fits, a smaller step may.
            grants.set(step.job, step.size);
            steps.extend(best_step(&grants, step.job));
        }
        grants.sizes
    }
}

/// The jobs that run whatever their value. Overdue jobs come first, so that none starves. A job
/// that reports nothing cannot be weighed, so it keeps its place in the order of arrival: it gains
/// nothing by its silence, and loses nothing.
fn entitled(jobs: &[Contender], supply: Supply) -> Vec<usize> {
    let order = order_by(jobs, |job| (!job.is_overdue, job.current == 0));
    let by_arrival = Grants::admit(jobs, supply.gpus, &order, |job| job.min);
    let is_entitled = |job: &usize| jobs[*job].is_overdue || !jobs[*job].is_known;
    order.into_iter().filter(|job| by_arrival.sizes[*job] > 0).filter(is_entitled).collect()
}

/// What a job would do at one size.
struct Prospect {
    gpus: u32,
    rate: f64,
    /// Seconds until it finishes.
    left: f64,
    /// What a second of its life costs: its own wait, plus the waits that its GPUs impose.
    cost: f64,
}

/// For each job, its sizes in ascending order, each with its value.
fn menus(jobs: &[Contender], supply: Supply) -> Vec<Vec<(u32, f64)>> {
    let prospects: Vec<Vec<Prospect>> = jobs.iter().map(|job| prospects(job, supply)).collect();
    let bulk = |(job, sizes): (&Contender, &Vec<Prospect>)| {
        least(sizes.iter().map(|size| size.cost * (size.left + job.restart)))
    };
    let bulks: Vec<f64> = jobs.iter().zip(&prospects).map(bulk).collect();
    let mut ranked = bulks.clone();
    ranked.sort_by(f64::total_cmp);

    let menu = |index: usize| {
        let (job, sizes) = (&jobs[index], &prospects[index]);
        let larger = ranked.len() - ranked.partition_point(|other| *other <= bulks[index]);
        let weight = (1.0 + larger as f64).powf(WEIGHT_EXPONENT);
        let unit = least(sizes.iter().map(|size| size.cost / size.rate));
        // A waiting job must start some time, however short it is. So its start weighs no more
        // against it than a long job's would.
        let longest = sizes.iter().map(|size| size.left).fold(0.0, f64::max);
        let unavoidable = match job.current {
            0 => working_share(job, job.min, longest) / working_share(job, job.min, f64::MAX),
            _ => 1.0,
        };
        let value = |size: &Prospect| {
            weight * size.rate * unit * working_share(job, size.gpus, size.left) / unavoidable
        };
        sizes.iter().map(|size| (size.gpus, value(size))).collect()
    };
    (0..jobs.len()).map(menu).collect()
}

fn prospects(job: &Contender, supply: Supply) -> Vec<Prospect> {
    let prospect = |gpus: u32| Prospect {
        gpus,
        rate: job.curve.rate(gpus) * f64::from(gpus).powf(TILT),
        left: job.curve.remaining(gpus).max(1.0),
        cost: 1.0 + CLUSTER_PRICE * f64::from(gpus) / f64::from(supply.installed.max(1)),
    };
    ladder(job, supply).into_iter().map(prospect).collect()
}

/// Of the time that the job would keep this size, the share that is not spent restarting.
fn working_share(job: &Contender, gpus: u32, left: f64) -> f64 {
    let (shortest, longest) = HORIZON_RESTARTS;
    let tenure = job.tenure.unwrap_or(ASSUMED_TENURE * job.restart);
    let horizon = tenure.clamp(shortest * job.restart, longest * job.restart);
    let horizon = horizon.max(SHORTEST_HORIZON_S).min(left);
    let idle = if gpus == job.current { job.restart_left } else { job.restart };
    horizon / (horizon + RESTART_MARKUP * idle)
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::MAX, f64::min)
}

/// The sizes worth considering: any within a node, then half and whole nodes, thinning out.
fn ladder(job: &Contender, supply: Supply) -> Vec<u32> {
    // Until a job has been measured, its author's choice is the best guess there is.
    let trusted = job.preferred.filter(|_| !job.is_known).unwrap_or(job.max).max(job.current);
    let legal = |size: u32| job.min + size.saturating_sub(job.min) / job.step * job.step;
    let top = legal(job.max.min(trusted).min(supply.gpus));
    let node = supply.node_size.max(1);
    let rungs = std::iter::successors(Some(job.min), |&size| {
        let grain = if size < node {
            1
        } else if size < 2 * node {
            node.div_ceil(2)
        } else {
            node
        };
        Some((size + (size / 8).max(1)).next_multiple_of(grain))
    });
    let rungs = rungs.take_while(|size| *size < top).map(legal);
    let mut sizes: Vec<u32> = rungs.chain([top, job.current.clamp(job.min, top)]).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

fn best_step(menu: &[(u32, f64)], job: usize, size: u32, free: u32) -> Option<Step> {
    let value = menu.iter().find(|(gpus, _)| *gpus == size).map_or(0.0, |(_, value)| *value);
    let larger = menu.iter().filter(|(gpus, _)| *gpus > size && *gpus - size <= free);
    let step = |&(to, then): &(u32, f64)| Step {
        gain: (then - value) / f64::from(to - size),
        job,
        size: to,
    };
    larger.map(step).filter(|step| step.gain > 0.0).max()
}

#[derive(PartialEq)]
struct Step {
    /// Value for each GPU.
    gain: f64,
    job: usize,
    size: u32,
}

impl Eq for Step {}

/// Ties go to the older job.
impl Ord for Step {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.gain.total_cmp(&other.gain)).then((other.job, other.size).cmp(&(self.job, self.size)))
    }
}

impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;
    use super::Goodput;

    #[test]
    fn gpus_go_where_they_speed_work_up() {
        check(&Goodput, 8, "1,1,8 poor work=9000; 1,1,8 linear work=90000", &[2, 6]);
        check(&Goodput, 8, "1,1,8 linear work=9000; 1,1,8 poor work=90000", &[8, 0]);
        check(&Goodput, 8, "1,1,8 poor work=9000 now=4", &[4]);
    }

    #[test]
    fn a_short_job_goes_before_a_long_one() {
        check(&Goodput, 4, "4,4,4 work=90000 now=4; 4,4,4 work=900", &[0, 4]);
        check(&Goodput, 1, "1,1,1 work=90000; 1,1,1 work=30", &[0, 1]);
    }

    #[test]
    fn a_job_grows_only_if_that_pays_for_its_restart() {
        check(&Goodput, 8, "1,4,8 good work=9000 now=4", &[8]);
        check(&Goodput, 8, "1,4,8 good work=9000 now=7", &[7]);
        check(&Goodput, 8, "1,4,8 good work=100 now=4", &[4]);
    }

    #[test]
    fn a_job_that_keeps_being_resized_needs_a_larger_gain() {
        check(&Goodput, 8, "1,4,8 good work=9000 now=5 tenure=3000", &[8]);
        check(&Goodput, 8, "1,4,8 good work=9000 now=5 tenure=100", &[5]);
    }

    #[test]
    fn an_overdue_job_runs_however_long_it_is() {
        check(&Goodput, 4, "4,4,4 work=90000 overdue; 4,4,4 work=900 now=4", &[4, 0]);
    }

    #[test]
    fn jobs_that_report_nothing_keep_their_order_and_evict_nobody() {
        check(&Goodput, 4, "4,4,4 silent work=90000; 1,1,1 silent work=10", &[4, 0]);
        check(&Goodput, 4, "4,4,4 work=90000 now=4; 4,4,4 silent work=10", &[4, 0]);
        check(&Goodput, 8, "2,8,8 silent now=8; 4,4,4 silent", &[4, 4]);
    }
}
