//! What a loss costs. Here a save takes 10 s, and a start 40 s.

use godwit_events::policy::PolicyName;
use godwit_events::units::Span;
use godwit_simulator::spot::{self, Comparison, Terms, Trace};
use godwit_simulator::{Error, GpuTime};

use crate::toy::{Toy, assert_near, assert_refused, policy};

/// One machine gives way to another at 400 s.
const SWAP: &str = "0,add,a\n400000,remove,a\n400000,add,b\n86400000,remove,b";

/// The job takes 1,600 s on one GPU, and 400 s on four.
fn compare(trace: &str, name: PolicyName, notice_s: u64) -> Result<Comparison, Error> {
    let toy = Toy::new();
    let trace = Trace::read(&toy.write("spot.csv", trace))?;
    let terms = Terms { notice: Span::from_secs(notice_s), live_resize: Span::from_secs(30) };
    spot::run(&toy.jobs("a,0,toy,4,8"), &trace, &policy(name), terms)
}

#[track_caller]
fn assert_spent(spent: GpuTime, [useful, redone, saving, restarting]: [f64; 4]) {
    assert_near(spent.useful_gpu_s, useful);
    assert_near(spent.redone_gpu_s, redone);
    assert_near(spent.saving_gpu_s, saving);
    assert_near(spent.restarting_gpu_s, restarting);
}

#[test]
fn a_notice_saves_the_work_if_the_save_fits_in_it() {
    let spent = |notice_s| {
        let comparison = compare(SWAP, PolicyName::Fifo, notice_s).unwrap();
        comparison.godwit.figures.gpu_time
    };
    let [warned, rushed, unwarned] = [120, 8, 0].map(spent);
    assert_near(warned.redone_gpu_s, 0.0);
    assert_near(warned.restarting_gpu_s, 80.0);
    assert!(warned.saving_gpu_s >= 10.0, "{warned:?}");
    assert_near(rushed.redone_gpu_s, 352.0);
    assert_near(unwarned.redone_gpu_s, 360.0);
    [warned, rushed, unwarned].iter().for_each(|spent| assert_near(spent.useful_gpu_s, 1600.0));
}

#[test]
fn a_job_whose_node_goes_with_its_last_step_runs_again() {
    let trace = "0,add,a\n450000,remove,a\n450000,add,b\n86400000,remove,b";
    let baseline = compare(trace, PolicyName::Fifo, 0).unwrap().baseline.figures;
    assert_spent(baseline.gpu_time, [1600.0, 4.0 * 200.0, 40.0, 320.0]);
}

#[test]
fn the_baseline_ignores_the_notice_and_goes_back_to_its_last_epoch() {
    // Its first epoch ends at 240 s, and is saved by 250 s. The loss is found at 410 s.
    let Comparison { godwit, baseline, waste_ratio, .. } =
        compare(SWAP, PolicyName::ElasticFifo, 120).unwrap();
    assert_spent(baseline.figures.gpu_time, [1600.0, 4.0 * 150.0, 4.0 * 10.0, 4.0 * 80.0]);
    assert_near(baseline.figures.mean_jct_s, 410.0 + 40.0 + 200.0);
    assert_spent(godwit.figures.gpu_time, [1600.0, 0.0, 4.0 * 10.0, 4.0 * 80.0]);
    assert_near(waste_ratio, 360.0 / 960.0);
}

#[test]
fn the_baseline_loses_no_work_when_it_resizes() {
    let baseline = compare("0,add,a\n100000,add,b", PolicyName::Fifo, 0).unwrap().baseline.figures;
    assert_near(baseline.restarts_per_job, 1.0);
    assert_near(baseline.gpu_time.redone_gpu_s, 0.0);
    assert_near(baseline.gpu_time.restarting_gpu_s, 4.0 * 40.0 + 8.0 * 30.0);
}

#[test]
fn the_rest_of_a_gang_stalls_until_the_lease_runs_out() {
    let trace = "0,add,a\n0,add,b\n100000,remove,b\n86400000,remove,a";
    let baseline = compare(trace, PolicyName::Fifo, 0).unwrap().baseline.figures;
    assert_near(baseline.gpu_time.stalled_gpu_s, 4.0 * 10.0);
}

#[test]
fn the_trace_repeats_and_a_machine_may_outlast_a_lap() {
    // Machine b stands in for a in the next lap, so the losses come every 1,000 s.
    let trace = "0,add,a\n900000,remove,a\n900000,add,b\n1000000,add,c\n1000000,remove,c";
    let figures = compare(trace, PolicyName::Fifo, 60).unwrap().godwit.figures;
    assert_near(figures.restarts_per_job, 1.0);
    let gaps = compare("0,add,a\n600000,remove,a", PolicyName::Fifo, 60).unwrap().godwit.figures;
    assert_near(gaps.restarts_per_job, 3.0);
}

#[test]
fn a_trace_that_is_too_short_to_repeat_is_refused() {
    assert_refused(compare("0,add,a\n600,remove,a", PolicyName::Fifo, 0), &["milliseconds"]);
}
