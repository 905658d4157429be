//! Replays what fuzzing has found, and tries a few seeded changes to each seed.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use godwit_fuzz::TARGETS;

const CHANGES_PER_SEED: usize = 25;

#[test]
fn seeds_are_accepted_and_neither_a_change_to_one_nor_a_past_finding_does_harm() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS {
        let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("found").join(target.name);
        for case in fs::read_dir(found).into_iter().flatten().map(|case| case.unwrap().path()) {
            let input = fs::read(&case).unwrap();
            assert!(catch_unwind(|| (target.try_input)(&input)).is_ok(), "{}", case.display());
        }
        for seed in (target.seeds)() {
            assert!((target.try_input)(&seed), "{} refuses {}", target.name, seed.escape_ascii());
            for _ in 0..CHANGES_PER_SEED {
                let (mut input, at) = (seed.clone(), random.usize(..seed.len()));
                match random.u8(..3) {
                    0 => input[at] = random.u8(..),
                    1 => input.truncate(at),
                    _ => drop(input.splice(at..at, *b"9999999999")),
                }
                let outcome = catch_unwind(|| (target.try_input)(&input));
                assert!(outcome.is_ok(), "{} fails on {}", target.name, input.escape_ascii());
            }
        }
    }
}
