//! The tenants' mix without the rest of `godwit`, for a quick turn when working on sharing.
//!
//! ```sh
//! cargo run --release -p godwit-simulator --example mix -- [seed=1] [jobs=300] [load=0.9] \
//!     [policy=goodput] [SETTING=VALUE]... [simulation_throughputs.json TRACE...]
//! ```

use std::error::Error;
use std::path::PathBuf;

use godwit_events::policy::PolicyName;
use godwit_simulator::mix::Mix;
use godwit_simulator::report;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (mut seed, mut jobs, mut load, mut policy) = (1, 300, 0.9, PolicyName::Goodput);
    let (mut changes, mut files) = (Vec::new(), Vec::new());
    for arg in &args {
        match arg.split_once('=').filter(|_| !arg.contains('/')) {
            Some(("seed", value)) => seed = value.parse()?,
            Some(("jobs", value)) => jobs = value.parse()?,
            Some(("load", value)) => load = value.parse()?,
            Some(("policy", value)) => policy = value.parse()?,
            Some(change) => changes.push(change),
            None => files.push(PathBuf::from(arg)),
        }
    }
    let mix = match files.split_first() {
        Some((throughputs, traces)) => Mix::gavel(throughputs, traces, load)?,
        None => Mix::built_in(seed, jobs, load),
    };
    let mut settings = mix.settings(policy);
    changes.into_iter().try_for_each(|(key, value)| settings.set(key, value))?;
    let comparison = mix.compare(&settings)?;

    println!("{}", report::about_mix(&comparison));
    let line = |name: &str, cells: &[String]| {
        println!("{name:20}{}", String::from_iter(cells.iter().map(|cell| format!("{cell:>12}"))));
    };
    line("", &report::MIX_COLUMNS.map(String::from));
    comparison.rows.iter().for_each(|row| line(row.scheduler, &report::mix_row(row)));
    Ok(())
}
