//! A command's connection to the cluster, and the questions that several commands ask.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use godwit_bus::{Bus, BusError, CallError, Client, Retry};
use godwit_events::api::{JobView, ListJobs, Operation, Status};
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;
use godwit_events::{JobRef, TenantName};
use tokio::time::Instant;

use crate::config::{ClusterFlags, Target};
use crate::failure::{Unreachable, usage};

/// How long to knock at a closed port: enough for NATS to restart, too little to be a wait.
const CONNECT_PATIENCE: Duration = Duration::from_millis(1500);

/// Clones share the connection.
#[derive(Clone)]
pub(crate) struct Cluster {
    bus: Bus,
    client: Client,
    target: Arc<Target>,
}

impl Cluster {
    pub(crate) async fn connect(flags: &ClusterFlags) -> Result<Self> {
        Self::reach(flags.resolve()?).await
    }

    pub(crate) async fn reach(target: Target) -> Result<Self> {
        let patience = target.patience.as_duration();
        let started = Instant::now();
        let mut retry = Retry::new(Duration::from_millis(20), Duration::from_millis(250));
        let bus = loop {
            match Bus::connect(&target.servers, "godwit").await {
                Ok(bus) => break bus,
                Err(refusal @ BusError::Login { .. }) => {
                    return Err(usage(format!(
                        "{refusal}\n  the address and login came from {}\n\
                         Use the file that `godwit dev` wrote, or ask an admin for one from \
                         `godwit access add`.",
                        target.source
                    )));
                }
                Err(_) if started.elapsed() < CONNECT_PATIENCE.min(patience) => retry.pause().await,
                Err(error) => return Err(unreachable(&target, &error.to_string())),
            }
        };
        Ok(Self::over(bus, target))
    }

    fn over(bus: Bus, target: Target) -> Self {
        let mut client =
            Client::new(bus.clone(), target.tenant.clone(), target.patience.as_duration());
        if let Some(admin) = target.admin.clone() {
            client = client.by_admin(admin);
        }
        Self { bus, client, target: target.into() }
    }

    /// Only an admin's login may.
    pub(crate) fn acting_as(&self, tenant: TenantName) -> Self {
        Self::over(self.bus.clone(), Target { tenant, ..Target::clone(&self.target) })
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// The caller, or the tenant that an admin acts as.
    pub(crate) fn tenant(&self) -> &TenantName {
        &self.target.tenant
    }

    pub(crate) async fn call<O: Operation>(&self, request: &O) -> Result<O::Response> {
        self.client.call(request).await.map_err(|error| match error {
            CallError::Refused(refusal) => refusal.into(),
            CallError::Unreachable(tried) => unreachable(&self.target, &tried),
        })
    }

    pub(crate) async fn job(&self, job: JobRef) -> Result<JobView> {
        self.call(&Status { job, newer_than: None, wait: Span::ZERO }).await
    }

    /// The job as soon as it differs from `known`, or as it was after a short wait.
    pub(crate) async fn news_of(&self, known: &JobView) -> Result<JobView> {
        let newer_than = Some(known.version);
        self.call(&Status { job: known.id.into(), newer_than, wait: MAX_POLL }).await
    }

    /// Hands over the jobs that match as each page comes, so that a long queue is never held whole.
    pub(crate) async fn each_job(
        &self,
        mut query: ListJobs,
        mut visit: impl FnMut(JobView) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.call(&query).await?;
            page.jobs.into_iter().try_for_each(&mut visit)?;
            if page.next.is_none() {
                return Ok(());
            }
            query.after = page.next;
        }
    }
}

pub(crate) fn unreachable(target: &Target, what_happened: &str) -> anyhow::Error {
    Unreachable(format!(
        "cannot reach the cluster\n  {what_happened}\n  the address came from {}\n\
         To start a cluster on this machine, run `godwit dev`.",
        target.source
    ))
    .into()
}
