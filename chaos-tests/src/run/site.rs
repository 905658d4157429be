//! The cluster under test, whoever started it: its members, and how to ask things of them.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::future::join_all;
use godwit_bus::{Bus, BusError, CallError, Client, Identity, Servers};
use godwit_events::api::{
    ApiError, ClusterStatus, ErrorCode, ListJobs, ListNodes, NodeState, Operation, Reply,
};
use godwit_events::{AdminName, TenantName, codec, subjects};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::own::OwnCluster;
use super::{POLL, Refusal};
use crate::hook::{Ask, Order, Role, Standing};

const CALL_PATIENCE: Duration = Duration::from_secs(10);
const HOOK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Member {
    pub(super) role: Role,
    pub(super) name: String,
    pub(super) region: Option<String>,
}

impl Member {
    pub(super) fn is_in(&self, region: &str) -> bool {
        self.region.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(region))
    }
}

/// A cluster that is already running, and an admin's way to it.
pub struct Staging {
    pub servers: Servers,
    pub admin: AdminName,
    /// The workload's.
    pub tenant: TenantName,
}

pub(super) struct Site {
    bus: Bus,
    admin: AdminName,
    pub(super) tenant: TenantName,
    pub(super) members: Vec<Member>,
    pub(super) own: Option<OwnCluster>,
    /// How long anything may take once nothing is in its way.
    pub(super) patience: Duration,
}

impl Site {
    pub(super) async fn of_own(own: OwnCluster, patience: Duration) -> Result<Self> {
        let servers = own.servers()?;
        let Some(Identity::Admin(admin)) = servers.identity() else {
            bail!("client.toml holds no admin's login")
        };
        let (bus, members) = (Bus::connect(&servers, "godwit chaos").await?, own.members.clone());
        Ok(Self { bus, admin, tenant: TenantName::default(), members, own: Some(own), patience })
    }

    /// Finds the members, and refuses a cluster of which any has no hook.
    pub(super) async fn of_staging(staging: Staging, patience: Duration) -> Result<Self> {
        let Staging { servers, admin, tenant } = staging;
        let bus = Bus::connect(&servers, "godwit chaos").await?;
        let mut site = Self { bus, admin, tenant, members: Vec::new(), own: None, patience };
        let client = site.client(CALL_PATIENCE);
        let coordinators = client.call(&ClusterStatus {}).await?.coordinators;
        if let Some(down) = coordinators.iter().find(|it| !it.reachable || !it.voter) {
            bail!(Refusal(format!(
                "{} is down or still catching up; start with a whole cluster",
                down.name
            )));
        }
        let nodes = client.call(&ListNodes {}).await?;
        let nodes = nodes.iter().filter(|node| node.state == NodeState::Ready);
        let found =
            (coordinators.iter().map(|member| (Role::Coordinator, member.name.to_string())))
                .chain(nodes.map(|node| (Role::Agent, node.name.to_string())));
        let greeted = join_all(found.map(|(role, name)| site.greet(role, name))).await;
        let (mut hookless, mut members) = (Vec::new(), Vec::new());
        for member in greeted {
            member?.map(|member| members.push(member)).unwrap_or_else(|name| hookless.push(name));
        }
        if !hookless.is_empty() {
            let more = hookless.len().checked_sub(5).filter(|more| *more > 0);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            hookless.truncate(5);
            bail!(Refusal(format!(
                "this cluster takes no faults: {}{more} did not start with --allow-chaos; set that \
                 on every coordinator and agent of a staging cluster, and never in production",
                hookless.join(", ")
            )));
        }
        site.members = members;
        if let Some(job) = client.call(&ListJobs::default()).await?.jobs.first() {
            bail!(Refusal(format!(
                "tenant {} has unfinished jobs, such as {}, which would hide a leak of its quota; \
                 give --tenant one that has none",
                site.tenant, job.id
            )));
        }
        Ok(site)
    }

    /// The member, or its name if nothing listens for it.
    async fn greet(&self, role: Role, name: String) -> Result<Result<Member, String>> {
        let member = Member { role, name, region: None };
        match self.ask_hook(&member, None, CALL_PATIENCE).await {
            Ok(standing) => Ok(Ok(Member { region: standing?.region, ..member })),
            Err(BusError::NoResponders) => Ok(Err(member.name)),
            Err(error) => Err(anyhow!("cannot reach the hook of {}: {error}", member.name)),
        }
    }

    pub(super) fn client(&self, patience: Duration) -> Client {
        Client::new(self.bus.clone(), self.tenant.clone(), patience).by_admin(self.admin.clone())
    }

    /// Keeps asking through outages of the leader, the bus and the store.
    pub(super) async fn call<O: Operation>(&self, request: &O) -> Result<O::Response, CallError> {
        let (client, started) = (self.client(CALL_PATIENCE), Instant::now());
        loop {
            match client.call(request).await {
                Err(
                    CallError::Unreachable(_)
                    | CallError::Refused(ApiError { code: ErrorCode::Internal, .. }),
                ) if started.elapsed() < self.patience => sleep(POLL).await,
                settled => return settled,
            }
        }
    }

    /// Repeats a question or an order until the daemon's answer is `enough`.
    pub(super) async fn hook(
        &self,
        member: &Member,
        order: Option<Order>,
        enough: impl Fn(&Standing) -> bool,
    ) -> Result<Standing> {
        let started = Instant::now();
        while started.elapsed() < self.patience {
            if let Ok(answer) = self.ask_hook(member, order, HOOK_PATIENCE).await
                && enough(answer.as_ref().map_err(Clone::clone)?)
            {
                return Ok(answer?);
            }
            sleep(POLL).await;
        }
        bail!("{} has not come back", member.name)
    }

    async fn ask_hook(
        &self,
        member: &Member,
        order: Option<Order>,
        patience: Duration,
    ) -> Result<Result<Standing, ApiError>, BusError> {
        let subject = subjects::chaos(self.admin.as_str(), member.role.as_str(), &member.name);
        let answer = self.bus.request(subject, codec::to_json(&Ask { order }).into(), patience);
        let reply = codec::from_json::<Reply<Standing>>(&answer.await?);
        Ok(reply.map_err(ApiError::from).and_then(Result::from))
    }

    /// Waits until something holds, for as long as the site's patience.
    pub(super) async fn until(
        &self,
        what: &str,
        mut holds: impl AsyncFnMut() -> bool,
    ) -> Result<()> {
        let started = Instant::now();
        while !holds().await {
            if started.elapsed() > self.patience {
                bail!("gave up waiting until {what}");
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}
