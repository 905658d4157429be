//! AFS-L (Hwang et al., NSDI 2021): each spare GPU goes to the winner of pairwise contests, in
//! which the shorter job wins unless the longer one would gain clearly more.

use super::{Contender, Grants, Policy, Supply, order_by};

pub(super) struct AfsL;

impl Policy for AfsL {
    fn sizes(&self, jobs: &[Contender], supply: Supply) -> Vec<u32> {
        let order = order_by(jobs, |job| length(job, job.min));
        let mut grants = Grants::admit(jobs, supply.gpus, &order, |job| job.min);
        loop {
            let entry = |job: usize| (&jobs[job], grants.sizes[job]);
            let winner =
                (0..jobs.len()).filter(|job| grants.can_grow(*job)).reduce(|champion, rival| {
                    if keeps_title(entry(champion), entry(rival)) { champion } else { rival }
                });
            let Some(winner) = winner else { return grants.sizes };
            grants.grow(winner);
        }
    }
}

fn length(job: &Contender, size: u32) -> f64 {
    job.work() / job.speedup(size)
}

fn keeps_title(champion: (&Contender, u32), rival: (&Contender, u32)) -> bool {
    let champion_is_shorter = length(champion.0, champion.1) <= length(rival.0, rival.1);
    let (short, long) = if champion_is_shorter { (champion, rival) } else { (rival, champion) };
    let gain = |(job, size): (&Contender, u32)| {
        let (before, after) = (job.speedup(size), job.speedup(size + job.step));
        ((after - before) / f64::from(job.step), before, after)
    };
    // The denominators differ on purpose: that is what favours the shorter job.
    let ((short_gain, short_before, _), (long_gain, _, long_after)) = (gain(short), gain(long));
    (short_gain / short_before > long_gain / long_after) == champion_is_shorter
}

#[cfg(test)]
mod tests {
    use super::super::examples::check;

    #[test]
    fn worked_examples() {
        check(&super::AfsL, 8, "1,1,8 poor work=1000; 1,1,8 good work=8000", &[3, 5]);
        let jobs = "1,1,4 good work=900; 1,1,4 good work=100; 1,1,4 good work=500";
        check(&super::AfsL, 2, jobs, &[0, 1, 1]);
        check(&super::AfsL, 2, "1,1,4 linear work=100; 1,1,4 linear work=900", &[1, 1]);
        check(&super::AfsL, 3, "2,2,4 good work=100; 2,2,4 good work=900", &[3, 0]);
    }
}
