//! Summaries side by side, as one HTML page with no script and nothing to fetch.

mod mix;
mod plots;
mod svg;

use crate::Summary;
use crate::mix::Comparison;
pub use mix::{MIX_COLUMNS, MIX_LEGEND, about_mix, mix_row};
pub use plots::jct_bars;
use svg::{duration, escape};

const STYLE: &str = "\
:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:760px;margin:2rem auto;padding:0 1rem}
h2{font-size:1.1rem;margin:2.2rem 0 0}
p{margin:.3rem 0 .8rem}
div{overflow-x:auto}
table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}
th,td{padding:.25rem .6rem;text-align:right;border-bottom:1px solid #8884}
th:first-child{text-align:left}
tbody th{font-weight:normal;white-space:nowrap}
svg{max-width:100%;height:auto}";

/// The headings of [`row`].
pub const COLUMNS: [&str; 6] =
    ["Mean JCT", "p99 JCT", "Makespan", "Restarts per job", "Worst slowdown", "GPU-time wasted"];

/// Figures as people read them.
pub fn row(figures: &crate::Figures) -> [String; 6] {
    let held = figures.wasted_gpu_s + figures.gpu_time.useful_gpu_s;
    [
        duration(figures.mean_jct_s),
        duration(figures.p99_jct_s),
        duration(figures.makespan_s),
        format!("{:.2}", figures.restarts_per_job),
        format!("{:.1}x", figures.worst_slowdown),
        format!("{:.1}%", 100.0 * figures.wasted_gpu_s / held.max(f64::MIN_POSITIVE)),
    ]
}

/// `about` says what the policies were simulated on. The tenants' mix, if any, follows them.
pub fn html(about: &str, summaries: &[Summary], tenants: Option<&Comparison>) -> String {
    let rows = summaries.iter().map(|summary| (summary.policy.as_str(), row(&summary.figures)));
    let policies = table("Policy", COLUMNS, rows);
    let tenants = tenants.map_or_else(String::new, |comparison| {
        let rows = comparison.rows.iter().map(|row| (row.scheduler, mix_row(row)));
        let (about, table) = (
            escape(&about_mix(comparison).replace('\n', " ")),
            table("Scheduler", MIX_COLUMNS, rows),
        );
        format!("<h2>Ways to share a cluster</h2>\n<p>{about}</p>\n{table}\n<p>{MIX_LEGEND}</p>\n")
    });
    let first = summaries.iter().flat_map(|summary| &summary.workloads).next();
    let (about, workload) = (escape(about), escape(first.map_or("", |first| &first.name)));
    let (bars, spread) = (jct_bars(summaries), plots::jct_distribution(summaries));
    let usage = plots::gpus_in_use(summaries);
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Godwit: policies compared</title>
<style>{STYLE}</style>
</head>
<body>
<h1>Policies compared</h1>
<p>{about}</p>
{policies}
<p>A job's completion time (JCT) runs from its submission to its last step. Its slowdown is that
over its time alone at its submitted size. Waste is GPU-time spent starting, saving or on work that
was lost.</p>
<h2>Mean completion time</h2>
<p>Shorter is better.</p>
{bars}
<h2>Distribution of completion times</h2>
<p>The share of jobs that took at most so long. Higher is better.</p>
{spread}
<h2>GPUs in use</h2>
<p>Over the course of {workload}. The dashed line is what the cluster had.</p>
{usage}
{tenants}</body>
</html>
"#
    )
}

fn table<'a, const N: usize>(
    title: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = (&'a str, [String; N])>,
) -> String {
    let cells = |tag, texts: [String; N]| {
        texts.map(|text| format!("<{tag}>{}</{tag}>", escape(&text))).concat()
    };
    let headings = cells("th", columns.map(String::from));
    let row = |(name, texts)| format!("<tr><th>{}</th>{}</tr>\n", escape(name), cells("td", texts));
    let rows: String = rows.map(row).collect();
    format!(
        "<div><table>\n<thead><tr><th>{title}</th>{headings}</tr></thead>\n\
         <tbody>\n{rows}</tbody>\n</table></div>"
    )
}
