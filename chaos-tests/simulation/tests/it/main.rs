//! Each test runs the simulation's binary, because that defines parts of libc for itself.

mod planted;
mod replay;
mod seeds;

use std::process::Command;

use serde_json::Value;

struct Ran {
    passed: bool,
    stdout: String,
    stderr: String,
}

fn simulate(arguments: &str) -> Ran {
    simulate_with(arguments.split_whitespace())
}

fn simulate_with<'a>(arguments: impl Iterator<Item = &'a str>) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_simulate"));
    let output = command.args(arguments).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { passed: output.status.success(), stdout, stderr }
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr))
    }
}
