//! What one pod asks of a node, summed as kube-scheduler and the kubelet sum it.

use std::collections::BTreeMap;

use godwit_events::kubernetes::NodeRules;
use godwit_events::units::{ByteSize, Cpus};
use serde_json::Value;

use crate::at::At;
use crate::role::Template;
use crate::{Result, node_rules, quantity};

pub(crate) const DEVICE_PREFIX: &str = "nvidia.com/";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub cpus: Cpus,
    pub memory: ByteSize,
    /// The `nvidia.com/` resources of which it asks for any.
    pub devices: BTreeMap<String, u32>,
    pub rules: NodeRules,
}

pub fn needs(pod_spec: &Value) -> Result<Needs> {
    of_template(&Template::new(At::root(pod_spec, None)))
}

/// Thousandths, by resource.
type Amounts<'a> = BTreeMap<&'a str, u128>;

pub(crate) fn of_template(template: &Template) -> Result<Needs> {
    let mut running = Amounts::new();
    let mut starting = Amounts::new();
    for (container, layers) in template.resources("initContainers") {
        // Each runs beside the sidecars that were started before it.
        let together = sum(running.clone(), &requests(&layers)?);
        if container.get("restartPolicy").text() == Some("Always") {
            running.clone_from(&together);
        }
        starting = combine(starting, &together, u128::max);
    }
    for (_, layers) in template.resources("containers") {
        running = sum(running, &requests(&layers)?);
    }
    let mut total = combine(running, &starting, u128::max);

    // A pod's own requests replace its containers', and its limits count only where they have none.
    let own = template.spec.get("resources");
    total = combine(amounts(&own.get("limits"))?, &total, |_, containers| containers);
    total.extend(amounts(&own.get("requests"))?);
    let total = sum(total, &amounts(&template.spec.get("overhead"))?);

    let milli = |name| total.get(name).copied().unwrap_or_default();
    let devices = (total.iter())
        .filter(|(name, milli)| name.starts_with(DEVICE_PREFIX) && **milli > 0)
        .map(|(name, milli)| ((*name).into(), milli.div_ceil(1000).try_into().unwrap_or(u32::MAX)));
    Ok(Needs {
        cpus: Cpus(milli("cpu").try_into().unwrap_or(u64::MAX)),
        memory: ByteSize(milli("memory").div_ceil(1000).try_into().unwrap_or(u64::MAX)),
        devices: devices.collect(),
        rules: node_rules::of_template(template)?,
    })
}

/// A container's `limits` or `requests`, by resource, from the last layer that gives each.
pub(crate) fn listed<'a>(layers: &[At<'a>], side: &str) -> BTreeMap<&'a str, At<'a>> {
    layers.iter().flat_map(|layer| layer.get(side).entries()).collect()
}

/// A limit stands in for an absent request.
fn requests<'a>(layers: &[At<'a>]) -> Result<Amounts<'a>> {
    let both = listed(layers, "limits").into_iter().chain(listed(layers, "requests"));
    both.map(|(name, at)| Ok((name, quantity::milli(&at)?))).collect()
}

fn amounts<'a>(list: &At<'a>) -> Result<Amounts<'a>> {
    list.entries().into_iter().map(|(name, at)| Ok((name, quantity::milli(&at)?))).collect()
}

fn sum<'a>(one: Amounts<'a>, other: &Amounts<'a>) -> Amounts<'a> {
    combine(one, other, u128::saturating_add)
}

fn combine<'a>(
    mut one: Amounts<'a>,
    other: &Amounts<'a>,
    by: fn(u128, u128) -> u128,
) -> Amounts<'a> {
    for (name, amount) in other {
        let held = one.entry(*name).or_default();
        *held = by(*held, *amount);
    }
    one
}
