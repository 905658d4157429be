//! A real agent, with real supervisors and jobs, under a scripted leader on a real NATS server.
//! Only the GPUs are simulated. This binary plays all the parts, as `godwit` does.

mod checkpoints;
mod gpus;
mod limits;
mod link;
#[path = "../../../bus/tests/it/nats.rs"]
mod nats;
mod notices;
mod planted;
mod pod;
mod running;
mod secrets;
mod site;
mod stopping;
mod surviving;
mod walls;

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
    let part = godwit_worker_agent::supervise_if_asked().or_else(pod::be_a_container_if_asked);
    if let Some(code) = part.or_else(site::be_agent_if_asked) {
        return code;
    }
    let mut trials = Vec::new();
    let mut add_on = |group: &str, scenarios: &[(&str, Scenario)], cgroups: bool, walls: bool| {
        for &(name, scenario) in scenarios {
            trials.push(Trial::test(format!("{group}::{name}"), move || {
                site::block_on(async { scenario(Site::with_walls(cgroups, walls).await).await });
                Ok(())
            }));
        }
    };
    if has(rustix::process::geteuid().is_root(), "walled", "be root") {
        add_on("walled", walls::ALL, true, true);
        add_on("walled::checkpoints", checkpoints::ALL, true, true);
        add_on("walled::planted", planted::ALL, true, true);
        add_on("walled::secrets", secrets::ALL, true, true);
        add_on("walled::stopping", stopping::ALL, true, true);
        add_on("walled::surviving", surviving::ALL, false, true);
        if has(limits::can_be_set(), "walled::limits", "limit CPU and memory") {
            add_on("walled::limits", limits::ALL, true, true);
        }
    }
    let mut add = |group, scenarios, cgroups| add_on(group, scenarios, cgroups, false);
    add("checkpoints", checkpoints::ALL, true);
    add("gpus", gpus::ALL, true);
    add("gpus::fractions", gpus::fractions::ALL, true);
    add("gpus::health", gpus::health::ALL, true);
    add("gpus::mig", gpus::mig::ALL, true);
    add("link", link::ALL, true);
    add("notices", notices::ALL, true);
    add("planted", planted::ALL, true);
    add("pod", pod::ALL, false);
    add("running", running::ALL, true);
    add("secrets", secrets::ALL, true);
    add("stopping", stopping::ALL, true);
    add("surviving::as_subreaper", surviving::ALL, false);
    if has(site::may_create_cgroups(), "surviving::in_cgroup", "create a cgroup") {
        add("surviving::in_cgroup", surviving::ALL, true);
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Says so if a group must be skipped, which CI never may.
fn has(right: bool, group: &str, to: &str) -> bool {
    if !right {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to {to}");
        eprintln!("skipping {group}: this user cannot {to}");
    }
    right
}
