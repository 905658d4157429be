//! A group of coordinators that a test can stop and start.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use godwit_artifacts::{ClusterStore, Store};
use godwit_bus::{Bus, CallError, Client, Servers};
use godwit_coordinator::Config;
use godwit_events::api::{
    ApiError, ClusterStatus, EventView, JobState, JobView, ListJobs, Operation, ReadEvents, Status,
    Submit,
};
use godwit_events::units::Span;
use godwit_events::{JobId, TenantName};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::nats::Nats;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Cluster {
    pub(crate) bus: Bus,
    pub(crate) client: Client,
    /// By name: `c1`, `c2`, ... A change takes effect at the next start.
    pub(crate) configs: BTreeMap<String, Config>,
    running: BTreeMap<String, (oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>)>,
    _nats: Nats,
    folder: TempDir,
}

impl Cluster {
    pub(crate) async fn of(size: usize) -> Self {
        Self::tuned(size, |_| {}).await
    }

    pub(crate) async fn tuned(size: usize, tune: impl Fn(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let nats = Nats::start("").await;
        let servers: Servers = nats.url.parse().unwrap();
        let names: Vec<_> = (1..=size).map(|number| format!("c{number}")).collect();
        let configure = |name: &String| {
            let store = folder.path().join("store").display().to_string();
            let data_dir = folder.path().join(name);
            let mut config = Config::new(name.parse().unwrap(), servers.clone(), data_dir, store);
            config.members = names.iter().map(|name| name.parse().unwrap()).collect();
            // A scripted agent speaks only when it is told to.
            config.node_timeout = Span::from_secs(600);
            tune(&mut config);
            (name.clone(), config)
        };
        let configs = names.iter().map(configure).collect();
        let bus = Bus::connect_patiently(&servers, "test").await;
        let client = Client::new(bus.clone(), TenantName::default(), PATIENCE);
        let running = BTreeMap::new();
        let mut cluster = Self { bus, client, configs, running, _nats: nats, folder };
        names.iter().for_each(|name| cluster.start(name));
        cluster.leader().await;
        cluster
    }

    pub(crate) fn start(&mut self, name: &str) {
        let (stop, stopped) = oneshot::channel();
        let run =
            godwit_coordinator::run(self.configs[name].clone(), async { drop(stopped.await) });
        self.running.insert(name.into(), (stop, tokio::spawn(run)));
    }

    pub(crate) async fn stop(&mut self, name: &str) {
        let (stop, run) = self.running.remove(name).unwrap();
        drop(stop);
        run.await.unwrap().unwrap();
    }

    pub(crate) async fn leader(&self) -> String {
        self.ask(ClusterStatus {}).await.leader.to_string()
    }

    /// The leader, then the others.
    pub(crate) async fn roles(&self) -> [String; 3] {
        let leader = self.leader().await;
        let mut names: Vec<_> = self.configs.keys().cloned().collect();
        names.sort_by_key(|name| *name != leader);
        names.try_into().unwrap()
    }

    pub(crate) async fn until_caught_up(&self, name: &str) {
        eventually(async || {
            let group = self.ask(ClusterStatus {}).await.coordinators;
            group
                .into_iter()
                .find(|c| c.name.as_str() == name && c.voter && c.reachable && c.lag == 0)
        })
        .await;
    }

    pub(crate) fn data_dir(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) async fn store(&self) -> ClusterStore {
        let view = self.ask(ClusterStatus {}).await;
        Store::open(view.store).unwrap().cluster(view.id)
    }

    pub(crate) fn client_of(&self, tenant: &str) -> Client {
        Client::new(self.bus.clone(), tenant.parse().unwrap(), PATIENCE)
    }

    pub(crate) fn admin(&self) -> Client {
        self.client.clone().by_admin("ops".parse().unwrap())
    }

    /// Asks as the tenant `default`, unless it takes an admin.
    async fn call<O: Operation>(&self, request: &O) -> Result<O::Response, CallError> {
        if O::FOR_ADMINS { self.admin() } else { self.client.clone() }.call(request).await
    }

    pub(crate) async fn ask<O: Operation>(&self, request: O) -> O::Response {
        self.call(&request).await.unwrap()
    }

    pub(crate) async fn refusal<O: Operation>(&self, request: O) -> ApiError {
        match self.call(&request).await.err() {
            Some(CallError::Refused(error)) => error,
            other => panic!("expected a refusal, got {other:?}"),
        }
    }

    pub(crate) async fn submit(&self, name: &str) -> JobId {
        self.ask(Submit::new(json!({"name": name, "run": "true"}))).await.id
    }

    pub(crate) async fn job(&self, id: JobId) -> JobView {
        self.ask(Status { job: id.into(), newer_than: None, wait: Span::ZERO }).await
    }

    pub(crate) async fn job_when(&self, id: JobId, ready: impl Fn(&JobView) -> bool) -> JobView {
        eventually(async || Some(self.job(id).await).filter(&ready)).await
    }

    pub(crate) async fn job_names(&self) -> Vec<String> {
        let mut query = ListJobs { states: JobState::ALL.into(), ..ListJobs::default() };
        let mut names = Vec::new();
        loop {
            let page = self.ask(query.clone()).await;
            names.extend(page.jobs.into_iter().map(|job| job.name));
            query.after = page.next;
            if page.next.is_none() {
                return names;
            }
        }
    }
}

/// Every event that `query` matches, fetched a few at a time.
pub(crate) async fn events(client: &Client, mut query: ReadEvents) -> Vec<EventView> {
    query.limit = Some(7);
    let mut events = Vec::new();
    loop {
        let page = client.call(&query).await.unwrap();
        events.extend(page.events);
        query.after = page.next;
        if page.caught_up {
            return events;
        }
    }
}

pub(crate) async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let until_found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, until_found).await.expect("the condition never held")
}
