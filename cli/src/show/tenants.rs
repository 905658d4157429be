//! The tree of tenants as a table.

use std::collections::{BTreeMap, HashMap};

use godwit_events::api::{TenantList, TenantView};
use godwit_events::tenants::{Quota, Tenant};
use godwit_events::units::GpuAmount;

use super::table::{Cell, Table, cell, maybe};
use super::text::few;

pub(crate) fn table(list: &TenantList) -> Table<10> {
    let mut table = Table::new([
        "TENANT",
        "GUARANTEE",
        "LIMIT",
        "USED",
        "BORROWED",
        "RECENT",
        "WEIGHT",
        "RUNNING",
        "PENDING",
        "TERMS",
    ]);
    let mut depths = HashMap::new();
    for tenant in &list.tenants {
        let above = tenant.terms.parent.as_ref().and_then(|parent| depths.get(parent));
        let depth = above.map_or(0, |depth| depth + 1);
        depths.insert(&tenant.name, depth);
        table.push(row(tenant, depth));
    }
    table
}

fn row(tenant: &TenantView, depth: usize) -> [Cell; 10] {
    let terms = &tenant.terms;
    let is_lowered = tenant.effective_weight < 0.99 * terms.weight;
    let lowered = is_lowered.then(|| format!(" (now {})", two_figures(tenant.effective_weight)));
    [
        cell(format!("{}{}", "  ".repeat(depth), tenant.name)),
        cell(amounts(&terms.guarantee.0)),
        cell(amounts(&terms.limit.0)),
        cell(if tenant.used.is_empty() { "0".into() } else { amounts(&tenant.used) }),
        maybe(Some(tenant.borrowed).filter(|borrowed| borrowed.0 > 0)),
        cell(tenant.recent),
        cell(format!("{}{}", terms.weight, lowered.unwrap_or_default())),
        cell(tenant.jobs.running),
        cell(tenant.jobs.pending),
        cell(other_terms(terms)),
    ]
}

fn two_figures(number: f64) -> String {
    format!("{number:.*}", (1.0 - number.log10().floor()).clamp(0.0, 5.0) as usize)
}

/// `32`, or `a100:8,h100:16`.
fn amounts(amounts: &BTreeMap<String, GpuAmount>) -> String {
    let each = amounts.iter().map(|(model, amount)| match model.as_str() {
        Quota::ANY if amounts.len() == 1 => amount.to_string(),
        Quota::ANY => format!("any:{amount}"),
        model => format!("{model}:{amount}"),
    });
    each.collect::<Vec<_>>().join(",")
}

/// Those that are set, by their keys in the file.
fn other_terms(terms: &Tenant) -> String {
    let set = [
        terms.max_priority.map(|most| format!("max_priority {most}")),
        terms.max_queued.map(|most| format!("max_queued {most}")),
        terms.max_running.map(|most| format!("max_running {most}")),
        (!terms.regions.is_empty()).then(|| format!("regions {}", terms.regions.join("+"))),
        terms.user.as_ref().map(|user| format!("user {user}")),
        terms.share_gpus.then(|| "share_gpus".into()),
    ];
    few(set.into_iter().flatten(), usize::MAX)
}
