//! Shortest remaining job first, by the work left on one GPU. Long jobs can starve.

use super::{Contender, Grants, Policy, Supply, order_by};

pub(super) struct Srjf;

impl Policy for Srjf {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        Grants::admit(jobs, supply.gpus, &order_by(jobs, Contender::work), |job| job.min).sizes
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::Srjf, 4, "2,2,4 work=900; 2,2,4 work=100; 2,2,4 work=500", &[0, 2, 2]);
        check(&super::Srjf, 4, "1,1,4 work=900; 3,3,4 work=100; 2,2,4 work=200", &[1, 3, 0]);
    }
}
