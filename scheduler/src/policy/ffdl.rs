//! The FfDL optimiser (Saxena et al., MASCOTS 2020), without its choice of batch size: the oldest
//! jobs that fit all run, at the sizes with the greatest sum of speed-ups. It is a knapsack.

use super::{Contender, Grants, Policy, Supply, oldest_first};

pub(super) struct Ffdl;

impl Policy for Ffdl {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let Grants { mut sizes, free, .. } =
            Grants::admit(jobs, supply.gpus, &oldest_first(jobs), |job| job.min);
        let elastic: Vec<usize> =
            (0..jobs.len()).filter(|job| jobs[*job].grown(sizes[*job]).is_some()).collect();
        let wanted: u32 = elastic.iter().map(|job| jobs[*job].max - jobs[*job].min).sum();
        let spare = free.min(wanted) as usize;

        // best[n]: the greatest sum that the jobs so far reach with n GPUs above their minimums.
        let mut best = vec![0.0; spare + 1];
        let mut choices = Vec::new();
        for job in elastic.iter().map(|job| &jobs[*job]) {
            let extras = (0..=spare.min((job.max - job.min) as usize)).step_by(job.step as usize);
            let options: Vec<_> = extras.map(|n| (n, job.speedup(job.min + n as u32))).collect();
            let choose = |budget: usize| {
                let affordable = options.iter().take_while(|(extra, _)| *extra <= budget);
                let sums =
                    affordable.map(|(extra, speedup)| (speedup + best[budget - extra], *extra));
                sums.fold((f64::MIN, 0), |best, other| if other.0 > best.0 { other } else { best })
            };
            let (sums, extras): (Vec<f64>, Vec<usize>) = (0..=spare).map(choose).unzip();
            best = sums;
            choices.push(extras);
        }
        let mut budget = spare;
        for (job, extras) in elastic.iter().zip(&choices).rev() {
            sizes[*job] += extras[budget] as u32;
            budget -= extras[budget];
        }
        sizes
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::Ffdl, 8, "1,1,8 good; 1,1,8 poor; 1,1,3 linear", &[4, 1, 3]);
        check(&super::Ffdl, 2, "1,1,4 poor; 1,1,4 good; 1,1,4 linear", &[1, 1, 0]);
        check(&super::Ffdl, 4, "2,2,4 poor; 1,1,4 linear", &[2, 2]);
        check(&super::Ffdl, 0, "1,1,4", &[0]);
    }
}
