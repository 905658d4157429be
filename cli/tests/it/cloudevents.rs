//! CloudEvents over NATS, in and out, as another system meets them.

mod outages;
mod python;
mod requests;

use std::time::Duration;

use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::{ConnectOptions, HeaderMap, Request, jetstream};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::cluster::{Cluster, PATIENCE, until};

/// Another system, with a tenant's or an admin's login.
struct Peer {
    nats: async_nats::Client,
    /// What its subjects end in.
    sender: String,
    runtime: Runtime,
}

fn event(id: &str, kind: &str, data: Value) -> Value {
    let kind = format!("godwit.v1.{kind}");
    json!({"specversion": "1.0", "source": "/tests", "id": id, "type": kind, "data": data})
}

/// One that no node can hold, and so that stays as it is put.
fn waiting_job(name: &str) -> Value {
    json!({"name": name, "run": "true", "gpus": 64})
}

/// The user, password and address in a URL, or in the first of several.
fn login_in(url: &str) -> (&str, &str, &str) {
    let first = url.split(',').next().unwrap().split_once("://").unwrap().1;
    let (login, address) = first.split_once('@').unwrap();
    let (user, password) = login.split_once(':').unwrap();
    (user, password, address)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Peer {
    fn tenant(cluster: &Cluster, name: &str) -> Self {
        Self::new(&cluster.url_of("tenant", name), name)
    }

    fn admin(cluster: &Cluster) -> Self {
        Self::new(&cluster.nats_url(), "default.dev")
    }

    /// For an admin.
    fn acting_as(self, tenant: &str) -> Self {
        Self { sender: format!("{tenant}.dev"), ..self }
    }

    fn new(url: &str, sender: &str) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let (user, password, address) = login_in(url);
        let nats = until("NATS takes the login", || {
            let options = ConnectOptions::with_user_and_password(user.into(), password.into());
            runtime.block_on(options.custom_inbox_prefix(format!("_INBOX.{user}")).connect(address))
        });
        Self { nats, sender: sender.into(), runtime }
    }

    /// Waits only until NATS has it.
    fn post(&self, subject: &str, reply: Option<&str>, payload: impl Into<String>) {
        let (subject, payload) = (subject.to_owned(), payload.into().into());
        self.runtime.block_on(async {
            match reply.map(String::from) {
                Some(reply) => self.nats.publish_with_reply(subject, reply, payload).await.unwrap(),
                None => self.nats.publish(subject, payload).await.unwrap(),
            }
            self.nats.flush().await.unwrap();
        });
    }

    /// Repeats a message until it is answered.
    #[track_caller]
    fn send(&self, way: &str, headers: &[(&str, &str)], payload: &[u8]) -> Value {
        let mut all = HeaderMap::new();
        headers.iter().for_each(|(name, value)| all.insert(*name, *value));
        let subject = format!("godwit.v1.{way}.{}", self.sender);
        let reply = until(&format!("{subject} answers"), || {
            let request = Request::new().headers(all.clone()).payload(payload.to_vec().into());
            let request = request.timeout(Some(Duration::from_secs(20)));
            self.runtime.block_on(self.nats.send_request(subject.clone(), request))
        });
        serde_json::from_slice(&reply.payload).unwrap()
    }

    #[track_caller]
    fn ask(&self, event: &Value) -> Value {
        self.send("request", &[], event.to_string().as_bytes())
    }

    /// Waits only until JetStream has it.
    #[track_caller]
    fn leave(&self, event: &Value) {
        let stored = self.send("inbox", &[], event.to_string().as_bytes());
        assert!(stored["stream"] == "GODWIT_INBOX" && stored["error"].is_null(), "{stored}");
    }

    fn info(&self, stream: &str) -> Result<jetstream::stream::Info, async_nats::Error> {
        self.runtime.block_on(async {
            Ok(jetstream::new(self.nats.clone()).get_stream(stream).await?.cached_info().clone())
        })
    }

    /// All that a stream holds, with each message's `Godwit-After`.
    fn messages(&self, stream: &str) -> Result<Vec<(Value, String)>, async_nats::Error> {
        self.runtime.block_on(async {
            let stream = jetstream::new(self.nats.clone()).get_stream(stream).await?;
            let reader = stream.create_consumer(OrderedConfig::default()).await?;
            let (mut messages, mut all) = (reader.messages().await?, Vec::new());
            for _ in 0..stream.cached_info().state.messages {
                let message = timeout(PATIENCE / 4, messages.next()).await?.ok_or("ended")??;
                let after = message.headers.as_ref().and_then(|all| all.get("Godwit-After"));
                let after = after.map(ToString::to_string).unwrap_or_default();
                all.push((serde_json::from_slice(&message.payload)?, after));
            }
            Ok(all)
        })
    }

    /// Waits until a stream's events satisfy `holds`.
    #[track_caller]
    fn stream_when(&self, stream: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        until(&format!("{stream} is as expected"), || {
            let all = self.messages(stream).map_err(|error| json!(error.to_string()))?;
            if stream.starts_with("GODWIT_FEED") {
                assert!(all.is_sorted_by(|(a, _), (_, follows)| a["id"] == *follows), "{all:#?}");
            }
            let all = Vec::from_iter(all.into_iter().map(|(event, _)| event));
            if holds(&all) { Ok(all) } else { Err(json!(all)) }
        })
    }

    /// Waits until a stream holds just what `godwit events --json` prints for this login.
    #[track_caller]
    fn level(&self, cluster: &Cluster, stream: &str) -> Vec<Value> {
        let file = match self.sender.contains('.') {
            true => cluster.dir().join("client.toml"),
            false => cluster.dir().join(format!("tenants/{}.toml", self.sender)),
        };
        let print = ["events", "--json", "--config", file.to_str().unwrap()];
        self.stream_when(stream, |all| all == lines(&cluster.ok(&print)))
    }
}

/// As `ID accepted` or `ID rejected`, in order.
fn outcomes(feed: &[Value]) -> Vec<String> {
    let outcome = |event: &Value| {
        let verdict = event["type"].as_str()?.strip_prefix("godwit.v1.request.")?;
        Some(format!("{} {verdict}", event["data"]["request"]["id"].as_str()?))
    };
    feed.iter().filter_map(outcome).collect()
}
