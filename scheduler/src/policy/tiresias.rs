//! Tiresias (Gu et al., NSDI 2019): jobs that have had little service go first, which favours
//! short jobs without knowing any length. Each runs at its preferred size or not at all.

use super::{Contender, Grants, Policy, Supply, order_by};

pub(super) struct Tiresias;

impl Policy for Tiresias {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        admit(jobs, supply).0.sizes
    }

    fn floor(&self, min: u32, preferred: Option<u32>) -> u32 {
        preferred.unwrap_or(min)
    }
}

/// The grants, and the order that they were made in.
pub(super) fn admit(jobs: &[Contender], supply: Supply) -> (Grants<'_>, Vec<usize>) {
    let order = order_by(jobs, |job| job.standing);
    let size = |job: &Contender| job.preferred.unwrap_or(job.min).min(job.max);
    (Grants::admit(jobs, supply.gpus, &order, size), order)
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        let jobs = "1,4,8 demoted started=0; 1,4,8 started=50; 1,2,8; 1,2,8 demoted started=10";
        check(&super::Tiresias, 8, jobs, &[0, 4, 2, 2]);
        check(&super::Tiresias, 4, "1,4,8; 1,2,8 started=20; 1,2,8 started=10", &[0, 2, 2]);
    }
}
