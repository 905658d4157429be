//! The Pollux benchmark without the rest of `godwit`, for a quick turn when working on a policy.
//!
//! ```sh
//! cargo run --release -p godwit-simulator --example pollux -- \
//!     traces goodput adaptive workloads/*.csv [tick=0] [SETTING=VALUE]...
//! ```

use std::error::Error;
use std::path::PathBuf;

use godwit_events::units::Span;
use godwit_simulator::Figures;
use godwit_simulator::pollux::{self, Batch};

const USAGE: &str = "give PROFILES POLICY fixed|adaptive WORKLOAD.csv... [tick=0] [KEY=VALUE]...";

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [profiles, policy, batch, rest @ ..] = &args[..] else { return Err(USAGE.into()) };
    let batch = match batch.as_str() {
        "fixed" => Batch::Fixed,
        "adaptive" => Batch::Adaptive,
        _ => return Err(USAGE.into()),
    };
    let mut settings = pollux::settings(policy.parse()?);
    let (mut tick, mut files) = (Span::from_secs(60), Vec::new());
    for arg in rest {
        match arg.split_once('=') {
            Some(("tick", span)) => tick = span.parse()?,
            Some((key, value)) => settings.set(key, value)?,
            None => files.push(PathBuf::from(arg)),
        }
    }
    let workloads = pollux::read(profiles.as_ref(), &files, batch)?;
    let summary = pollux::run(&workloads, &settings, tick.into())?;

    println!("workload      mean JCT       p99  makespan  restarts  slowdown");
    summary.workloads.iter().for_each(|workload| print(&workload.name, workload.figures));
    print("all", summary.figures);
    Ok(())
}

fn print(name: &str, figures: Figures) {
    let Figures { mean_jct_s, p99_jct_s, makespan_s, restarts_per_job, worst_slowdown, .. } =
        figures;
    println!(
        "{name:12}{mean_jct_s:10.1}{p99_jct_s:10.0}{makespan_s:10.0}\
         {restarts_per_job:10.2}{worst_slowdown:10.2}"
    );
}
