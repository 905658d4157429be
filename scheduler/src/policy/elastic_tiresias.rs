//! Elastic Tiresias (after Wu et al., arXiv 1909.11985): Tiresias, squeezing demoted jobs when
//! many wait, and giving what is left to whichever job it speeds up most.

use super::{Contender, Policy, Supply, tiresias};

/// With more jobs waiting than this, demoted jobs are cut to their minimum.
const CROWD: usize = 10;

pub(super) struct ElasticTiresias;

impl Policy for ElasticTiresias {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let (mut grants, mut candidates) = tiresias::admit(jobs, supply);
        if grants.sizes.iter().filter(|size| **size == 0).count() > CROWD {
            for (index, job) in jobs.iter().enumerate() {
                if job.standing.is_demoted && grants.sizes[index] > 0 {
                    grants.set(index, job.min);
                }
            }
        }
        loop {
            let next = |index: usize| match grants.sizes[index] {
                0 => Some(jobs[index].min).filter(|min| *min <= grants.free),
                size => jobs[index].grown(size).filter(|_| grants.can_grow(index)),
            };
            candidates.retain(|index| next(*index).is_some());
            let offers = candidates.iter().filter_map(|&index| {
                let (job, size, next) = (&jobs[index], grants.sizes[index], next(index)?);
                Some((
                    (job.speedup(next) - job.speedup(size)) / f64::from(next - size),
                    index,
                    next,
                ))
            });
            match offers.reduce(|best, other| if other.0 > best.0 { other } else { best }) {
                Some((gain, index, next)) if gain > 0.0 => grants.set(index, next),
                _ => return grants.sizes,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        let policy = &super::ElasticTiresias;
        check(policy, 8, "1,2,8 good started=0; 1,2,8 poor started=10", &[6, 2]);
        check(policy, 6, "1,4,8 good started=0; 1,4,8 poor", &[5, 1]);
        check(policy, 5, "2,4,8 good", &[5]);
        let crowd = "; 1,6,8 good".repeat(11);
        let jobs = format!("1,4,8 good demoted started=0; 1,4,8 good started=10{crowd}");
        check(policy, 8, &jobs, &[1, 4, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}
