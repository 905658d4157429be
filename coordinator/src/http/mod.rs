//! The HTTP API, which every coordinator serves whether or not it leads.
//!
//! It is a client of the leader like any other. It finds whose token a request bears, and asks on
//! the bus in that tenant's or admin's name. So there is one path and one set of rules for both
//! protocols, and a request rides out a failover as the command line does.
//!
//! ```text
//! listener ─▶ routes ─▶ bearers, allowances ─▶ fields, body ─▶ call ──NATS──▶ leader
//! ```

mod allowances;
mod bearers;
mod body;
mod call;
mod checkpoints;
mod endpoint;
mod events;
mod fields;
mod inbox;
mod jobs;
mod listener;
mod logs;
mod openapi;
mod problem;
mod routes;
mod secret;
mod settings;
mod streams;
mod tenants;
mod tokens;
mod workdirs;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use godwit_bus::{Bus, Client};
use godwit_events::TenantName;
use godwit_telemetry::Metrics;
use tokio::task::JoinSet;

use self::allowances::Allowances;
use self::bearers::Bearers;
use self::listener::Listener;
pub use self::listener::URL_FILE;
use self::problem::{Code, Problem};
pub use self::secret::Secret;
pub use self::settings::{HttpConfig, Tls};
use crate::Config;
use crate::telemetry::count_responses;

/// How long a request waits for there to be a leader. Several elections long.
const PATIENCE: Duration = Duration::from_secs(10);

struct Gateway {
    /// Its own connection, so that large answers never queue in front of the leader's work.
    bus: OnceLock<Bus>,
    bearers: Bearers,
    allowances: Allowances,
}

impl Gateway {
    fn client(&self, tenant: TenantName) -> Result<Client, Problem> {
        let unconnected = || Problem::new(Code::Unavailable, "it has yet to connect to NATS");
        Ok(Client::new(self.bus.get().ok_or_else(unconnected)?.clone(), tenant, PATIENCE))
    }
}

/// Serves the API, if the settings ask for it, until the result is dropped.
pub(crate) async fn start(config: &Config, metrics: &Metrics) -> anyhow::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    let Some(http) = &config.http else { return Ok(tasks) };
    let listener = Listener::open(http, &config.data_dir).await?;
    let gateway = Arc::new(Gateway {
        bus: OnceLock::new(),
        bearers: Bearers::default(),
        allowances: Allowances::new(http),
    });
    tasks.spawn(listener.serve(count_responses(router(&gateway), metrics)));
    let (servers, name) = (config.servers.clone(), format!("godwit {} http", config.name));
    tasks.spawn(async move {
        let _ = gateway.bus.set(Bus::connect_patiently(&servers, &name).await);
    });
    Ok(tasks)
}

fn router(gateway: &Arc<Gateway>) -> Router {
    const SEE: &str = "/v1/openapi.json lists the routes";
    let unknown = async || Problem::new(Code::NotFound, format!("there is no such route; {SEE}"));
    let unfit = async || Problem::new(Code::MethodNotAllowed, format!("use another method; {SEE}"));
    routes::all()
        .into_router(gateway)
        .layer(map_response(keep_private))
        .merge(crate::dashboard::routes())
        .fallback(unknown)
        .method_not_allowed_fallback(unfit)
}

/// Answers hold users' text, which a browser must neither keep nor take for a page.
async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
