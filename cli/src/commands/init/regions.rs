//! Checking that the regions which the flags name agree with each other.

use anyhow::Result;
use godwit_artifacts::Locations;

use super::Args;
use crate::access::placed::{Placed, weak_spot};
use crate::failure::usage;
use crate::show;

impl Args {
    /// Gives each coordinator a region, and warns of what the loss of one would stop.
    pub(super) fn settle_regions(&mut self) -> Result<()> {
        let mut regions = Vec::new();
        for region in all_or_none("--nats", &self.nats)? {
            if !regions.contains(&region) {
                regions.push(region);
            }
        }
        if all_or_none("--coordinators", &self.coordinators)?.is_empty() {
            for (coordinator, region) in self.coordinators.iter_mut().zip(regions.iter().cycle()) {
                coordinator.region = Some(region.clone());
            }
        }
        let led = all_or_none("--coordinators", &self.coordinators)?;
        if let Some(region) = self.leader_region.as_ref().filter(|region| !led.contains(region)) {
            return Err(usage(format!("--leader-region: no coordinator is in {region}")));
        }
        if regions.is_empty() {
            return Ok(());
        }
        if let Some(region) = led.iter().find(|region| !regions.contains(region)) {
            return Err(usage(format!("--coordinators: --nats has no server in {region}")));
        }
        if let Some(node) = self.nodes.iter().find(|node| node.region.is_none()) {
            let (name, region) = (&node.item, &regions[0]);
            return Err(usage(format!("--nodes: give {name} a region, as in {region}={name}")));
        }
        let Locations(stores) = self.store.parse()?;
        let has_store = |region: &&String| stores.iter().any(|it| it.0.as_ref() == Some(*region));
        let bare = regions.iter().find(|region| !has_store(region)).map(|region| {
            format!("region {region} has no store of its own; give --store one for each region")
        });
        let weak =
            [weak_spot(&self.nats, "NATS servers"), weak_spot(&self.coordinators, "coordinators")];
        weak.into_iter().chain([bare]).flatten().for_each(|warning| show::warning(&warning));
        Ok(())
    }
}

fn all_or_none<T>(flag: &str, all: &[Placed<T>]) -> Result<Vec<String>> {
    let regions: Vec<_> = all.iter().filter_map(|it| it.region.clone()).collect();
    if !regions.is_empty() && regions.len() < all.len() {
        return Err(usage(format!("{flag}: name a region for each, as in east=NAME, or for none")));
    }
    Ok(regions)
}
