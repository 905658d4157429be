//! Servers that are spread over regions: use the nearest that answers, and go home when possible.
//!
//! A process that stayed on another region's server would pay a round trip on every message, and
//! would be cut off by the loss of either region.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Servers;

/// How long a server may be silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
const LOOK_HOME_EVERY: Duration = Duration::from_secs(5);

/// The region of each address, in lower case. Empty if the addresses name none.
#[derive(Clone, Default)]
pub(crate) struct Regions {
    of_each: Vec<String>,
    home: Option<String>,
}

impl Regions {
    /// Takes the `REGION=` off each of the addresses. Home is at first the first one's region.
    pub(crate) fn split(text: &str) -> Result<(Self, Vec<&str>), &'static str> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (mut of_each, mut urls) = (Vec::new(), Vec::new());
        for part in text.split(',').map(str::trim) {
            // A token may hold an equals sign too.
            match part.split_once('=').filter(|(name, url)| is_name(name) && url.contains("://")) {
                Some((region, url)) => {
                    of_each.push(region.to_ascii_lowercase());
                    urls.push(url);
                }
                None => urls.push(part),
            }
        }
        if !of_each.is_empty() && of_each.len() != urls.len() {
            return Err("give every server a region, as in east=nats://host:4222, or none");
        }
        Ok((Self { home: of_each.first().cloned(), of_each }, urls))
    }

    fn is_home(&self, position: usize) -> bool {
        self.of_each.get(position) == self.home.as_ref()
    }
}

impl Servers {
    /// Prefers this region's servers, if it has any.
    pub fn near(mut self, region: &str) -> Self {
        let region = region.to_ascii_lowercase();
        if self.regions.of_each.contains(&region) {
            self.regions.home = Some(region);
        }
        self
    }

    /// Home first. Each process has an order of its own, which spreads the load.
    fn by_distance(&self) -> Vec<(bool, ServerAddr)> {
        let (mut numbered, dice) =
            (self.addresses.iter().enumerate().collect::<Vec<_>>(), RandomState::new());
        numbered.sort_by_key(|(at, _)| (!self.regions.is_home(*at), dice.hash_one(at)));
        numbered
            .into_iter()
            .map(|(at, server)| (self.regions.is_home(at), server.clone()))
            .collect()
    }
}

/// A silent region costs a command half a second, and not a whole timeout.
pub(crate) async fn connect(
    servers: &Servers,
    options: impl Fn() -> ConnectOptions,
) -> Result<Client, ConnectError> {
    if servers.regions.home.is_none() {
        return options().connect(servers.addresses.as_slice()).await;
    }
    let order: Vec<_> = servers.by_distance().into_iter().map(|(_, server)| server).collect();
    let mut tries = FuturesUnordered::new();
    for first in 0..order.len() {
        let (order, options) = ([&order[first..], &order[..first]].concat(), options());
        tries.push(async move {
            if first > 0 {
                sleep(HEAD_START * first as u32).await;
            }
            options.retain_servers_order().connect(order.as_slice()).await
        });
    }
    // Each try goes through every server, so the first to end has the answer.
    tries.next().await.unwrap_or_else(|| Err(ConnectErrorKind::ServerParse.into()))
}

/// Moves the connection whenever it is away and a server at home answers, until this is dropped.
pub(crate) fn keep_home(
    servers: &Servers,
    nats: &Client,
    mut link: watch::Receiver<bool>,
) -> JoinSet<()> {
    let mut task = JoinSet::new();
    if servers.regions.home.is_none() {
        return task;
    }
    let (servers, nats) = (servers.clone(), nats.clone());
    task.spawn(async move {
        loop {
            sleep(LOOK_HOME_EVERY).await;
            link.mark_unchanged();
            let (order, at_home) = look_home(&servers).await;
            if at_home.contains(&nats.server_info().server_id) {
                if link.changed().await.is_err() {
                    return;
                }
            } else if !at_home.is_empty() {
                tracing::info!("moving back to this region's NATS server");
                if nats.set_server_pool(order).await.is_ok() {
                    let _ = nats.force_reconnect().await;
                }
            }
        }
    });
    task
}

/// The order in which to try the servers, and the ids of those at home that answer.
async fn look_home(servers: &Servers) -> (Vec<ServerAddr>, Vec<String>) {
    let (order, mut ids) = (servers.by_distance(), Vec::new());
    for (_, server) in order.iter().filter(|(is_home, _)| *is_home) {
        let options = servers.connect_options().name("godwit probe");
        if let Ok(probe) = options.connect(server.clone()).await {
            ids.push(probe.server_info().server_id);
        }
    }
    (order.into_iter().map(|(_, server)| server).collect(), ids)
}

#[cfg(test)]
mod tests {
    use crate::Servers;

    fn hosts(servers: &Servers) -> Vec<String> {
        servers.by_distance().iter().map(|(_, server)| server.host().to_owned()).collect()
    }

    #[test]
    fn home_comes_first_and_the_login_stays() {
        let text = "east=nats://node.n:pw@e:1, West=nats://w:1,north=nats://n:1";
        let servers: Servers = text.parse().unwrap();
        assert_eq!(hosts(&servers)[0], "e");
        assert_eq!(hosts(&servers.clone().near("elsewhere"))[0], "e");
        let moved = servers.near("WEST");
        assert_eq!(hosts(&moved)[0], "w");
        assert_eq!(moved.identity().unwrap().to_string(), "node.n");
    }

    #[test]
    fn regions_are_named_for_all_servers_or_none() {
        let mixed = "east=nats://e:1,nats://w:1".parse::<Servers>().unwrap_err();
        assert!(mixed.contains("every server"), "{mixed}");
        assert!("nats://user:a=b@e:1".parse::<Servers>().unwrap().has_secret());
    }
}
