//! One tenant's terms, each read alone.

use std::collections::BTreeMap;

use super::{Field, quota};
use crate::NodeInfo;
use crate::spec::{SpecError, forms, keys};
use crate::tenants::Tenant;
use crate::units::text::quoted;

pub(super) const KEYS: [&str; 10] = [
    "guarantee",
    "limit",
    "weight",
    "max_priority",
    "regions",
    "max_queued",
    "max_running",
    "user",
    "share_gpus",
    "tenants",
];

/// What other schedulers call these, where spelling alone would not find them.
const OTHER_NAMES: [(&str, &[&str]); 7] = [
    ("guarantee", &["quota", "min", "nominal_quota", "deserved", "reserved", "gpus"]),
    ("limit", &["max", "cap", "max_gpus", "borrowing_limit"]),
    ("weight", &["share", "shares", "fair_share", "over_quota_weight"]),
    ("max_queued", &["max_pending", "max_submit_jobs"]),
    ("max_running", &["max_jobs"]),
    ("user", &["uid", "account", "run_as"]),
    ("tenants", &["children", "queues", "teams", "subtenants"]),
];

const MAX_REGIONS: usize = 64;
const MAX_USER_BYTES: usize = 32;

pub(super) type Section<'a> = BTreeMap<&'static str, Field<'a>>;

pub(super) fn nearest(key: &str) -> Option<&'static str> {
    let other_name = OTHER_NAMES.iter().find(|(_, all)| all.iter().any(|n| keys::same_key(n, key)));
    other_name.map(|(ours, _)| *ours).or_else(|| keys::nearest(key, &KEYS))
}

pub(super) fn advice(key: &str) -> String {
    match nearest(key) {
        Some(known) => format!("did you mean {known}?"),
        None if keys::same_key(key, "half_life") => "half_life belongs at the top level".into(),
        None if keys::same_key(key, "parent") => "write a child under its parent's tenants".into(),
        None => format!("the keys here are {}; children go under tenants", KEYS.join(", ")),
    }
}

/// Everything but its place in the tree.
pub(super) fn read(section: &Section) -> Result<Tenant, SpecError> {
    let mut terms = Tenant::default();
    for (key, field) in section {
        match *key {
            "guarantee" => terms.guarantee = quota::read(field)?,
            "limit" => terms.limit = quota::read(field)?,
            "weight" => terms.weight = weight(field)?,
            "max_priority" => terms.max_priority = Some(field.read(forms::integer)?),
            "regions" => terms.regions = regions(field)?,
            "max_queued" => terms.max_queued = Some(field.read(forms::integer)?),
            "max_running" => terms.max_running = Some(field.read(forms::integer)?),
            "user" => terms.user = Some(user(field)?),
            "share_gpus" => terms.share_gpus = field.read(forms::flag)?,
            _ => {}
        }
    }
    Ok(terms)
}

fn weight(field: &Field) -> Result<f64, SpecError> {
    let text = field.read(forms::text)?;
    let weight = text.trim().parse().ok().filter(|weight| (0.001..=1000.0).contains(weight));
    let message = format!("{} is not a weight; write a number from 0.001 to 1000", quoted(&text));
    weight.ok_or_else(|| field.refuse(message))
}

fn regions(field: &Field) -> Result<Vec<String>, SpecError> {
    if field.value.is_object() {
        return Err(field.refuse("takes one region or a list, not a mapping; write [east, west]"));
    }
    let regions = field.read(forms::names)?;
    if regions.len() > MAX_REGIONS {
        let message = format!("{} regions is over the limit of {MAX_REGIONS}", regions.len());
        return Err(field.refuse(message));
    }
    for region in &regions {
        let refuse = |advice| field.refuse(format!("{} is not a region; {advice}", quoted(region)));
        NodeInfo::check_word(region).map_err(refuse)?;
    }
    Ok(regions)
}

/// An account's name, or `uid[:gid]` with the numbers written plainly.
fn user(field: &Field) -> Result<String, SpecError> {
    let text = field.read(forms::text)?;
    let text = text.trim();
    // The system takes the largest id to mean "leave it as it is", which would leave it root.
    let id = |part: &str| part.parse::<u32>().ok().filter(|id| *id != u32::MAX);
    let ids: Option<Vec<u32>> = text.splitn(2, ':').map(id).collect();
    let is_name = text.len() <= MAX_USER_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if text.eq_ignore_ascii_case("root") || ids.as_ref().is_some_and(|ids| ids.contains(&0)) {
        return Err(field.refuse("jobs cannot run as root or in its group; name another account"));
    }
    match ids {
        Some(ids) => Ok(ids.iter().map(u32::to_string).collect::<Vec<_>>().join(":")),
        None if is_name => Ok(text.to_owned()),
        None => Err(field.refuse(format!(
            "{} is not an account; write its name, a uid such as 2001, or uid:gid",
            quoted(text)
        ))),
    }
}
