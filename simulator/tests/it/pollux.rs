//! The clock, the step times and the figures.

use godwit_events::policy::PolicyName::{self, Goodput, Tiresias};
use godwit_events::units::Span;
use godwit_simulator::pollux::{self, Batch};
use godwit_simulator::{Figures, Pacing};

use crate::toy::{HEADER, Toy, assert_near, assert_refused, policy};

const TICKS: Pacing = Pacing::Ticks(Span::from_secs(60));

fn figures(rows: &str, name: PolicyName) -> Figures {
    pollux::run(&Toy::new().jobs(rows), &pollux::settings(name), TICKS).unwrap().figures
}

#[test]
fn a_job_waits_for_the_tick_and_its_start_and_then_trains() {
    for (gpus, batch, training_s) in [
        (1, 8, 1600.0),
        (4, 8, 400.0),
        // 8 passes of 0.8 s do the work of 8 steps.
        (1, 64, 1600.0),
        // On two nodes, 0.2 + 0.1 s for a batch that is rounded up to 12.
        (6, 8, 400.0),
        // Eight nodes lie between the 4 and the 16 that were measured: 0.2 + 0.7 s. Each epoch
        // takes 112.5 s, and the half goes to the even second.
        (32, 64, 224.0),
    ] {
        let figures = figures(&format!("a,10,toy,{gpus},{batch}"), Tiresias);
        assert_near(figures.mean_jct_s, 50.0 + 30.0 + training_s);
        assert_near(figures.makespan_s, 60.0 + 30.0 + training_s);
        assert_near(figures.gpu_time.useful_gpu_s, f64::from(gpus) * training_s);
        assert_near(figures.wasted_gpu_s, f64::from(gpus) * 30.0);
    }
}

#[test]
fn with_no_ticks_a_job_starts_when_it_arrives() {
    let jobs = Toy::new().jobs("a,7,toy,1,8");
    let figures = pollux::run(&jobs, &policy(PolicyName::Fifo), Pacing::Events).unwrap().figures;
    assert_near(figures.mean_jct_s, 1630.0);
    assert_near(figures.worst_slowdown, 1.0);
}

#[test]
fn gpus_that_are_freed_between_ticks_wait_for_the_next() {
    // Each takes the whole cluster for 430 s: from 60 to 490, and from 540 to 970.
    let figures = figures("a,0,toy,64,64\nb,0,toy,64,64", Tiresias);
    assert_near(figures.mean_jct_s, 730.0);
    assert_near(figures.p99_jct_s, 490.0 + 0.99 * 480.0);
    assert_near(figures.worst_slowdown, 970.0 / 430.0);
}

#[test]
fn a_preemption_happens_within_its_tick_and_loses_nothing() {
    let mut settings = pollux::settings(Tiresias);
    settings.tiresias_threshold = Span::from_secs(64 * 240);
    // a runs from 60 to 300, b until 540, and a until 760. b goes on from 780 to 1,000.
    let jobs = Toy::new().jobs("a,0,toy,64,64\nb,0,toy,64,64");
    let figures = pollux::run(&jobs, &settings, TICKS).unwrap().figures;
    assert_near(figures.mean_jct_s, 880.0);
    assert_near(figures.restarts_per_job, 1.0);
    assert_near(figures.gpu_time.redone_gpu_s, 0.0);
}

#[test]
fn a_job_that_adapts_its_batch_takes_the_best() {
    // Batch 64 on 8 GPUs does 8 steps' work in 0.9 s, where batch 8 does one in 0.2 s.
    let jobs = Toy::new().read(format!("{HEADER}a,0,toy,8,8"), Batch::Adaptive).unwrap();
    let adaptive = pollux::run(&jobs, &pollux::settings(Tiresias), TICKS).unwrap().figures;
    assert!((adaptive.mean_jct_s - (90.0 + 225.0)).abs() <= 1.0, "{adaptive:?}");
    assert_near(figures("a,0,toy,8,8", Tiresias).mean_jct_s, 90.0 + 400.0);
}

#[test]
fn the_default_policy_grows_a_job_that_has_the_cluster_to_itself() {
    assert!(figures("a,0,toy,1,32", Goodput).worst_slowdown < 0.5);
}

#[test]
fn a_job_that_would_run_for_years_is_an_error() {
    let toy = Toy::new();
    toy.write("traces/toy/placements.csv", "placement,local_bsz,step_time,sync_time\n1,8,1e6,0");
    let daily = Pacing::Ticks(Span::from_secs(86_400));
    let outcome = pollux::run(&toy.jobs("slow,0,toy,1,8"), &policy(Goodput), daily);
    assert_refused(outcome, &["jobs: job \"slow\" cannot finish", "30d"]);
}
