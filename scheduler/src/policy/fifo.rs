//! Oldest first, each at its minimum. A small job passes one that does not fit, and gives way
//! again once that one does.

use super::{Contender, Grants, Policy, Supply, oldest_first};

pub(super) struct Fifo;

impl Policy for Fifo {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        Grants::admit(jobs, supply.gpus, &oldest_first(jobs), |job| job.min).sizes
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::Fifo, 8, "2,4,8; 4,4,4; 4,4,8; 1,1,2", &[2, 4, 0, 1]);
        check(&super::Fifo, 4, "1,2,4; 1,2,4", &[1, 1]);
    }
}
