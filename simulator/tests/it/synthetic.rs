//! The built-in workload, and the report.

use godwit_events::policy::PolicyName;
use godwit_events::units::Span;
use godwit_simulator::synthetic::Workload;
use godwit_simulator::{Pacing, Summary, report};

use crate::toy::policy;

fn run(seed: u64, names: &[PolicyName], pacing: Pacing) -> Vec<Summary> {
    let policies: Vec<_> = names.iter().copied().map(policy).collect();
    Workload::new(seed, 12).run(&policies, pacing).unwrap()
}

#[test]
fn a_seed_decides_everything() {
    let figures = |seed| run(seed, &[PolicyName::Goodput], Pacing::Events)[0].figures;
    let first = figures(3);
    assert_eq!(figures(3), first);
    assert_ne!(figures(4), first);
}

#[test]
fn every_policy_finishes_every_job_and_loses_no_work_to_its_own_moves() {
    for pacing in [Pacing::Events, Pacing::Ticks(Span::from_secs(60))] {
        for summary in run(3, PolicyName::ALL, pacing) {
            assert_eq!(summary.workloads[0].jobs, 12);
            assert!(summary.figures.gpu_time.redone_gpu_s < 0.01, "{:?}", summary.workloads);
        }
    }
}

#[test]
fn the_report_has_its_plots_and_keeps_text_as_text() {
    let mut summaries = run(3, &[PolicyName::Fifo, PolicyName::Tiresias], Span(60_000).into());
    summaries[0].policy = "<script>&\u{1b}".into();
    summaries[0].workloads[0].name = "<script>".into();
    let (page, bars) = (report::html("<script>", &summaries, None), report::jct_bars(&summaries));
    assert_eq!(page.matches("<svg ").count(), 3);
    assert!(page.contains(&bars) && bars.contains(">&lt;script&gt;&amp;<"), "{bars}");
    assert!(bars.contains(&report::row(&summaries[1].figures)[0]), "{bars}");
    assert!(["<script", "NaN", "inf"].iter().all(|word| !page.contains(word)), "{page}");
}
