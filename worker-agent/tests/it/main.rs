//! A real agent, with real supervisors and jobs, under a scripted leader on a real NATS server.
//! Only the GPUs are simulated. This binary plays all the parts, as `godwit` does.

mod checkpoints;
mod link;
#[path = "../../../bus/tests/it/nats.rs"]
mod nats;
mod running;
mod site;
mod stopping;
mod surviving;

use std::pin::Pin;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use crate::site::Site;

type Scenario = fn(Site) -> Pin<Box<dyn Future<Output = ()>>>;

/// Lists a module's tests, each an `async fn(Site)`.
macro_rules! scenarios {
    ($($test:ident),* $(,)?) => {
        pub(crate) const ALL: &[(&str, crate::Scenario)] =
            &[$((stringify!($test), |site| Box::pin($test(site)))),*];
    };
}
pub(crate) use scenarios;

fn main() -> ExitCode {
    if let Some(code) = godwit_worker_agent::supervise_if_asked().or_else(site::be_agent_if_asked) {
        return code;
    }
    let mut trials = Vec::new();
    let mut add = |group: &str, scenarios: &[(&str, Scenario)], cgroups: bool| {
        for &(name, scenario) in scenarios {
            trials.push(Trial::test(format!("{group}::{name}"), move || {
                site::block_on(async { scenario(Site::new(cgroups).await).await });
                Ok(())
            }));
        }
    };
    add("checkpoints", checkpoints::ALL, true);
    add("link", link::ALL, true);
    add("running", running::ALL, true);
    add("stopping", stopping::ALL, true);
    add("surviving::as_subreaper", surviving::ALL, false);
    if site::may_create_cgroups() {
        add("surviving::in_cgroup", surviving::ALL, true);
    } else {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to create a cgroup");
        eprintln!("skipping surviving::in_cgroup: this user cannot create a cgroup");
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
