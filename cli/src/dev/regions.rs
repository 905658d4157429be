//! A development cluster over three regions, each with a NATS server, coordinators and a store.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use godwit_artifacts::is_region;
use godwit_events::units::Span;

use super::children::Children;
use super::folder::Folder;
use super::nats;
use super::relay::Relay;
use crate::access::nats_conf;
use crate::access::registry::{Server, new_password};
use crate::failure::usage;

/// Fewer cannot keep a majority through the loss of any one.
const COUNT: usize = 3;
/// What the coordinators' `wan` timeouts allow for.
const LONGEST_ROUND_TRIP: Span = Span::from_millis(150);

pub(super) struct Spread {
    /// In lower case.
    regions: Vec<String>,
    round_trip: Span,
}

impl Spread {
    /// `None` if the regions are only names on the nodes.
    pub(super) fn of(
        regions: &[String],
        coordinators: u32,
        round_trip: Option<Span>,
    ) -> Result<Option<Self>> {
        let round_trip = round_trip.unwrap_or(Span::ZERO);
        if regions.len() != COUNT || (coordinators as usize) < COUNT {
            let advice = "--region-delay: needs three --regions, and 3 or 5 --coordinators";
            return if round_trip == Span::ZERO { Ok(None) } else { Err(usage(advice)) };
        }
        if round_trip > LONGEST_ROUND_TRIP {
            return Err(usage(format!("--region-delay: use at most {LONGEST_ROUND_TRIP}")));
        }
        let regions: Vec<_> = regions.iter().map(|region| region.to_ascii_lowercase()).collect();
        for (position, region) in regions.iter().enumerate() {
            if !is_region(region) {
                return Err(usage(format!("--regions: {region}: use letters, digits, - and _")));
            }
            if regions[..position].contains(region) {
                return Err(usage(format!("--regions: {region} is listed twice")));
            }
        }
        Ok(Some(Self { regions, round_trip }))
    }

    /// Of the coordinator at this position.
    pub(super) fn region(&self, position: usize) -> &str {
        &self.regions[position % COUNT]
    }

    /// The `store` setting.
    pub(super) fn stores(&self, folder: &Folder) -> Result<String> {
        if folder.root().contains(',') {
            return Err(usage("--dir: a list of stores cannot hold a path with a comma"));
        }
        let store = |region| format!("{region}={}/{region}", folder.stores());
        Ok(self.regions.iter().map(store).collect::<Vec<_>>().join(","))
    }

    /// The servers reach each other only through the relays.
    pub(super) async fn start_nats(
        &self,
        program: &Path,
        folder: &Folder,
        children: &mut Children,
    ) -> Result<Vec<Server>> {
        let (mut relays, mut addresses) = (Vec::new(), Vec::new());
        for _ in &self.regions {
            let relay = Relay::bind().await.context("cannot listen on loopback")?;
            addresses.push(format!("127.0.0.1:{}", relay.port()?));
            relays.push(relay);
        }
        let (password, mut servers) = (new_password()?, Vec::new());
        for (position, (region, relay)) in self.regions.iter().zip(relays).enumerate() {
            let name = format!("nats-{}", position + 1);
            let others = addresses.iter().filter(|other| **other != addresses[position]);
            let routes: Vec<_> =
                others.map(|at| format!("\"nats-route://route:{password}@{at}\"")).collect();
            let settings = |route_port: i32| {
                format!(
                    "server_name: \"{name}\"\n{}cluster {{\n  name: \"godwit\"\n  \
                     listen: \"127.0.0.1:{route_port}\"\n  advertise: \"{}\"\n  no_advertise: true\n  \
                     authorization {{user: \"route\", password: \"{password}\", timeout: 10}}\n  \
                     routes: [{}]\n}}\n",
                    nats_conf::in_region(region),
                    addresses[position],
                    routes.join(", "),
                )
            };
            let launch = nats::Launch {
                program,
                folder,
                name: &name,
                region: Some(region),
                more: &settings,
            };
            let (server, route_port) = launch.start(children).await?;
            relay.lead_to(route_port.context("nats-server takes no routes")?, self.delay());
            servers.push(server);
        }
        Ok(servers)
    }

    fn delay(&self) -> Duration {
        self.round_trip.as_duration()
    }

    pub(super) fn describe(&self) -> String {
        let regions = format!("The regions are {}", self.regions.join(", "));
        match self.round_trip {
            Span::ZERO => format!("{regions}."),
            round_trip => {
                format!("{regions}, with a round trip of {round_trip} between their NATS servers.")
            }
        }
    }
}
