//! `godwit access`: who has a login.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use godwit_bus::{Identity, Servers};
use serde::Serialize;

use crate::access::registry::{self, Registry};
use crate::access::{nats_conf, placed, private, reload};
use crate::config::default_dev_dir;
use crate::failure::usage;
use crate::show::table::{Table, cell};
use crate::show::{self, Format};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a login, and print the path of the file that its holder needs
    #[command(after_help = "\
Examples:
  godwit access add tenant vision --dir /etc/godwit
  godwit access add node spot-{1..50} --dir /etc/godwit

A login that exists keeps its password. To change one, revoke it and add it again.")]
    Add {
        #[command(flatten)]
        change: Change,
        /// Where the holder is. It uses that region's NATS servers first
        #[arg(long, value_parser = placed::region)]
        region: Option<String>,
    },
    /// Withdraw a login, and cut its connections
    #[command(after_help = "Example:\n  godwit access revoke node gpu-7 --dir /etc/godwit")]
    Revoke(Change),
    /// List the logins
    #[command(alias = "list", after_help = "Example:\n  godwit access ls tenant --dir /etc/godwit")]
    Ls {
        /// Only those of this kind
        #[arg(ignore_case = true)]
        kind: Option<Kind>,
        #[command(flatten)]
        folder: Folder,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub(super) struct Change {
    /// What the login may do
    #[arg(ignore_case = true)]
    kind: Kind,
    /// One or more
    #[arg(required = true, value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    #[command(flatten)]
    folder: Folder,
}

#[derive(clap::Args)]
pub(super) struct Folder {
    /// The folder of `godwit init` or `godwit dev`
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Kind {
    Tenant,
    Node,
    Admin,
    Bridge,
}

#[derive(Serialize)]
struct Listed {
    kind: &'static str,
    name: String,
    file: PathBuf,
}

pub(super) fn execute(command: Command) -> Result<()> {
    match command {
        Command::Add { change, region } => add(&change, region),
        Command::Revoke(change) => revoke(&change),
        Command::Ls { kind, folder, format } => list(&folder.open()?, kind, format),
    }
}

fn add(change: &Change, region: Option<String>) -> Result<()> {
    let (identities, mut registry) = (change.identities()?, change.folder.open()?);
    let fresh: Vec<_> = identities.iter().filter(|identity| !registry.has(identity)).collect();
    fresh.iter().try_for_each(|identity| registry.add((*identity).clone()))?;
    if let Some(region) = region {
        registry.site.regions.extend(fresh.iter().map(|who| (who.to_string(), region.clone())));
    } else if change.kind == Kind::Node && registry.site.servers.iter().any(|s| s.region.is_some())
    {
        show::warning("this cluster spans regions, and with no --region the node must set its own");
    }
    registry.save()?;
    let mut paths = String::new();
    for identity in &identities {
        let file = registry.file_of(identity).context("only coordinators have no file")?;
        if fresh.contains(&identity) || !file.exists() {
            registry.issue(identity)?;
        } else {
            show::remark(format!("{identity} already has a login, which stays as it is"));
        }
        paths += &format!("{}\n", file.display());
    }
    let witness = fresh.first().copied().unwrap_or(&identities[0]);
    spread(&registry, &ways_in(&registry, witness)?, true)?;
    show::print(paths)
}

fn revoke(change: &Change) -> Result<()> {
    let (identities, mut registry) = (change.identities()?, change.folder.open()?);
    if let Some(unknown) = identities.iter().find(|identity| !registry.has(identity)) {
        return Err(usage(format!("there is no login {unknown}; `godwit access ls` lists them")));
    }
    let ways_in = ways_in(&registry, &identities[0])?;
    identities.iter().for_each(|identity| registry.revoke(identity));
    registry.save()?;
    spread(&registry, &ways_in, false)?;
    let mut files = identities.iter().filter_map(|identity| registry.file_of(identity));
    files.try_for_each(|file| private::remove(&file))
}

fn ways_in(registry: &Registry, identity: &Identity) -> Result<Vec<Servers>> {
    registry.site.servers.iter().map(|server| registry.way_to(server, identity)).collect()
}

/// Reloads the servers that run here, and says what is left to do for the others. One that
/// fails does not keep the change from the rest.
fn spread(registry: &Registry, ways_in: &[Servers], admitted: bool) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut outcome = Ok(());
    for (server, login) in registry.site.servers.iter().zip(ways_in) {
        match reload::server_using(&registry.root().join(&server.config)) {
            Some(pid) => match runtime.block_on(reload::reload(pid, login, admitted)) {
                Ok(()) => show::remark(format!("the change is in force at {}", server.url)),
                failed => outcome = outcome.and(failed),
            },
            None => show::warning(&format!(
                "the server at {} does not run from this folder, or not as this user. If it is \
                 running, the change is NOT yet in force there: give it {}, then run \
                 `nats-server --signal reload` on its machine",
                server.url,
                registry.root().join(nats_conf::USERS).display(),
            )),
        }
    }
    outcome
}

fn list(registry: &Registry, only: Option<Kind>, format: Format) -> Result<()> {
    let describe = |identity: &Identity| {
        let (kind, word, name) = match identity {
            Identity::Coordinator => return None,
            Identity::Admin(name) => (Kind::Admin, "admin", name.to_string()),
            Identity::Tenant(name) => (Kind::Tenant, "tenant", name.to_string()),
            Identity::Node(name) => (Kind::Node, "node", name.to_string()),
            Identity::Bridge(name) => (Kind::Bridge, "bridge", name.to_string()),
        };
        let file = registry.file_of(identity).filter(|_| only.is_none_or(|only| only == kind))?;
        Some(Listed { kind: word, name, file })
    };
    let logins: Vec<_> = registry.identities().filter_map(describe).collect();
    format.print(&logins, |logins| {
        let row = |it: &Listed| [cell(it.kind), cell(&it.name), cell(it.file.display())];
        match Table::new(["KIND", "NAME", "FILE"]).with(logins.iter().map(row)) {
            table if table.is_empty() => "There are none. `godwit access add` makes one.\n".into(),
            table => table.to_string(),
        }
    })
}

impl Change {
    /// At least one, and none twice.
    fn identities(&self) -> Result<Vec<Identity>> {
        let identify = |name: &String| match self.kind {
            Kind::Tenant => name.trim().parse().map(Identity::Tenant),
            Kind::Node => name.trim().parse().map(Identity::Node),
            Kind::Admin => name.trim().parse().map(Identity::Admin),
            Kind::Bridge => name.trim().parse().map(Identity::Bridge),
        };
        let mut identities: Vec<_> =
            self.names.iter().map(identify).collect::<Result<_, _>>().map_err(usage)?;
        let mut seen = BTreeSet::new();
        identities.retain(|identity| seen.insert(identity.clone()));
        Ok(identities)
    }
}

impl Folder {
    /// It never falls back on the folder of `godwit dev`, where a revocation would seem to work.
    fn open(&self) -> Result<Registry> {
        let has_record = |dir: &Path| dir.join(registry::FILE).try_exists().unwrap_or(true);
        if has_record(&self.dir) {
            return Registry::open(&std::path::absolute(&self.dir)?);
        }
        let dev = default_dev_dir().ok().filter(|dev| has_record(dev));
        Err(usage(format!(
            "--dir: {} has no {}; name the folder of `godwit init` or `godwit dev`{}",
            self.dir.display(),
            registry::FILE,
            dev.map(|dev| format!(", such as {}", dev.display())).unwrap_or_default(),
        )))
    }
}
