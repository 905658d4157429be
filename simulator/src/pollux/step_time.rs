//! How long a pass over a batch takes, from an application's two tables of measurements.

use std::collections::BTreeMap;
use std::path::Path;

use super::{MAX_BATCH, MAX_GPUS};
use crate::Error;
use crate::csv_file::{self, Header, Row};
use crate::curve::interpolate;
use crate::error::quoted;
use crate::summary::mean;

/// Points sorted by their first part.
type Along<T> = Vec<(f64, T)>;
/// Seconds for the whole pass, and for its synchronisation alone.
type Times = [f64; 2];
/// Every measurement at each batch per GPU.
type Samples = BTreeMap<u32, Vec<Times>>;

pub(super) struct StepTimes {
    /// By GPUs on each node, in the smallest rotation; then by batch per GPU.
    by_layout: BTreeMap<Vec<u32>, Along<Times>>,
    /// By nodes, then by GPUs, then by batch per GPU.
    by_counts: Along<Along<Along<Times>>>,
    pub smallest_pass: u32,
    pub largest_pass: u32,
}

impl StepTimes {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let mut by_layout = BTreeMap::<Vec<u32>, Samples>::new();
        let mut by_counts = BTreeMap::<u32, BTreeMap<u32, Samples>>::new();
        let mut add = |nodes, gpus, (batch, times)| {
            let samples = by_counts.entry(nodes).or_default().entry(gpus).or_default();
            samples.entry(batch).or_default().push(times);
        };

        let path = folder.join("placements.csv");
        let columns = &["placement", "local_bsz", "step_time", "sync_time"];
        for row in csv_file::read(&path, columns, Header::Required)? {
            let (layout, (batch, times)) = (read_layout(&row)?, read_sample(&row)?);
            add(layout.len() as u32, layout.iter().sum(), (batch, times));
            let samples = by_layout.entry(smallest_rotation(&layout)).or_default();
            samples.entry(batch).or_default().push(times);
        }
        let path = folder.join("scalability.csv");
        let columns = &["num_nodes", "num_replicas", "local_bsz", "step_time", "sync_time"];
        for row in csv_file::read(&path, columns, Header::Required)? {
            let (nodes, gpus) = (row.count("num_nodes", 4096)?, row.count("num_replicas", 65536)?);
            add(nodes, gpus, read_sample(&row)?);
        }

        let passes = || by_layout.values().flat_map(|samples| samples.keys().copied());
        Ok(Self {
            smallest_pass: passes().min().unwrap_or(1),
            largest_pass: passes().max().unwrap_or(1),
            by_layout: by_layout.into_iter().map(|(key, all)| (key, averaged(all))).collect(),
            by_counts: along(by_counts, |by_gpus| along(by_gpus, averaged)),
        })
    }

    /// The times on this layout, as a function of the batch per GPU.
    ///
    /// A layout that was not measured lies between the nearest node counts that were, each taken
    /// at the same number of GPUs per node.
    pub(super) fn on(&self, layout: &[u32]) -> impl Fn(u32) -> Times {
        let measured = self.by_layout.get(&smallest_rotation(layout));
        let nodes = layout.len() as f64;
        let per_node = f64::from(layout.iter().sum::<u32>()) / nodes;
        move |batch| {
            let at_batch = |points: &Along<Times>| interpolate(points, batch.into(), |_, t| *t);
            measured.map(at_batch).unwrap_or_else(|| {
                interpolate(&self.by_counts, nodes, |nodes, by_gpus| {
                    interpolate(by_gpus, per_node * nodes, |_, points| at_batch(points))
                })
            })
        }
    }
}

fn read_layout(row: &Row) -> Result<Vec<u32>, Error> {
    let text = row.text("placement")?;
    let digits = text.chars().map(|digit| digit.to_digit(10).filter(|gpus| *gpus > 0));
    let layout: Option<Vec<u32>> = digits.collect();
    layout.filter(|layout| layout.len() <= MAX_GPUS as usize).ok_or_else(|| {
        let text = quoted(text);
        row.error(format!("placement is {text}; write one digit for each node's GPUs, such as 24"))
    })
}

fn read_sample(row: &Row) -> Result<(u32, Times), Error> {
    let step = row.number("step_time", 1e-6..=1e6)?;
    Ok((row.count("local_bsz", MAX_BATCH)?, [step, row.number("sync_time", 0.0..=step)?]))
}

/// The nodes form a ring, so any of them may come first, but their order matters.
fn smallest_rotation(layout: &[u32]) -> Vec<u32> {
    let rotations = (0..layout.len()).map(|first| [&layout[first..], &layout[..first]].concat());
    rotations.min().unwrap_or_default()
}

fn along<T, U>(map: BTreeMap<u32, T>, convert: impl Fn(T) -> U) -> Along<U> {
    map.into_iter().map(|(key, value)| (key.into(), convert(value))).collect()
}

fn averaged(samples: Samples) -> Along<Times> {
    along(samples, |all| [0, 1].map(|part| mean(all.iter().map(|times| times[part]))))
}
