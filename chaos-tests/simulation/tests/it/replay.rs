//! A seed reproduces its run exactly.

use std::collections::BTreeSet;

use crate::simulate;

#[test]
fn a_seed_gives_the_same_trace_in_every_process_and_another_seed_does_not() {
    let mut digests = BTreeSet::new();
    for seed in 1..=5 {
        let trace = || simulate(&format!("--seed {seed} --trace")).stdout;
        let (first, second) = (trace(), trace());
        assert!(first.contains("JobFinished") && first.contains("FAULT"), "{first}");
        let difference = first.lines().zip(second.lines()).find(|(one, other)| one != other);
        assert_eq!(difference, None, "seed {seed}");

        let untraced = simulate(&format!("--seed {seed}")).stdout;
        assert!(untraced.contains("digest") && first.ends_with(&untraced), "{untraced}");
        assert!(digests.insert(untraced.split(' ').next_back().unwrap().to_owned()));
    }
}

#[test]
fn a_failure_prints_a_command_that_replays_it() {
    let found = simulate("--seeds 100 --jobs 1 --faults storm --plant no-idempotency --until job");
    assert!(!found.passed);
    let lines: Vec<_> = found.stderr.lines().map(str::trim).collect();
    let command = lines.iter().find_map(|line| line.strip_prefix("replay: scripts/simulate.sh"));

    let replayed = simulate(command.unwrap());
    assert!(!replayed.passed);
    assert!(replayed.stdout.contains(&format!("VIOLATION {}", lines[1])), "{}", lines[1]);
}

#[test]
fn an_unknown_fault_is_answered_with_the_known_ones() {
    let refused = simulate("--faults earthquake");
    assert!(!refused.passed && refused.stderr.contains("blackout"), "{}", refused.stderr);
}
