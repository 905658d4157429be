//! One replica acts at a time: the one that holds a Kubernetes Lease.
//!
//! A lease counts as expired once this replica has seen it unchanged for its length, so no two
//! clocks are compared.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease as Object, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Complaint;
use crate::settings::Settings;

const NAME: &str = "godwit-kube";

/// Until when this replica may make changes. `None` while another holds the lease.
pub(crate) type Standing = Option<Instant>;

pub(crate) struct Lease {
    api: Api<Object>,
    identity: String,
    length: Duration,
    standing: watch::Sender<Standing>,
}

impl Lease {
    pub(crate) fn new(client: kube::Client, settings: &Settings) -> Self {
        let identity = settings.identity.clone().unwrap_or_else(|| {
            let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
            format!("{host}-{:08x}", uuid::Uuid::new_v4().as_fields().0)
        });
        let api = Api::namespaced(client, &settings.namespace);
        Self { api, identity, length: settings.lease, standing: watch::Sender::new(None) }
    }

    pub(crate) fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    pub(crate) async fn keep(&self) -> Infallible {
        let (mut seen, mut complaint) = (None, Complaint::default());
        loop {
            let asked = Instant::now();
            match timeout(self.length, self.try_to_hold(&mut seen)).await {
                Ok(Ok(holds)) => {
                    complaint.withdraw();
                    // The last third is a margin for a request that is under way.
                    let before =
                        self.standing.send_replace(holds.then(|| asked + self.length * 2 / 3));
                    match (before.is_some(), holds) {
                        (false, true) => tracing::info!("{} holds the lease", self.identity),
                        (true, false) => tracing::warn!("another replica has taken the lease"),
                        _ => {}
                    }
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => {
                    complaint.make(format!("cannot take or renew the lease: {error}"))
                }
                Err(_) => complaint.make("the API server does not answer about the lease".into()),
            }
            sleep(self.length / 6).await;
        }
    }

    /// `seen` is the version last read, and since when it has been that.
    async fn try_to_hold(
        &self,
        seen: &mut Option<(Option<String>, Instant)>,
    ) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(NAME).await? else {
            let mut lease = Object { spec: Some(self.held()), ..Object::default() };
            lease.metadata.name = Some(NAME.into());
            return self.api.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let version = &lease.metadata.resource_version;
        seen.take_if(|(before, _)| before != version);
        let (_, since) = seen.get_or_insert_with(|| (version.clone(), Instant::now()));
        let terms = lease.spec.take().unwrap_or_default();
        let length = terms.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let is_anothers =
            terms.holder_identity.is_some_and(|it| !it.is_empty() && it != self.identity);
        if is_anothers && since.elapsed() < length.map_or(self.length, Duration::from_secs) {
            return Ok(false);
        }
        lease.spec = Some(self.held());
        self.api.replace(NAME, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn held(&self) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.length.as_secs_f64().ceil() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }
    }

    /// Lets another replica take over at once.
    pub(crate) async fn give_up(&self) {
        if self.standing.send_replace(None).is_none() {
            return;
        }
        let release = async {
            let mut lease = self.api.get(NAME).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            match holder.take_if(|holder| *holder == self.identity) {
                Some(_) => self.api.replace(NAME, &PostParams::default(), &lease).await.map(drop),
                None => Ok(()),
            }
        };
        // If this fails, the lease runs out by itself.
        let _released = timeout(self.length / 3, release).await;
    }
}
