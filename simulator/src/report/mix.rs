//! The tenants' mix, as people read it.

use super::svg::duration;
use crate::mix::{Comparison, Row, Waits};

/// The headings of [`mix_row`].
pub const MIX_COLUMNS: [&str; 9] = [
    "Useful",
    "Mean wait",
    "Small wait",
    "Small p95",
    "Large wait",
    "Large p95",
    "Mean JCT",
    "Fairness",
    "Worst share",
];

pub const MIX_LEGEND: &str = "\
Useful is the work that was kept, as a share of the cluster's GPU-time. Small jobs have one GPU or
less, and large ones 8 or more. Each tenant gets some part of its fair share: fairness is Jain's
index of those parts, and the worst share is the lowest.";

pub fn about_mix(comparison: &Comparison) -> String {
    let Comparison { mix, policy, jobs, fractions, gpus, window_s, load, rows, .. } = comparison;
    let tenants = rows.first().map_or(0, |row| row.tenants.len());
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    format!(
        "Simulated: {tenants} tenant{} on {gpus} GPUs ({mix}), asking for {:.0}% of them over {}.\n\
         Of {jobs} job{}, {fractions} would share a card. Godwit's policy is {policy}.",
        plural(tenants),
        100.0 * load,
        duration(*window_s),
        plural(*jobs),
    )
}

pub fn mix_row(row: &Row) -> [String; 9] {
    let shown = |waits: Option<Waits>| {
        let figures = waits.map(|waits| [waits.mean_wait_s, waits.p95_wait_s].map(duration));
        figures.unwrap_or_else(|| ["-", "-"].map(String::from))
    };
    let ([small, small_p95], [large, large_p95]) = (shown(row.small), shown(row.large));
    [
        format!("{:.1}%", 100.0 * row.useful_utilisation),
        duration(row.mean_wait_s),
        small,
        small_p95,
        large,
        large_p95,
        duration(row.mean_jct_s),
        format!("{:.3}", row.fairness),
        format!("{:.0}%", 100.0 * row.worst_share_received),
    ]
}
