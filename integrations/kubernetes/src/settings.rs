//! What an operator tells the bridge.

use std::net::SocketAddr;
use std::time::Duration;

use godwit_bus::{Authority, Identity, Servers};
use godwit_events::units::Span;
use godwit_events::{AdminName, NodeName};
use serde::Deserialize;
use tracing_subscriber::filter::LevelFilter;

/// Runs Godwit's jobs, Kubeflow's among them, on the cluster of KUBECONFIG or of its own pod.
#[derive(clap::Parser)]
#[command(name = "godwit-kube", version)]
pub(crate) struct Settings {
    /// The file from `godwit access add bridge NAME`, with which it speaks for nodes
    #[arg(long, env = "GODWIT_KUBE_LOGIN", value_name = "FILE", value_parser = bridge_login)]
    pub(crate) login: Servers,
    /// The file from `godwit access add admin NAME`, with which it submits jobs for tenants
    #[arg(long, env = "GODWIT_KUBE_ADMIN_LOGIN", value_name = "FILE", value_parser = admin_login)]
    pub(crate) admin_login: AdminLogin,
    /// This Kubernetes cluster's name, which no other bridge of the same Godwit may use
    #[arg(long, env = "GODWIT_KUBE_CLUSTER", default_value = "kubernetes", value_parser = word)]
    pub(crate) cluster: String,
    /// Its own namespace, which holds the Lease
    #[arg(long, env = "GODWIT_KUBE_NAMESPACE", default_value = "godwit")]
    pub(crate) namespace: String,
    /// This replica's name in the Lease [default: the host's name and a random number]
    #[arg(long, env = "GODWIT_KUBE_IDENTITY")]
    pub(crate) identity: Option<String>,
    /// How long after a replica falls silent another takes over
    #[arg(long, env = "GODWIT_KUBE_LEASE", value_name = "TIME", default_value = "6s")]
    #[arg(value_parser = at_least_a_second)]
    pub(crate) lease: Duration,
    /// How long a placed job's pods may take to be bound before the job is rolled back
    #[arg(long, env = "GODWIT_KUBE_BIND_TIMEOUT", value_name = "TIME", default_value = "2m")]
    #[arg(value_parser = at_least_a_second)]
    pub(crate) bind_timeout: Duration,
    /// The schedulerName of the pods that it binds
    #[arg(long, env = "GODWIT_KUBE_SCHEDULER_NAME", default_value = "godwit")]
    pub(crate) scheduler_name: String,
    /// The region of nodes that have no label for it
    #[arg(long, env = "GODWIT_KUBE_REGION", default_value = "default", value_parser = word)]
    pub(crate) region: String,
    /// Report the nodes that match this, such as pool=gpu [default: all that advertise a GPU]
    #[arg(long, env = "GODWIT_KUBE_NODE_SELECTOR", value_name = "SELECTOR")]
    pub(crate) node_selector: Option<godwit_events::spec::Selector>,
    /// Goes before each node's name, for clusters whose nodes have the same names
    #[arg(long, env = "GODWIT_KUBE_NODE_PREFIX", value_name = "TEXT", value_parser = word)]
    pub(crate) node_prefix: Option<String>,
    /// The label that names a node's rack
    #[arg(long, env = "GODWIT_KUBE_RACK_LABEL", default_value = "topology.kubernetes.io/rack")]
    pub(crate) rack_label: String,
    /// Where the pods of Godwit's own jobs go. Tenants should have no rights there
    #[arg(long, env = "GODWIT_KUBE_JOBS_NAMESPACE", default_value = "godwit-jobs")]
    pub(crate) jobs_namespace: String,
    /// Godwit's image, for those pods' sidecar. Without it, only Kubeflow's jobs run here
    #[arg(long, env = "GODWIT_KUBE_POD_IMAGE", value_name = "IMAGE")]
    pub(crate) pod_image: Option<String>,
    /// The Secret with that sidecar's variables
    #[arg(long, env = "GODWIT_KUBE_POD_SECRET", default_value = "godwit-pods")]
    pub(crate) pod_secret: String,
    /// The claim that holds the store, and the store's path, if the store is a folder
    #[arg(long, env = "GODWIT_KUBE_STORE_CLAIM", value_name = "CLAIM:PATH", value_parser = store_claim)]
    pub(crate) store_claim: Option<(String, String)>,
    /// Jobs' mounts from under this path come from this claim. It may be repeated
    #[arg(long, env = "GODWIT_KUBE_VOLUME", value_name = "PATH=CLAIM", value_parser = volume)]
    #[arg(value_delimiter = ',')]
    pub(crate) volume: Vec<(String, String)>,
    /// Serve /metrics, /healthz and /readyz here. A port alone is on loopback [default: nowhere]
    #[arg(long, env = "GODWIT_KUBE_METRICS_LISTEN", value_name = "[IP:]PORT")]
    #[arg(value_parser = godwit_telemetry::listen_address)]
    pub(crate) metrics_listen: Option<SocketAddr>,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "GODWIT_KUBE_LOG_LEVEL", default_value = "info")]
    pub(crate) log_level: LevelFilter,
}

#[derive(Clone)]
pub(crate) struct AdminLogin {
    pub(crate) servers: Servers,
    pub(crate) name: AdminName,
}

fn read_login(path: &str) -> Result<Servers, String> {
    #[derive(Deserialize)]
    struct File {
        nats: String,
        ca: Option<String>,
    }
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read it: {error}"))?;
    // The whole error would quote the line, which may hold the password.
    let file: File = toml::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        format!("{}; use the file that `godwit access add` wrote", error.message())
    })?;
    let servers: Servers = file.nats.parse().map_err(|error| format!("nats: {error}"))?;
    let authority = file.ca.map(|text| text.parse::<Authority>()).transpose();
    Ok(servers.trusting(authority.map_err(|error| format!("ca: {error}"))?))
}

fn bridge_login(path: &str) -> Result<Servers, String> {
    let servers = read_login(path)?;
    match servers.identity() {
        Some(Identity::Bridge(_)) | None => Ok(servers),
        Some(other) => {
            Err(format!("it is the login {other}; make one with `godwit access add bridge NAME`"))
        }
    }
}

fn admin_login(path: &str) -> Result<AdminLogin, String> {
    let servers = read_login(path)?;
    match servers.identity() {
        Some(Identity::Admin(name)) => Ok(AdminLogin { servers, name }),
        _ => Err("it is no admin's login; make one with `godwit access add admin NAME`".into()),
    }
}

fn word(text: &str) -> Result<String, &'static str> {
    let checked = text.trim().parse::<NodeName>();
    checked.map(|word| word.to_string()).map_err(|_| "use 1 to 63 letters, digits, '-' or '_'")
}

fn at_least_a_second(text: &str) -> Result<Duration, String> {
    let span: Span = text.parse().map_err(|error| format!("{error}"))?;
    let is_sound = (Span::from_secs(1)..=Span::from_secs(24 * 3600)).contains(&span);
    is_sound.then(|| span.as_duration()).ok_or_else(|| "write a time from 1s to 24h".into())
}

fn store_claim(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.split_once(':').filter(|(claim, path)| !claim.is_empty() && path.starts_with('/'));
    pair.map(|(claim, path)| (claim.into(), path.into()))
        .ok_or("write one such as godwit-store:/store")
}

fn volume(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.rsplit_once('=').filter(|(path, claim)| !claim.is_empty() && path.starts_with('/'));
    pair.map(|(path, claim)| (path.into(), claim.into())).ok_or("write one such as /data=datasets")
}
