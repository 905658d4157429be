//! SRJF, with the spare GPUs spread evenly over the jobs that run, the shortest first.

use super::{Contender, Grants, Policy, Supply, order_by};

pub(super) struct ElasticSrjf;

impl Policy for ElasticSrjf {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let order = order_by(jobs, Contender::work);
        Grants::admit(jobs, supply.gpus, &order, |job| job.min).spread(&order).sizes
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::ElasticSrjf, 8, "1,1,8 work=900; 1,1,8 work=100; 1,1,8 work=500", &[2, 3, 3]);
        check(&super::ElasticSrjf, 8, "2,2,8 work=900; 1,1,2 work=100", &[6, 2]);
        check(&super::ElasticSrjf, 4, "2,2,2 work=100; 1,1,4 work=900", &[2, 2]);
    }
}
