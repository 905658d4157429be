//! Checks of this machine. `agent` is its settings if it is a node. Elsewhere nothing here is a
//! fault, since only `godwit dev` would use it.

use godwit_events::units::Span;
use godwit_worker_agent::checkup::{self, DriverHealth};
use godwit_worker_agent::{Config, ContainerSettings, Engine};

use super::{Finding, Verdict, blocking};
use crate::show::text::count;

const FOR_NODES: &str = "which only a node needs";

pub(super) async fn driver(agent: Option<&Config>, limit: Span) -> Finding {
    if let Some(simulated) = agent.and_then(|agent| agent.simulate.as_ref()) {
        return Verdict::Skipped.because(count(simulated.gpus, "simulated GPU"));
    }
    let bad = if agent.is_some() { Verdict::Fault } else { Verdict::Warning };
    let library = agent.and_then(|agent| agent.gpus.nvml_library.clone());
    match blocking(limit, move || checkup::driver(library.as_deref())).await {
        Some(DriverHealth::Working { version, cards }) => {
            Verdict::Ok.because(format!("NVIDIA {version}, with {}", count(cards, "GPU")))
        }
        Some(DriverHealth::NoHardware) if agent.is_some() => Verdict::Warning
            .because("no NVIDIA card or driver, so this node offers only CPUs")
            .remedy("if it should have GPUs, pass them through to this machine or container"),
        Some(DriverHealth::NoHardware) => {
            Verdict::Skipped.because(format!("no NVIDIA card or driver, {FOR_NODES}"))
        }
        Some(DriverHealth::Broken { what, remedy }) => bad.because(what).remedy(remedy),
        None => bad
            .because(format!("the NVIDIA driver did not answer in {limit}"))
            .remedy("start nvidia-persistenced; if nvidia-smi hangs too, see dmesg and reboot"),
    }
}

pub(super) async fn cgroups(agent: Option<&Config>, limit: Span) -> Finding {
    const DELEGATE: &str = "run the agent as root, and under systemd with Delegate=yes and \
        DelegateSubgroup=godwit-agent. If it already runs so, it may have rights that this shell \
        lacks: its log says at start which limits it cannot set";
    if agent.is_some_and(|agent| !agent.cgroups) {
        return Verdict::Warning
            .because("cgroups is off, so jobs have no CPU, memory or device limits")
            .remedy("remove that setting");
    }
    match blocking(limit, checkup::missing_limits).await.map(|missing| missing.join(", ")) {
        Some(none) if none.is_empty() => {
            Verdict::Ok.because("jobs' CPUs, memory and devices can be limited")
        }
        Some(missing) if agent.is_some() => Verdict::Warning
            .because(format!("jobs would have no {missing} limits"))
            .remedy(DELEGATE),
        Some(missing) => {
            Verdict::Skipped.because(format!("no right to set {missing} limits, {FOR_NODES}"))
        }
        None => Verdict::Warning
            .because(format!("a trial cgroup could not be made in {limit}"))
            .remedy("see dmesg for a kernel task that is stuck"),
    }
}

pub(super) async fn containers(agent: Option<&Config>, limit: Span) -> Finding {
    const START: &str = "start the engine, and let the agent's user reach it";
    // The agents of `godwit dev` would heed it.
    let engine = std::env::var("GODWIT_CONTAINER_ENGINE").ok();
    let unconfigured = ContainerSettings { engine, ..Default::default() };
    let settings = agent.map_or(unconfigured, |agent| agent.containers.clone());
    let named = settings.engine.as_deref().map(|name| name.trim().to_lowercase());
    let named = named.filter(|name| !matches!(name.as_str(), "" | "auto"));
    if named.as_deref() == Some("none") {
        return Verdict::Skipped.because("container_engine is none");
    }
    // Without the setting, the agent runs all the same and takes no job that has an image.
    let bad = if named.is_some() && agent.is_some() { Verdict::Fault } else { Verdict::Warning };
    let engines = move || match named {
        Some(_) => Engine::find(&settings).map(Vec::from_iter),
        None => Ok(installed_engines()),
    };
    let answers = move || {
        let answer = |engine: Engine| (engine.to_string(), engine.check());
        engines().map(|all| all.into_iter().map(answer).min_by_key(|(_, said)| said.is_err()))
    };
    match blocking(limit, answers).await {
        Some(Ok(Some((engine, Ok(version))))) => Verdict::Ok.because(format!("{engine} {version}")),
        Some(Ok(Some((engine, Err(why))))) => bad.because(format!("{engine}: {why}")).remedy(START),
        Some(Ok(None)) if agent.is_some() => Verdict::Warning
            .because("neither Docker nor Podman is installed, so no job with an image runs here")
            .remedy(
                "install one, with NVIDIA's container toolkit, or set container_engine to none",
            ),
        Some(Ok(None)) => Verdict::Skipped.because(format!("no Docker or Podman, {FOR_NODES}")),
        Some(Err(error)) => {
            bad.because(format!("{error:#}")).remedy("install it, or change container_engine")
        }
        None => bad.because(format!("the engine did not answer in {limit}")).remedy(START),
    }
}

/// Also those that are down, which the agent's own search passes over.
fn installed_engines() -> Vec<Engine> {
    let named = |name: &str| ContainerSettings { engine: Some(name.into()), ..Default::default() };
    ["docker", "podman"].iter().filter_map(|name| Engine::find(&named(name)).ok()?).collect()
}
