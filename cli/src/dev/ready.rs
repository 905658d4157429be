//! Telling when a starting cluster can take jobs and survive the loss of a coordinator.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use godwit_bus::{Bus, Client, Identity, Listener};
use godwit_events::api::{ClusterStatus, ListNodes, NodeState};
use godwit_events::limits::MAX_REPORT_BYTES;
use godwit_events::{NodeName, TenantName, subjects};
use tokio::time::{sleep, timeout};

use super::logins;
use super::plan::Plan;
use crate::access::registry::Registry;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub(super) struct Watch {
    pub(super) client: Client,
    /// A resumed cluster lists its old nodes before their agents are back, so only an agent's own
    /// report shows that it has joined.
    reports: Listener,
}

impl Watch {
    /// Call before the agents start, so that their first reports are heard.
    pub(super) async fn open(registry: &Registry) -> Result<Self> {
        let connect = async |identity| {
            let servers = registry.way_to(&registry.site.servers[0], &identity)?;
            anyhow::Ok(Bus::connect(&servers, "godwit dev").await?)
        };
        let onlooker = connect(Identity::Coordinator).await?;
        let reports = onlooker.listen(subjects::all_reports(), MAX_REPORT_BYTES).await?;
        let client = Client::new(
            connect(Identity::Admin(logins::admin())).await?,
            TenantName::default(),
            PATIENCE,
        );
        Ok(Self { client: client.by_admin(logins::admin()), reports })
    }

    pub(super) async fn until_ready(&mut self, plan: &Plan) -> Result<()> {
        let mut awaited = String::new();
        let waited = timeout(PATIENCE, self.wait(plan.nodes(), &mut awaited)).await;
        waited.map_err(|_| anyhow!("gave up after {PATIENCE:?} of waiting for {awaited}"))?
    }

    async fn wait(&mut self, nodes: Vec<NodeName>, awaited: &mut String) -> Result<()> {
        *awaited = "the coordinators to choose a leader".into();
        while let Some(absent) =
            self.client.call(&ClusterStatus {}).await?.coordinators.iter().find(|c| !c.reachable)
        {
            *awaited = absent.name.to_string();
            sleep(POLL).await;
        }

        let mut unheard: BTreeSet<_> = nodes.iter().collect();
        while let Some(node) = unheard.first() {
            *awaited = format!("{node} to join");
            let report = self.reports.next().await.context("the connection to NATS closed")?;
            if let Ok((node, _)) = subjects::parse_from_node(&report.subject) {
                unheard.remove(&node);
            }
        }

        while let Some(lost) = (self.client.call(&ListNodes {}).await?.iter())
            .find(|node| node.state == NodeState::Lost && nodes.contains(&node.name))
        {
            *awaited = format!("{} to return", lost.name);
            sleep(POLL).await;
        }
        Ok(())
    }
}
