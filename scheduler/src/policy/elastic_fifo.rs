//! FIFO, with the spare GPUs spread evenly over the jobs that run. Speed is ignored.

use super::{Contender, Grants, Policy, Supply, oldest_first};

pub(super) struct ElasticFifo;

impl Policy for ElasticFifo {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let order = oldest_first(jobs);
        Grants::admit(jobs, supply.gpus, &order, |job| job.min).spread(&order).sizes
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::ElasticFifo, 8, "1,1,8; 2,2,3; 1,1,2", &[3, 3, 2]);
        check(&super::ElasticFifo, 8, "1,1,8; 1,1,8; 1,1,8", &[3, 3, 2]);
        check(&super::ElasticFifo, 4, "2,2,4; 3,3,4", &[4, 0]);
    }
}
