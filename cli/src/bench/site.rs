//! The cluster under test: one that is started for the purpose, or an operator's own.

use std::path::Path;

use anyhow::Result;
use godwit_bus::Servers;
use godwit_events::api::{ClusterStatus, Totals};

use super::fleet::Fleet;
use crate::cluster::Cluster;
use crate::dev::Scratch;
use crate::failure::usage;

pub(crate) struct Site<'a> {
    pub(super) admin: Cluster,
    bridge: Servers,
    /// Absent for an operator's cluster, whose processes are out of reach.
    pub(super) own: Option<&'a Scratch>,
}

impl<'a> Site<'a> {
    pub(crate) async fn own(scratch: &'a Scratch) -> Result<Self> {
        let admin = Cluster::reach(scratch.admin()?).await?;
        Ok(Self { admin, bridge: scratch.bridge()?, own: Some(scratch) })
    }

    /// A stand-in would take a real job and call it done, so the cluster must have none.
    pub(crate) async fn staging(admin: Cluster, bridge: &Path) -> Result<Self> {
        let site = Self { admin, bridge: crate::config::servers_in(bridge)?, own: None };
        match site.totals().await? {
            Totals { nodes: 0, jobs, .. } if jobs.unfinished() == 0 => Ok(site),
            Totals { nodes, jobs, .. } => Err(usage(format!(
                "--bridge: the cluster has {nodes} nodes and {} unfinished jobs, and stand-ins would \
                 mix with them; use a new cluster that can be thrown away",
                jobs.unfinished()
            ))),
        }
    }

    pub(super) async fn totals(&self) -> Result<Totals> {
        Ok(self.admin.call(&ClusterStatus {}).await?.totals)
    }

    /// The nodes have yet to join.
    pub(super) async fn with_fleet<T>(
        &self,
        nodes: u32,
        work: impl AsyncFnOnce(&Fleet) -> Result<T>,
    ) -> Result<T> {
        let (fleet, commands) = Fleet::connect(&self.bridge, nodes).await?;
        tokio::select! {
            Err(failure) = fleet.serve(commands) => Err(failure),
            done = work(&fleet) => done,
        }
    }
}
