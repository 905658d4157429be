//! One replica: it mirrors the cluster all the time, and acts while it holds the lease.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_bus::{Bus, Client};
use godwit_events::TenantName;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{Mirror, Server};
use crate::health::Health;
use crate::kubeflow::Kubeflow;
use crate::lease::Lease;
use crate::nodes::{self, Board};
use crate::own::OwnJobs;
use crate::settings::Settings;

/// The least between passes, so that a burst of changes costs one.
const SETTLE: Duration = Duration::from_millis(50);
/// The most between passes, for what falls due with no change.
const TICK: Duration = Duration::from_secs(1);
/// A pass is held up for no longer by one request. The next pass asks again.
const PATIENCE: Duration = Duration::from_secs(3);

/// What the parts of the acting replica share.
pub(crate) struct Bridge {
    pub(crate) settings: Arc<Settings>,
    pub(crate) server: Server,
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) board: Board,
    pub(crate) bus: Bus,
    pub(crate) health: Arc<Health>,
    admin_bus: Bus,
}

impl Bridge {
    pub(crate) fn client(&self, tenant: &TenantName) -> Client {
        let admin = self.settings.admin_login.name.clone();
        Client::new(self.admin_bus.clone(), tenant.clone(), PATIENCE).by_admin(admin)
    }
}

/// Leaves every pod running when it is told to stop.
pub(crate) async fn run(
    settings: Arc<Settings>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let config = kube::Config::infer().await;
    let config = config.context("cannot find the API server; set KUBECONFIG, or run in a pod")?;
    let client = kube::Client::try_from(config).context("cannot use the API server's settings")?;
    let lease = Lease::new(client.clone(), &settings);
    let mirror = Arc::new(Mirror::default());
    let health = Health::start(&settings, Arc::clone(&mirror), lease.standing())?;

    let act = async {
        let bus = Bus::connect_patiently(&settings.login, "godwit-kube").await;
        let admin_bus =
            Bus::connect_patiently(&settings.admin_login.servers, "godwit-kube admin").await;
        health.watch_bus(&bus);
        mirror.filled().await;
        let serve = async {
            loop {
                let bridge = Arc::new(Bridge {
                    settings: Arc::clone(&settings),
                    server: Server::new(client.clone(), lease.standing()),
                    mirror: Arc::clone(&mirror),
                    board: Board::default(),
                    bus: bus.clone(),
                    health: Arc::clone(&health),
                    admin_bus: admin_bus.clone(),
                });
                if let Err(error) = serve_a_term(&bridge, lease.standing()).await {
                    return error;
                }
            }
        };
        // A replica that cannot work must not keep the lease from one that can.
        tokio::select! {
            never = lease.keep() => match never {},
            error = serve => error,
        }
    };
    let ended = tokio::select! {
        never = mirror.follow(client.clone()) => match never {},
        error = act => Err(error),
        () = stop => Ok(()),
    };
    lease.give_up().await;
    ended
}

/// Waits for the lease, and returns when another replica has taken it. A lease that merely could not
/// be renewed stops the changes but not the reports, so that an outage of the API server loses no node.
async fn serve_a_term(
    bridge: &Arc<Bridge>,
    mut standing: watch::Receiver<crate::lease::Standing>,
) -> anyhow::Result<()> {
    standing.wait_for(Option::is_some).await?;
    let mut parts = tokio::task::JoinSet::new();
    // A task of its own, so that no pass delays a heartbeat.
    parts.spawn(nodes::speak_for_all(Arc::clone(bridge)));
    tokio::select! {
        _ = standing.wait_for(Option::is_none) => Ok(()),
        Some(ended) = parts.join_next() => ended?.map(|never| match never {}),
        never = carry_out(bridge) => match never {},
    }
}

async fn carry_out(bridge: &Arc<Bridge>) -> Infallible {
    let (mut kubeflow, mut own) = (Kubeflow::new(bridge), OwnJobs::new(bridge));
    let (mut objects, mut sets) = (bridge.mirror.changes(), bridge.board.changes());
    loop {
        objects.mark_unchanged();
        sets.mark_unchanged();
        if let Some(duties) = bridge.board.duties().filter(|_| bridge.server.may_write()) {
            let view = bridge.mirror.view();
            let mut reports = kubeflow.pass(&view, &duties).await;
            reports.extend(own.pass(&view, &duties).await);
            bridge.board.post(reports);
        }
        sleep(SETTLE).await;
        let changed = async {
            tokio::select! {
                _ = objects.changed() => {}
                _ = sets.changed() => {}
            }
        };
        let _due = timeout(TICK, changed).await;
    }
}
