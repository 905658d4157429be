//! Tenants on one cluster. Each job here takes 30 s to start.
//!
//! The job types all do one step a second on a GPU. `solo` gains nothing by sharing a card. Two of
//! `calm` keep 0.9 of their speed, and two of `busy` 0.6; together `calm` keeps 0.5 and `busy` 0.8.

use godwit_events::policy::PolicyName::Goodput;
use godwit_simulator::mix::{Comparison, Mix, Row};
use godwit_simulator::{Error, report};
use serde_json::{Value, json};

use crate::toy::{Toy, assert_near, assert_refused};

fn throughputs() -> Value {
    json!({"v100": {
        "('solo', 1)": {"null": 1, "('solo', 1)": [0.5, 0.5]},
        "('solo', 4)": {"null": 2},
        "('calm', 1)": {"null": 1, "('calm', 1)": [0.9, 0.9], "('busy', 1)": [0.5, 0.8]},
        "('busy', 1)": {"null": 1, "('busy', 1)": [0.6, 0.6], "('calm', 1)": [0.8, 0.5]},
    }})
}

/// The type, steps, arrival and GPUs of each job.
type Jobs<'a> = &'a [(&'a str, u32, u32, u32)];

fn trace(jobs: Jobs) -> String {
    let line = |(kind, steps, at, gpus): &_| {
        format!("{kind}\ttrain --lr 1,2\t-n\t1\t{steps}\t{at}.000000\t{gpus}\n")
    };
    jobs.iter().map(line).collect()
}

/// The load is so high that each tenant is guaranteed only the nodes that its largest job needs.
fn read(throughputs: &str, traces: &[String]) -> Result<Mix, Error> {
    let toy = Toy::new();
    let file = |(name, text)| toy.write(&format!("{name}.trace"), text);
    let traces: Vec<_> = ('a'..).zip(traces).map(file).collect();
    Mix::gavel(&toy.write("speeds.json", throughputs), &traces, 1000.0)
}

fn run(mix: &Mix) -> Comparison {
    mix.compare(&mix.settings(Goodput)).unwrap()
}

/// Godwit, Godwit with whole cards, static partitioning, round-robin and first-come-first-served.
fn rows(tenants: &[Jobs]) -> [Row; 5] {
    let traces: Vec<_> = tenants.iter().copied().map(trace).collect();
    let mix = read(&throughputs().to_string(), &traces).unwrap();
    let mut settings = mix.settings(Goodput);
    settings.set("interval", "60s").unwrap();
    mix.compare(&settings).unwrap().rows.try_into().unwrap()
}

fn total_wait(row: &Row, jobs: u32) -> f64 {
    row.mean_wait_s * f64::from(jobs)
}

#[test]
fn with_room_for_all_every_row_has_the_same_figures() {
    // Eight GPUs were not measured, so they go twice as fast as four: 100 s. The other job has
    // done 170 of its 300 steps when the last arrives.
    let rows = rows(&[&[("solo", 400, 0, 8)], &[("solo", 300, 0, 1), ("solo", 10, 200, 1)]]);
    for row in &rows {
        let kept = 8.0 * 100.0 + 170.0;
        assert!((row.useful_utilisation - kept / (16.0 * 200.0)).abs() < 1e-6, "{row:?}");
        assert_near(row.mean_wait_s, 0.0);
        assert!((row.mean_jct_s - (130.0 + 330.0 + 40.0) / 3.0).abs() < 0.01, "{row:?}");
        assert_eq!((row.small.unwrap().jobs, row.large.unwrap().jobs), (2, 1));
        let (a, b): (f64, f64) = (100.0 / 130.0, 170.0 / 200.0);
        assert_near(100.0 * row.worst_share_received, 100.0 * a);
        assert_near(1000.0 * row.fairness, 1000.0 * (a + b).powi(2) / (2.0 * (a * a + b * b)));
    }
}

#[test]
fn only_static_partitioning_leaves_an_absent_tenants_gpus_idle() {
    let both = [("solo", 400, 0, 8); 2];
    let [godwit, _, fixed, turns, fcfs] = rows(&[&both, &[("solo", 10, 1000, 1)]]);
    [godwit, turns, fcfs].iter().for_each(|row| assert_near(row.mean_wait_s, 0.0));
    assert_near(total_wait(&fixed, 3), 130.0);
    assert_near(fixed.large.unwrap().p95_wait_s, 0.95 * 130.0);
    // It was owed both nodes while it had two jobs, and then one.
    assert_near(fixed.worst_share_received, 1600.0 / (16.0 * 130.0 + 8.0 * 130.0));
}

#[test]
fn a_job_that_does_not_fit_is_passed_except_under_fcfs() {
    let jobs = [("solo", 200, 0, 4), ("solo", 400, 1, 8), ("solo", 10, 2, 1)];
    let [_, _, fixed, turns, fcfs] = rows(&[&jobs]);
    [fixed, turns].iter().for_each(|row| assert_near(total_wait(row, 3), 129.0));
    assert_near(total_wait(&fcfs, 3), 129.0 + 258.0);
}

#[test]
fn round_robin_serves_the_next_tenant_before_an_older_job() {
    let first = [("solo", 400, 0, 8); 4];
    let [.., turns, fcfs] = rows(&[&first, &[("solo", 400, 1, 8)]]);
    assert_near(turns.tenants[1].mean_wait_s, 129.0);
    assert_near(fcfs.tenants[1].mean_wait_s, 259.0);
}

#[test]
fn godwit_takes_back_a_guarantee_and_the_time_out_counts_as_waiting() {
    let borrower = [("solo", 8000, 0, 8); 2];
    let [godwit, _, _, turns, _] = rows(&[&borrower, &[("solo", 1200, 500, 8)]]);
    assert_near(turns.tenants[1].mean_wait_s, 1530.0);
    assert!(godwit.tenants[1].mean_wait_s <= 70.0, "{godwit:?}");
    // The borrower's job was started at once, and later stood aside for the owner's 330 s.
    assert_near(2.0 * godwit.tenants[0].mean_wait_s, 330.0);
    assert_near(godwit.restarts_per_job, 1.0 / 3.0);
}

/// The mean completion time of jobs that arrive together, when only one card is free.
fn on_one_card(sharers: &[(&str, u32)]) -> [f64; 2] {
    // Seven GPUs do 3.5 steps a second, so this one ends at 2,030 s.
    let mut jobs = vec![("solo", 7000, 0, 7)];
    jobs.extend(sharers.iter().map(|(kind, steps)| (*kind, *steps, 10, 1)));
    let [godwit, whole, ..] = rows(&[&jobs]);
    let count = sharers.len() as f64;
    [godwit, whole].map(|row| (row.mean_jct_s * (count + 1.0) - 2030.0) / count)
}

#[test]
fn jobs_on_one_card_are_slowed_as_measured_and_only_while_they_share_it() {
    // Busy is done after 100 s. Calm has then done 50 steps, and does the rest at full speed.
    let [shared, whole] = on_one_card(&[("busy", 80), ("calm", 150)]);
    assert_near(shared, (130.0 + 230.0) / 2.0);
    assert_near(whole, (110.0 + 110.0 + 180.0) / 2.0);
    // Each of two neighbours adds a ninth to the time of a step.
    let [shared, _] = on_one_card(&[("calm", 90); 3]);
    assert_near(shared, 30.0 + 110.0);
}

#[test]
fn the_scheduler_hears_which_jobs_are_heavy_and_parts_them() {
    let pair = |kind| {
        let [godwit, ..] = rows(&[&[(kind, 4000, 0, 1), (kind, 4000, 1, 1)]]);
        godwit
    };
    // Side by side they would take 6,667 s.
    assert!(pair("busy").mean_jct_s < 4300.0, "{:?}", pair("busy"));
    assert_near(pair("calm").restarts_per_job, 0.0);
}

#[test]
fn work_that_is_later_thrown_away_is_not_useful() {
    // On each node the borrower has a job that can save, and four quarters that cannot. Those
    // keep three quarters of their speed.
    let borrower = [&[("solo", 12_000, 0, 7); 2][..], &[("calm", 2000, 1, 1); 8]].concat();
    let [godwit, ..] = rows(&[&borrower, &[("solo", 400, 1001, 8)]]);
    assert_near(11.0 * godwit.restarts_per_job, 5.0);
    assert_near(godwit.useful_utilisation * 16.0 * 1001.0, 14.0 * 971.0 + 0.75 * 970.0);
}

#[test]
fn a_seed_decides_the_built_in_mix_and_godwit_leads_on_it() {
    let small = |seed| run(&Mix::built_in(seed, 10, 0.9)).rows;
    let first = small(3);
    assert_eq!(small(3), first);
    assert_ne!(small(4), first);

    let mix = Mix::built_in(1, 300, 0.9);
    let mut settings = mix.settings(Goodput);
    settings.set("interval", "30s").unwrap();
    let comparison = mix.compare(&settings).unwrap();
    assert!((comparison.load - 0.9).abs() < 0.02, "{}", comparison.load);
    let [godwit, _, baselines @ ..] = &comparison.rows[..] else { panic!("{comparison:?}") };
    for other in baselines {
        assert!(godwit.useful_utilisation > other.useful_utilisation, "{godwit:?}\n{other:?}");
        assert!(godwit.mean_wait_s < other.mean_wait_s, "{godwit:?}\n{other:?}");
    }
}

#[test]
fn a_mix_of_one_job_has_figures_that_are_numbers() {
    let comparison = run(&Mix::built_in(1, 1, 0.9));
    let page = report::html("", &[], Some(&comparison));
    assert!(page.contains("exclusive-fcfs") && !page.contains("NaN"), "{page}");
    let absent = |row: &Row| row.small.is_none() != row.large.is_none();
    assert!(comparison.rows.iter().all(|row| absent(row) && row.fairness == 1.0), "{comparison:?}");
}

#[test]
fn the_cluster_is_sized_for_the_load_and_divided_by_work() {
    let toy = Toy::new();
    // Over 1,000 s, 24,000 and 8,000 GPU-seconds.
    let first = toy.write("big team.trace", trace(&[("solo", 12_000, 0, 4)]));
    let second = toy.write("a.trace", trace(&[("solo", 4000, 1000, 4)]));
    let speeds = toy.write("speeds.json", throughputs().to_string());
    let comparison = run(&Mix::gavel(&speeds, &[first.clone(), second], 0.5).unwrap());
    let tenants = comparison.rows[0].tenants.iter().map(|it| (it.name.as_str(), it.guarantee));
    assert_eq!(Vec::from_iter(tenants), [("a", 16), ("big-team", 48)]);
    assert_near(comparison.load, 0.5);
    assert_refused(Mix::gavel(&speeds, &[first.clone(), first], 0.5), &["second file"]);
}

#[test]
fn ordinary_variation_changes_nothing() {
    let figures = |speeds: &str, trace: String| run(&read(speeds, &[trace]).unwrap()).rows;
    let speeds = throughputs().to_string();
    let plain = trace(&[("calm", 20, 0, 1), ("solo", 40, 5, 8)]);
    let expected = figures(&speeds, plain.clone());
    let header = "Job Type\tcommand\tstep_flag\tneeds_data\ttotalSteps\tarrival\tGPUs";
    for file in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n\r\n")),
        plain.replace('\t', " ; ").to_uppercase(),
        plain.lines().rev().collect::<Vec<_>>().join("\n"),
        format!("Week 1\n{header}\n{plain}"),
    ] {
        assert_eq!(figures(&speeds, file.clone()), expected, "{file:?}");
    }
    let shouted = format!("\u{feff}{:#}", throughputs()).to_uppercase().replace('\n', "\r\n");
    assert_eq!(figures(&shouted, plain), expected);
}

#[test]
fn bad_files_are_refused_with_the_place_and_the_fix() {
    let (speeds, good) = (throughputs().to_string(), trace(&[("solo", 10, 5, 1)]));
    for (row, words) in [
        ("gpt\tc\t-n\t1\t10\t5\t1", "job_type is \"gpt\""),
        ("solo\tc\t-n\t1\t0\t5\t1", "total_steps is \"0\""),
        ("solo\tc\t-n\t1\t4000000000\t5\t1", "over a year"),
        ("solo\tc\t-n\t1\t10\t-5\t1", "arrival is \"-5\""),
        ("solo\tc\t-n\t1\t10\t5\t0.5", "gpus is \"0.5\""),
        ("solo\tc\t-n\t1\t10\t5\t2000", "from 1 to 1024"),
        ("solo\tc\t-n\t1\t10\t5", "gpus is missing"),
        ("solo\tc\t-n\t1\t10\t5\t1\t1", "more than 7 values"),
    ] {
        assert_refused(read(&speeds, &[format!("{good}{row}")]), &["a.trace:2: ", words]);
    }
    let lacking = format!("job_type\tcommand\tstep_flag\tneeds_data\ttotal_steps\tgpus\n{good}");
    assert_refused(read(&speeds, &[lacking]), &["a.trace:1: there is no column arrival"]);
    assert_refused(read(&speeds, &[trace(&[("solo", 10, 0, 1)])]), &["arrive within 0 s"]);
    for (file, words) in [
        ("{\n[".into(), "speeds.json:2: not JSON"),
        (speeds.replace("v100", "k80"), "no table named v100"),
        (speeds.replace("('solo', 4)", "solo"), "\"solo\": write a job type and its GPUs"),
        (speeds.replace("('solo', 4)", "('Solo',1)"), "listed twice"),
        (speeds.replace("\"null\":2", "\"null\":0"), "above 0"),
        (speeds.replace("[0.9,0.9]", "[-1,0.9]"), "beside \"('calm', 1)\": write its speed"),
        (speeds.replace("('solo', 1)", "('solo', 2)"), "measured only on more"),
    ] {
        assert_refused(read(&file, std::slice::from_ref(&good)), &[words]);
    }
}
