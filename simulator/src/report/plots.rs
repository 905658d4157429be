//! The three plots. A policy has the same colour in each.

use super::svg::{Pen, Svg, WIDTH, duration};
use crate::Summary;
use crate::engine::Usage;
use crate::summary::{percentile, sorted_completions};

/// Room for the policies' names.
const MARGIN: f64 = 120.0;
const HOUR: f64 = 3600.0;
/// Round lengths of time, in seconds, for marking an axis.
const MARKS: [f64; 11] = [
    1.0,
    10.0,
    60.0,
    300.0,
    1200.0,
    HOUR,
    4.0 * HOUR,
    12.0 * HOUR,
    48.0 * HOUR,
    168.0 * HOUR,
    720.0 * HOUR,
];

/// Each policy's mean completion time, as an SVG file of its own.
pub fn jct_bars(summaries: &[Summary]) -> String {
    const ROW: f64 = 28.0;
    let mut svg = Svg::new("Mean completion time by policy", ROW * summaries.len() as f64 + 12.0);
    let longest = summaries.iter().map(|summary| summary.figures.mean_jct_s).fold(1e-3, f64::max);
    for (series, Summary { policy, figures, .. }) in summaries.iter().enumerate() {
        let y = 20.0 + ROW * series as f64;
        let length = (WIDTH - MARGIN - 70.0) * figures.mean_jct_s / longest;
        svg.text((MARGIN - 8.0, y), "end", policy);
        svg.bar((MARGIN, y - 9.0), (length, 18.0), series);
        svg.text((MARGIN + length + 6.0, y), "start", duration(figures.mean_jct_s));
    }
    svg.finish()
}

/// Over the jobs of all workloads, on a logarithmic axis.
pub(super) fn jct_distribution(summaries: &[Summary]) -> String {
    const POINTS: u32 = 200;
    let (left, right, top, bottom) = (48.0, WIDTH - MARGIN - 16.0, 12.0, 300.0);
    let mut svg = Svg::new("Distribution of completion times", bottom + 28.0);
    let times =
        |summary: &Summary| sorted_completions(summary.outcomes.iter().flat_map(|o| &o.jobs));
    let times: Vec<_> = summaries.iter().map(times).collect();
    let least = times.iter().flatten().copied().fold(f64::MAX, f64::min).clamp(0.1, HOUR);
    let most = times.iter().flatten().copied().fold(2.0 * least, f64::max);
    let x = |time: f64| left + (right - left) * (time.max(least) / least).log(most / least);
    let y = |share: f64| bottom - (bottom - top) * share;

    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        svg.path([(left, y(share)), (right, y(share))], Pen::Grid);
        svg.text((left - 6.0, y(share)), "end", format!("{}%", 100.0 * share));
    }
    for mark in MARKS.into_iter().filter(|mark| (least..=most).contains(mark)) {
        svg.path([(x(mark), top), (x(mark), bottom)], Pen::Grid);
        svg.text((x(mark), bottom + 14.0), "middle", duration(mark));
    }
    // Backwards, so that the first policy is drawn on top.
    for (series, (summary, times)) in summaries.iter().zip(&times).enumerate().rev() {
        let shares = (0..=POINTS).map(|point| f64::from(point) / f64::from(POINTS));
        svg.path(shares.map(|share| (x(percentile(times, share)), y(share))), Pen::Line(series));
        let row = top + 8.0 + 20.0 * series as f64;
        svg.bar((right + 12.0, row - 2.0), (14.0, 4.0), series);
        svg.text((right + 32.0, row), "start", &summary.policy);
    }
    svg.finish()
}

/// One strip for each policy, on its first workload.
pub(super) fn gpus_in_use(summaries: &[Summary]) -> String {
    const STRIP: f64 = 52.0;
    const SLICES: u32 = 280;
    let (right, bottom) = (WIDTH - 36.0, STRIP * summaries.len() as f64);
    let mut svg = Svg::new("GPUs in use over time", bottom + 28.0);
    let firsts =
        || summaries.iter().filter_map(|summary| Some((summary, summary.outcomes.first()?)));
    let end = firsts().flat_map(|(_, outcome)| &outcome.jobs).map(|job| job.finish.0).max();
    let end = end.unwrap_or(0).max(1) as f64 / 1000.0;
    let counts = firsts().flat_map(|(_, outcome)| &outcome.usage);
    let most = counts
        .map(|usage| usage.capacity.max(usage.in_use.as_f64().ceil() as u32))
        .max()
        .unwrap_or(0)
        .max(1);
    let x = |time: f64| MARGIN + (right - MARGIN) * time / end;

    let step = MARKS.into_iter().find(|mark| end / mark <= 10.0).unwrap_or(end);
    for mark in (0..).map(|count| f64::from(count) * step).take_while(|mark| *mark <= end) {
        svg.path([(x(mark), 8.0), (x(mark), bottom)], Pen::Grid);
        svg.text((x(mark), bottom + 14.0), "middle", duration(mark));
    }
    for (series, (summary, outcome)) in firsts().enumerate() {
        let floor = STRIP * (series + 1) as f64;
        let y = |gpus: f64| floor - (STRIP - 10.0) * gpus / f64::from(most);
        let outline = |count: fn(&Usage) -> f64| {
            let edges =
                (0..SLICES).map(|n| [n, n + 1].map(|n| end * f64::from(n) / f64::from(SLICES)));
            edges.flat_map(move |[from, to]| {
                let level = y(average(&outcome.usage, from, to, count));
                [(x(from), level), (x(to), level)]
            })
        };
        let area = [(MARGIN, floor)].into_iter().chain(outline(|usage| usage.in_use.as_f64()));
        svg.path(area.chain([(right, floor)]), Pen::Area(series));
        svg.path(outline(|usage| usage.capacity.into()), Pen::Limit);
        svg.text((MARGIN - 8.0, floor - 20.0), "end", &summary.policy);
        svg.text((right + 6.0, y(most.into())), "start", most);
    }
    svg.finish()
}

/// The mean of a count between two times, in seconds.
fn average(series: &[Usage], from: f64, to: f64, count: fn(&Usage) -> f64) -> f64 {
    let at = |usage: &Usage| usage.at.0 as f64 / 1000.0;
    let series = &series[series.partition_point(|usage| at(usage) <= from).saturating_sub(1)..];
    let ends = series.iter().skip(1).map(at).chain([to]);
    let levels = series.iter().zip(ends).take_while(|(usage, _)| at(usage) < to);
    let areas = levels.map(|(usage, end)| count(usage) * (end.min(to) - at(usage).max(from)));
    areas.sum::<f64>() / (to - from)
}
