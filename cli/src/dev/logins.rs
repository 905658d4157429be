//! The logins of a development cluster. They outlast a run, as do those that `godwit access` adds.

use std::path::Path;

use anyhow::Result;
use godwit_bus::Identity;
use godwit_events::AdminName;

use super::folder::Folder;
use super::plan::Plan;
use crate::access::nats_conf;
use crate::access::registry::{self, Registry, Server};
use crate::failure::usage;

/// Whose login `client.toml` holds.
pub(super) fn admin() -> AdminName {
    "dev".parse().expect("a valid name")
}

/// Writes the users that the NATS server starts with.
pub(super) fn prepare(folder: &Folder, plan: &Plan) -> Result<Registry> {
    let mut registry = Registry::open(Path::new(folder.root()))?;
    if registry
        .site
        .servers
        .iter()
        .any(|server| Path::new(&server.config).starts_with(nats_conf::FOLDER))
    {
        return Err(usage(format!("--dir: `godwit init` wrote {}; give another", folder.root())));
    }
    let nodes = plan.nodes().into_iter().map(Identity::Node);
    nodes.chain([Identity::Admin(admin())]).try_for_each(|identity| registry.add(identity))?;
    registry.save()?;
    Ok(registry)
}

/// Records where the servers listen, and puts that into the files that were issued before.
pub(super) fn move_to(
    registry: &mut Registry,
    folder: &Folder,
    servers: Vec<Server>,
) -> Result<()> {
    let (before, data_dir) = (registry.site.clone(), folder.node_data(registry::NAME));
    registry.site.servers = servers;
    registry.site.agent =
        toml::toml! { data_dir = data_dir  address = "127.0.0.1"  jobs_as_agent = true };
    if registry.site == before {
        return Ok(());
    }
    let is_issued = |identity: &&Identity| registry.file_of(identity).is_some_and(|f| f.exists());
    registry.identities().filter(is_issued).try_for_each(|identity| registry.issue(identity))?;
    registry.save()
}
