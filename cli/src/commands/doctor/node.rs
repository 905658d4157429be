//! The bus, the clock, the store and the notices, as a node's agent would find them. Nothing here
//! joins the cluster or touches the data folder, so a running agent is not disturbed.

use anyhow::Result;
use godwit_artifacts::{Location, Locations, Store};
use godwit_bus::{Bus, BusError};
use godwit_events::agent::Probed;
use godwit_events::api::{ApiError, Reply};
use godwit_events::units::Span;
use godwit_events::{codec, subjects};
use godwit_worker_agent::{Config, Provider, checkup};
use tokio::time::timeout;

use super::cluster::{REACH_NATS, START_COORDINATORS, clock, without_leader};
use super::{Finding, Verdict, blocking};
use crate::show::text;

const SHARE_STORE: &str = "give this node the coordinators' store: mount it, and set `store` if \
    its path differs; or for a bucket, set its endpoint and credentials";

pub(super) async fn check(agent: &Config, limit: Span) -> [Finding; 3] {
    let bus = match connect(agent, limit).await {
        Ok(bus) => bus,
        Err(finding) => return without_leader(finding),
    };
    let asked = text::now();
    let probed = match probe(&bus, agent, limit).await {
        Ok(probed) => probed,
        Err(error) => {
            let message = format!("NATS takes this node's login, but no leader answers: {error}");
            return without_leader(Verdict::Fault.because(message).remedy(START_COORDINATORS));
        }
    };
    let clock = clock(asked, probed.now, text::now());
    let bus = match checkup::cluster_of(&agent.data_dir).filter(|own| *own != probed.cluster) {
        None => Verdict::Ok.because(format!("{} leads, and hears {}", probed.leader, agent.name)),
        Some(own) => Verdict::Fault
            .because(format!("data_dir belongs to cluster {own}, and this is {}", probed.cluster))
            .remedy("point the agent at its own cluster, or give it an empty folder"),
    };
    [bus, clock, store(agent, probed, limit).await]
}

async fn connect(agent: &Config, limit: Span) -> Result<Bus, Finding> {
    let connecting = timeout(limit.as_duration(), Bus::connect(&agent.servers, "godwit doctor"));
    match connecting.await {
        Ok(Ok(bus)) => Ok(bus),
        Ok(Err(refusal @ BusError::Login { .. })) => Err(Verdict::Fault
            .because(refusal)
            .remedy(format!("get a new file with `godwit access add node {}`", agent.name))),
        Ok(Err(error)) => Err(Verdict::Fault.because(error).remedy(REACH_NATS)),
        Err(_) => Err(Verdict::Fault
            .because(format!("NATS at {} did not answer in {limit}", agent.servers))
            .remedy(REACH_NATS)),
    }
}

async fn probe(bus: &Bus, agent: &Config, limit: Span) -> Result<Probed> {
    let subject = subjects::from_node(&agent.name, subjects::PROBE);
    let answer = bus.request(subject, Default::default(), limit.as_duration()).await?;
    Ok(Result::<_, ApiError>::from(codec::from_json::<Reply<Probed>>(&answer)?)?)
}

async fn store(agent: &Config, Probed { cluster, store, .. }: Probed, limit: Span) -> Finding {
    let location = agent.store.clone().unwrap_or(store);
    let (place, access) = (location.clone(), agent.store_access.clone());
    let try_it = async move {
        // Opening would create it, and so hide a mount that is missing.
        for (region, location) in place.parse::<Locations>()?.0 {
            if let Location::Folder(folder) = location {
                let whose = region.map(|region| format!(" for {region}")).unwrap_or_default();
                anyhow::ensure!(folder.is_dir(), "there is no such folder{whose}");
            }
        }
        let store = Store::open_with(&place, &access)?;
        store.check().await?;
        let mut is_shared = store.cluster(cluster).is_marked().await?;
        for region in store.regions() {
            is_shared &= store.cluster(cluster).only(&[region]).is_marked().await?;
        }
        anyhow::ensure!(is_shared, "it is not the store that the coordinators use");
        anyhow::Ok(())
    };
    // On a thread, because a mount that hangs would hang the other checks with it.
    let runtime = tokio::runtime::Handle::current();
    let why = match blocking(limit, move || runtime.block_on(try_it)).await {
        Some(Ok(())) => return Verdict::Ok.because(format!("{location} is shared and writable")),
        Some(Err(error)) => format!("{error:#}"),
        None => format!("it did not answer in {limit}"),
    };
    Verdict::Fault.because(format!("{location}: {why}")).remedy(SHARE_STORE)
}

pub(super) async fn notices(agent: Option<&Config>, limit: Span) -> Finding {
    const CHECK_CLOUD: &str = "check that spot_provider names this machine's cloud, and that its \
        metadata service is on; in a container on AWS, raise the hop limit to 2";
    let Some(agent) = agent else { return Verdict::Skipped.because("only a node gets them") };
    let Some(provider) = agent.notices.provider else {
        return match &agent.notices.file {
            Some(file) => Verdict::Ok.because(format!("the agent looks for {}", file.display())),
            None if agent.spot => Verdict::Warning
                .because("this is a spot node that listens for none, so jobs get no warning")
                .remedy("set spot_provider or notice_file"),
            None => Verdict::Skipped.because("this is not a spot node"),
        };
    };
    match timeout(limit.as_duration(), checkup::ask_provider(provider, &agent.notices)).await {
        Ok(Ok(word)) => Verdict::Ok.because(format!("{provider} answers: {word}")),
        Ok(Err(error)) => Verdict::Fault.because(format!("{error:#}")).remedy(CHECK_CLOUD),
        Err(_) if provider == Provider::Azure => Verdict::Warning
            .because(format!("azure did not answer in {limit}"))
            .remedy("the first request turns the service on; try again in two minutes"),
        Err(_) => Verdict::Fault
            .because(format!("{provider} did not answer in {limit}"))
            .remedy(CHECK_CLOUD),
    }
}
