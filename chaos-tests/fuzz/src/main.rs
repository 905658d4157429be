//! libFuzzer's way in. `GODWIT_FUZZ_TARGET` names the target; without it, they are listed.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs, process};

use godwit_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = env::var("GODWIT_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == wanted).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(if wanted.is_empty() { 0 } else { 2 })
    })
});

/// The corpus is the last argument.
fn sow() {
    let (seeds, corpus) = ((TARGET.seeds)(), env::args().next_back().unwrap_or_default());
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is a folder");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    (TARGET.try_input)(input);
});
