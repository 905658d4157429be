//! Summaries side by side, as one HTML page with no script and nothing to fetch.

mod plots;
mod svg;

use crate::Summary;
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

/// `about` says what was simulated.
pub fn html(about: &str, summaries: &[Summary]) -> String {
    let cells = |tag, texts: &[String]| -> String {
        texts.iter().map(|text| format!("<{tag}>{}</{tag}>", escape(text))).collect()
    };
    let headings = cells("th", &COLUMNS.map(String::from));
    let rows = summaries.iter().map(|summary| {
        let figures = cells("td", &row(&summary.figures));
        format!("<tr><th>{}</th>{figures}</tr>\n", escape(&summary.policy))
    });
    let rows: String = rows.collect();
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
<div><table>
<thead><tr><th>Policy</th>{headings}</tr></thead>
<tbody>
{rows}</tbody>
</table></div>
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
</body>
</html>
"#
    )
}
