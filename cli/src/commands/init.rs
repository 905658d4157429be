//! `godwit init`: every file that a production cluster needs.

mod http;
mod regions;

use std::fs;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use godwit_artifacts::{Location, Locations};
use godwit_bus::Identity;
use godwit_events::{AdminName, CoordinatorName, NodeName, TenantName};

use crate::access::certificates::{Brought, Certificates};
use crate::access::host::Host;
use crate::access::nats_conf::{self, Group};
use crate::access::placed::{self, Placed};
use crate::access::private;
use crate::access::registry::{self, Registry, Server, Site, new_password};
use crate::daemon::StoreFlags;
use crate::dev::quoted;
use crate::failure::usage;
use crate::show;

const COORDINATOR_METRICS_PORT: u16 = 9470;
const AGENT_METRICS_PORT: u16 = 9471;

const EXAMPLES: &str = "\
Examples:
  godwit init /etc/godwit --nats bus.example --store /mnt/shared/godwit \\
      --nodes gpu-1,gpu-2 --tenants vision,speech
  godwit init /etc/godwit --nats a.example,b.example,c.example --coordinators a,b,c \\
      --store s3://bucket/godwit --store-region eu-west-1 --store-instance-credentials aws
  godwit init /etc/godwit --nats east=a.example,west=b.example,north=c.example \\
      --store east=s3://e/godwit,west=s3://w/godwit,north=s3://n/godwit --nodes east=gpu-1,west=gpu-2

`godwit access` adds and revokes nodes, tenants and admins later.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A new or empty folder for the files
    dir: PathBuf,
    /// The name or address at which each NATS server will be reached
    #[arg(long, value_name = "[REGION=]HOST[:PORT],..", required = true, value_delimiter = ',')]
    nats: Vec<Placed<Host>>,
    /// The folder or bucket for checkpoints, logs and history, or REGION=STORE,..
    #[arg(long, value_name = "DIR|URL", value_parser = shared_store)]
    store: String,
    #[command(flatten)]
    bucket: StoreFlags,
    /// The names of 1, 3 or 5 coordinators. With no regions, they are dealt out to those of --nats
    #[arg(long, value_name = "[REGION=]NAME,..", value_delimiter = ',')]
    #[arg(default_value = "a,b,c")]
    coordinators: Vec<Placed<CoordinatorName>>,
    /// The region that the leader should be in
    #[arg(long, value_name = "REGION", value_parser = placed::region)]
    leader_region: Option<String>,
    /// Serve HTTPS: the name or address at which each coordinator will be reached [port: 7700]
    #[arg(long, value_name = "HOST[:PORT],..", value_delimiter = ',', value_parser = http::host)]
    http: Vec<Host>,
    /// The nodes to make files for
    #[arg(long, value_name = "[REGION=]NAME,..", value_delimiter = ',')]
    nodes: Vec<Placed<NodeName>>,
    /// The tenants to make files for
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = name::<TenantName>)]
    tenants: Vec<TenantName>,
    /// The admins to make files for
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = name::<AdminName>)]
    #[arg(default_value = "admin")]
    admins: Vec<AdminName>,
    /// Where each daemon and NATS server makes a folder of its own, on its machine's local disk
    #[arg(long, value_name = "DIR", default_value = "/var/lib/godwit")]
    #[arg(value_parser = on_every_machine)]
    data_dir: String,
    /// Where each daemon serves its metrics and health: 0.0.0.0 lets other machines in
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    metrics_address: IpAddr,
    #[command(flatten)]
    tls: Brought,
}

fn name<N: FromStr>(text: &str) -> Result<N, N::Err> {
    text.trim().parse()
}

fn on_every_machine(text: &str) -> Result<String, &'static str> {
    text.starts_with('/')
        .then(|| text.into())
        .ok_or("other machines use it too, so give a path from /")
}

fn shared_store(text: &str) -> Result<String> {
    let locations: Locations = text.parse()?;
    for (_, location) in &locations.0 {
        if let Location::Folder(folder) = location {
            on_every_machine(&folder.to_string_lossy()).map_err(usage)?;
        }
    }
    Ok(locations.to_string())
}

pub(super) fn execute(mut args: Args) -> Result<()> {
    let routes = args.check()?;
    args.settle_regions()?;
    args.check_http()?;
    let certificates = args.tls.or_generate(&items(&args.nats), &args.http)?;
    let root = claim(&args.dir)
        .map_err(|error| usage(format!("cannot use {}: {error}", args.dir.display())))?;

    let mut registry = Registry::open(Path::new(&root))?;
    let data_dir = args.data_dir.trim_end_matches('/');
    let servers = write_servers(&root, data_dir, &args.nats, routes, &certificates)?;
    let own_dir = format!("{data_dir}/agent-{}", registry::NAME);
    let login = |node: &Placed<NodeName>| Identity::Node(node.item.clone());
    let regions =
        args.nodes.iter().filter_map(|it| Some((login(it).to_string(), it.region.clone()?)));
    let (agent, regions) = (toml::toml! { data_dir = own_dir }, regions.collect());
    registry.site = Site { ca: certificates.ca.clone(), servers, agent, regions };
    let bucket = toml::Table::try_from(&args.bucket)?;
    registry.site.agent.extend(bucket.clone());
    let metrics = |port| SocketAddr::new(args.metrics_address, port).to_string();
    registry.site.agent.insert("metrics_listen".into(), metrics(AGENT_METRICS_PORT).into());
    let admins = args.admins.iter().cloned().map(Identity::Admin);
    let tenants = args.tenants.iter().cloned().map(Identity::Tenant);
    for identity in admins.chain(tenants).chain(args.nodes.iter().map(login)) {
        registry.add(identity.clone())?;
        registry.issue(&identity)?;
    }

    let members: Vec<_> = args.coordinators.iter().map(|it| it.item.as_str()).collect();
    for (position, Placed { region, item }) in args.coordinators.iter().enumerate() {
        let (name, members, store) = (item.as_str(), members.clone(), args.store.as_str());
        let own_dir = format!("{data_dir}/coordinator-{name}");
        let mut settings =
            toml::toml! { name = name  members = members  data_dir = own_dir  store = store };
        settings.extend(bucket.clone());
        settings.insert("metrics_listen".into(), metrics(COORDINATOR_METRICS_PORT).into());
        if let Some(region) = region.as_deref() {
            settings.extend(toml::toml! { region = region  network = "wan" });
        }
        if args.nats.len() == 2 {
            settings.extend(toml::toml! { stream_replicas = 2 });
        }
        let preferred = args.leader_region.as_deref();
        settings.extend(preferred.map(|region| ("leader_region".into(), region.into())));
        settings.extend(registry.connection(&Identity::Coordinator));
        settings.extend(args.http_settings(position, &certificates)?);
        let file = registry.root().join(format!("coordinators/{name}.toml"));
        private::write(&file, &settings.to_string())?;
    }
    registry.save()?;
    show::print(next_steps(&args, &root, &registry.site.servers))
}

impl Args {
    /// Refuses what cannot work before anything is written. Gives the routes between the servers.
    fn check(&self) -> Result<Vec<Host>> {
        if !matches!(self.coordinators.len(), 1 | 3 | 5) {
            return Err(usage("--coordinators: give 1, 3 or 5 names, such as a,b,c"));
        }
        if let Some(name) = repeated(&items(&self.coordinators)) {
            return Err(usage(format!("--coordinators: {name} is listed twice")));
        }
        let hosts = items(&self.nats);
        let routes = match hosts.as_slice() {
            [_] => Some(Vec::new()),
            several => several.iter().map(Host::for_routes).collect(),
        };
        const ROUTES: &str = "each server listens for the others 2000 above its own port";
        let routes =
            routes.ok_or_else(|| usage(format!("--nats: a port is too high: {ROUTES}")))?;
        match (repeated(&hosts), repeated(&[&hosts[..], &routes].concat())) {
            (Some(host), _) => Err(usage(format!("--nats: {host} is listed twice"))),
            (_, Some(host)) => Err(usage(format!("--nats: {host} is taken: {ROUTES}"))),
            _ => Ok(routes),
        }
    }
}

fn items<T: Clone>(all: &[Placed<T>]) -> Vec<T> {
    all.iter().map(|it| it.item.clone()).collect()
}

fn repeated<T: PartialEq>(items: &[T]) -> Option<&T> {
    items.iter().enumerate().find(|(at, item)| items[..*at].contains(item)).map(|(_, item)| item)
}

/// Gives the folder's whole path. Of two commands that race for it, one fails.
fn claim(dir: &Path) -> io::Result<String> {
    fs::create_dir_all(dir)?;
    let root = dir.canonicalize()?.into_os_string().into_string();
    let root = root.map_err(|_| io::Error::other("its path is not UTF-8"))?;
    if fs::read_dir(dir)?.next().is_some() {
        return Err(io::Error::other(
            "it is not empty, and nothing is ever overwritten. Name a new folder, or change an \
             existing cluster with `godwit access`",
        ));
    }
    // Inside a project, this keeps the passwords out of commits and of shipped workdirs.
    io::Write::write_all(&mut fs::File::create_new(dir.join(".gitignore"))?, b"*\n")?;
    Ok(root)
}

fn write_servers(
    root: &str,
    data_dir: &str,
    hosts: &[Placed<Host>],
    routes: Vec<Host>,
    tls: &Certificates,
) -> Result<Vec<Server>> {
    let write = |file: &str, text: &String| private::write(&Path::new(root).join(file), text);
    write(nats_conf::CERT, &tls.cert)?;
    write(nats_conf::KEY, &tls.key)?;
    tls.ca.iter().try_for_each(|ca| write(nats_conf::CA, ca))?;
    tls.ca_key.iter().try_for_each(|key| write("ca-key.pem", key))?;

    let group = Group { root, has_ca: tls.ca.is_some(), routes, route_password: new_password()? };
    let regions = std::collections::BTreeSet::from_iter(hosts.iter().flat_map(|it| &it.region));
    let mut servers = Vec::new();
    for (position, Placed { region, item: host }) in hosts.iter().enumerate() {
        let number = if hosts.len() == 1 { String::new() } else { format!("-{}", position + 1) };
        let config = format!("{}/nats{number}.conf", nats_conf::FOLDER);
        let streams = nats_conf::jetstream(&format!("{data_dir}/nats{number}"), regions.len() >= 3);
        write(&config, &(group.server(position, host, region.as_deref()) + &streams))?;
        servers.push(Server { url: format!("tls://{host}"), region: region.clone(), config });
    }
    Ok(servers)
}

fn next_steps(args: &Args, root: &str, servers: &[Server]) -> String {
    let path = |file: &str| quoted(&format!("{root}/{file}"));
    let start = |(server, host): (&Server, &Placed<Host>)| {
        format!("     nats-server --config {}    # on {}\n", path(&server.config), host.item.name)
    };
    let coordinator = |name| {
        format!("     godwit coordinator --config {}\n", path(&format!("coordinators/{name}.toml")))
    };
    let add = |kind| format!("godwit access add {kind} NAME --dir {}", quoted(root));
    let store_step = match &args.store {
        folder if folder.starts_with('/') => {
            format!("Mount {folder} on every coordinator and node.")
        }
        _ if args.store.parse().is_ok_and(|Locations(all)| all.len() > 1) => {
            "Give every coordinator and node the use of every store; see docs/regions.md.".into()
        }
        url => {
            format!("Give every coordinator and node credentials for {url}; see docs/stores.md.")
        }
    };
    format!(
        "Wrote {root}. Its files hold passwords: give each machine or person only their own, and\n\
         keep them at mode 0600.\n\n\
         1. Copy {} to the same path on each NATS machine, and run:\n{}\
         2. {store_step}\n\
         3. Copy each coordinator's file to its machine, and run:\n{}\
         4. Copy each node's file to its machine, and run as root:\n     \
         godwit agent --config {}\n\
         5. Check it:\n     godwit cluster status --config {}\n\
         6. Give each tenant {} to keep as ~/.config/godwit/client.toml.\n{}\n\
         To add more:\n  {}\n  {}\n",
        path(nats_conf::FOLDER),
        servers.iter().zip(&args.nats).map(start).collect::<String>(),
        items(&args.coordinators).into_iter().map(coordinator).collect::<String>(),
        path(&format!("agents/{}.toml", args.nodes.first().map_or("NAME", |it| it.item.as_str()))),
        path(&format!("admins/{}.toml", args.admins[0])),
        path("tenants/NAME.toml"),
        args.http_step(&path(&format!("admins/{}.toml", args.admins[0]))),
        add("node"),
        add("tenant"),
    )
}
