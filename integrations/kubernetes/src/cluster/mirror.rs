//! A copy of the cluster, kept up by watches.
//!
//! When a watch expires the whole kind is listed again, and replaces the copy only once it is complete.
//! Through an outage the last copy stands.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use godwit_bus::Retry;
use godwit_kubeflow::{Kind, MANAGED_LABEL};
use imbl::OrdMap;
use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Complaint, Host, Object, Pod};

/// On a namespace, it names the tenant to whom the namespace's jobs belong.
pub(crate) const TENANT_LABEL: &str = "godwit.io/tenant";
/// A kind whose definition is not installed is looked for this often.
const LOOK_FOR_KIND: Duration = Duration::from_secs(5);

/// An object may be deleted as soon as it ends, by its `ttlSecondsAfterFinished`. Its verdict must still
/// reach the leader.
const OBJECT_LINGERS: Duration = Duration::from_secs(10);
/// An evicted pod may go before its operator says that the job has failed, and is the job's excuse.
const POD_LINGERS: Duration = Duration::from_secs(5);

type Table<T> = OrdMap<String, Arc<T>>;

/// The cluster at one moment. A clone costs nothing.
#[derive(Clone, Default)]
pub(crate) struct View {
    /// By name.
    pub(crate) hosts: Table<Host>,
    /// The label that names a tenant, if any, of each namespace.
    pub(crate) namespaces: Table<Option<String>>,
    /// By uid, as are the objects.
    pub(crate) pods: Table<Pod>,
    pub(crate) objects: Table<Object>,
    /// The tables that have been listed once.
    listed: BTreeSet<String>,
}

pub(crate) struct Mirror(watch::Sender<View>);

impl Default for Mirror {
    fn default() -> Self {
        Self(watch::Sender::new(View::default()))
    }
}

/// How one watch is kept.
struct Feed<K, T> {
    name: String,
    table: fn(&mut View) -> &mut Table<T>,
    key: fn(&K) -> String,
    convert: Box<dyn Fn(K) -> T + Send + Sync>,
    /// Whether an entry of the table is this watch's.
    covers: Box<dyn Fn(&T) -> bool + Send + Sync>,
    /// What is to be kept of a deleted entry, and for how long, since a pass must not miss how it ended.
    remains: fn(&T) -> Option<(T, Duration)>,
    /// The cluster need not have this kind.
    is_optional: bool,
}

impl<K: 'static, T: 'static> Feed<K, T> {
    fn of_all(
        name: &str,
        table: fn(&mut View) -> &mut Table<T>,
        key: fn(&K) -> String,
        convert: fn(K) -> T,
    ) -> Self {
        let (convert, covers) = (Box::new(convert), Box::new(|_: &T| true));
        Self {
            name: name.into(),
            table,
            key,
            convert,
            covers,
            remains: |_| None,
            is_optional: false,
        }
    }
}

fn uid(object: &impl ResourceExt) -> String {
    object.uid().unwrap_or_default()
}

impl View {
    fn is_filled(&self) -> bool {
        self.listed.len() == 3 + Kind::ALL.len()
    }
}

impl Mirror {
    pub(crate) fn view(&self) -> View {
        self.0.borrow().clone()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<View> {
        self.0.subscribe()
    }

    pub(crate) fn is_filled(&self) -> bool {
        self.0.borrow().is_filled()
    }

    pub(crate) async fn filled(&self) {
        // This cannot fail while the sender is borrowed.
        let _ = self.changes().wait_for(View::is_filled).await;
    }

    /// Notes a binding ahead of the watch, so that the next pass does not take the pod for unbound.
    pub(crate) fn note_bound(&self, pod: &Pod, node: &str, object: &Object) {
        self.0.send_modify(|view| {
            if let Some(known) = view.pods.get_mut(&pod.uid).filter(|known| known.node.is_none()) {
                let known = Arc::make_mut(known);
                (known.node, known.bound_for) = (Some(node.into()), Some(object.uid.clone()));
            }
        });
    }

    pub(crate) async fn follow(&self, client: Client) -> Infallible {
        let tenant = |namespace: core::Namespace| namespace.labels().get(TENANT_LABEL).cloned();
        let hosts = Feed::of_all("nodes", |view| &mut view.hosts, ResourceExt::name_any, Host::of);
        let namespaces =
            Feed::of_all("namespaces", |view| &mut view.namespaces, ResourceExt::name_any, tenant);
        let pods = Feed {
            remains: |pod: &Pod| Some((pod.excuse()?, POD_LINGERS)),
            ..Feed::of_all("pods", |view| &mut view.pods, uid, Pod::of)
        };
        let objects = Kind::ALL.map(|kind| {
            let feed = Feed {
                name: format!("{} {}", kind.plural(), kind.version()),
                table: |view| &mut view.objects,
                key: uid,
                convert: Box::new(move |object| Object::of(kind, object)),
                covers: Box::new(move |object: &Object| object.kind == kind),
                remains: |object| object.has_verdict().then(|| (object.clone(), OBJECT_LINGERS)),
                is_optional: true,
            };
            let api = Api::all_with(client.clone(), &Object::resource(kind));
            self.keep(api, Config::default().labels(&format!("{MANAGED_LABEL}=true")), feed)
        });
        let (never, ..) = tokio::join!(
            self.keep(Api::<core::Node>::all(client.clone()), Config::default(), hosts),
            self.keep(Api::<core::Namespace>::all(client.clone()), Config::default(), namespaces),
            self.keep(Api::<core::Pod>::all(client.clone()), Config::default(), pods),
            join_all(objects),
        );
        never
    }

    async fn keep<K, T>(&self, api: Api<K>, config: Config, feed: Feed<K, T>) -> Infallible
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: Send + Sync + 'static,
    {
        let new_retry = || Retry::new(Duration::from_millis(100), Duration::from_secs(2));
        let (mut retry, mut complaint) = (new_retry(), Complaint::default());
        let mut listing = Vec::new();
        let entry = |object: K| ((feed.key)(&object), Arc::new((feed.convert)(object)));
        let mut events = watcher::watcher(api, config).boxed();
        loop {
            let Some(event) = events.next().await else { return std::future::pending().await };
            match event {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => listing.push(entry(object)),
                Ok(Event::InitDone) => {
                    self.replace(&feed, std::mem::take(&mut listing));
                    retry = new_retry();
                    complaint.withdraw();
                }
                Ok(Event::Apply(object)) => {
                    let (key, value) = entry(object);
                    self.0.send_modify(|view| drop((feed.table)(view).insert(key, value)));
                }
                Ok(Event::Delete(object)) => {
                    let ((key, last), view, table) = (entry(object), self.0.clone(), feed.table);
                    if let Some((last, time)) = (feed.remains)(&last) {
                        view.send_modify(|view| drop(table(view).insert(key.clone(), last.into())));
                        tokio::spawn(async move {
                            tokio::time::sleep(time).await;
                            view.send_modify(|view| drop(table(view).remove(&key)));
                        });
                    } else {
                        view.send_modify(|view| drop(table(view).remove(&key)));
                    }
                }
                Err(error) if feed.is_optional && code_of(&error) == Some(404) => {
                    self.replace(&feed, Vec::new());
                    tokio::time::sleep(LOOK_FOR_KIND).await;
                }
                Err(error) if code_of(&error) == Some(410) => {
                    tracing::info!("the watch on {} has expired; listing them again", feed.name);
                }
                Err(error) => {
                    complaint.make(format!("cannot watch {}: {error}", feed.name));
                    retry.pause().await;
                }
            }
        }
    }

    fn replace<K, T>(&self, feed: &Feed<K, T>, entries: Vec<(String, Arc<T>)>) {
        self.0.send_modify(|view| {
            view.listed.insert(feed.name.clone());
            let table = (feed.table)(view);
            let others = std::mem::take(table).into_iter().filter(|(_, it)| !(feed.covers)(it));
            *table = others.chain(entries).collect();
        });
    }
}

fn code_of(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}
