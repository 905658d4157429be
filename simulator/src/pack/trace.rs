//! The node and pod lists of Alibaba's 2023 GPU trace.
//!
//! Both are sorted once read, so that the order of a file's rows changes no result.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use godwit_events::limits::MAX_NODE_GPUS;
use godwit_events::units::{ByteSize, Cpus, GpuAmount};

use crate::Error;
use crate::csv_file::{self, Header, Row};

/// The last two of each may be absent.
const NODE_COLUMNS: &[&str] = &["cpu_milli", "memory_mib", "gpu", "model", "sn"];
const POD_COLUMNS: &[&str] =
    &["cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec", "name"];

const MAX_NODES: usize = 100_000;
const CPU_MILLI: RangeInclusive<u32> = 0..=65_536_000;
const MEMORY_MIB: RangeInclusive<u32> = 0..=1 << 30;
const GPUS: RangeInclusive<u32> = 0..=MAX_NODE_GPUS as u32;

/// A cluster, and the pods from which its load is drawn.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(super) nodes: Vec<Node>,
    pub(super) pods: Vec<Pod>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    pub cpus: Cpus,
    pub memory: ByteSize,
    pub gpus: u32,
    pub model: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pod {
    pub cpus: Cpus,
    pub memory: ByteSize,
    pub gpus: u32,
    /// Of each of its GPUs.
    pub milli: u32,
    /// Empty means any.
    pub models: BTreeSet<String>,
}

impl Trace {
    pub fn read(nodes: &Path, pods: &Path) -> Result<Self, Error> {
        let trace = Self {
            nodes: read_sorted(nodes, NODE_COLUMNS, Node::read)?,
            pods: read_sorted(pods, POD_COLUMNS, Pod::read)?,
        };
        if trace.nodes.len() > MAX_NODES {
            return Err(Error::in_file(nodes, format!("it has over {MAX_NODES} nodes")));
        }
        if trace.gpus() == 0 {
            return Err(Error::in_file(nodes, "gpu is 0 on every node; there is nothing to fill"));
        }
        if trace.pods.iter().all(|pod| pod.gpus == 0) {
            return Err(Error::in_file(pods, "num_gpu is 0 for every pod; none adds to the load"));
        }
        Ok(trace)
    }

    pub(super) fn gpus(&self) -> u32 {
        self.nodes.iter().map(|node| node.gpus).sum()
    }

    /// The pods that no node could hold, even if it were empty.
    pub(super) fn misfits(&self) -> usize {
        let sorts: BTreeSet<&Node> = self.nodes.iter().collect();
        let alike = self.pods.chunk_by(|a, b| a == b);
        alike.filter(|pods| !sorts.iter().any(|node| node.holds(&pods[0]))).map(<[_]>::len).sum()
    }
}

fn read_sorted<T: Ord>(
    path: &Path,
    columns: &'static [&'static str],
    read: fn(&Row) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let rows = csv_file::read(path, columns, Header::Needs(columns.len() - 2))?;
    // A spreadsheet's sums would pass for one large node or pod.
    let name = columns[columns.len() - 1];
    let is_total = |row: &&Row| {
        let name = row.optional(name).trim_end_matches(':').to_lowercase();
        ["total", "totals", "grand total", "sum"].contains(&name.as_str())
    };
    if let Some(row) = rows.iter().find(is_total) {
        return Err(row.error(format!("{name} says that this row is a total; remove or rename it")));
    }
    let mut items = rows.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    items.sort();
    Ok(items)
}

fn cpus_and_memory(row: &Row) -> Result<(Cpus, ByteSize), Error> {
    let (cpus, mib) = (row.whole("cpu_milli", CPU_MILLI)?, row.whole("memory_mib", MEMORY_MIB)?);
    Ok((Cpus(cpus.into()), ByteSize(u64::from(mib) << 20)))
}

impl Node {
    fn read(row: &Row) -> Result<Self, Error> {
        let (cpus, memory) = cpus_and_memory(row)?;
        let model = row.optional("model").to_lowercase();
        Ok(Self { cpus, memory, gpus: row.whole("gpu", GPUS)?, model })
    }

    fn holds(&self, pod: &Pod) -> bool {
        let suits = pod.models.is_empty() || pod.models.contains(&self.model);
        suits && pod.cpus <= self.cpus && pod.memory <= self.memory && pod.gpus <= self.gpus
    }
}

impl Pod {
    fn read(row: &Row) -> Result<Self, Error> {
        let (cpus, memory) = cpus_and_memory(row)?;
        let gpus = row.whole("num_gpu", GPUS)?;
        let milli = match row.optional("gpu_milli") {
            "" if gpus == 0 => 0,
            _ => row.whole("gpu_milli", 0..=GpuAmount::WHOLE)?,
        };
        let advice = match (gpus, milli) {
            (0, 0 | GpuAmount::WHOLE) => {
                return Ok(Self { cpus, memory, gpus, milli: 0, models: BTreeSet::new() });
            }
            (1, 1..) | (_, GpuAmount::WHOLE) => {
                return Ok(Self { cpus, memory, gpus, milli, models: models(row) });
            }
            (_, 0) => "write 1000 for whole GPUs, or make num_gpu 0",
            _ => "a fraction is of one GPU, so make num_gpu 1",
        };
        Err(row.error(format!("gpu_milli is {milli} and num_gpu is {gpus}; {advice}")))
    }

    /// In thousandths of a GPU.
    pub(super) fn demand(&self) -> u64 {
        u64::from(self.gpus * self.milli)
    }
}

fn models(row: &Row) -> BTreeSet<String> {
    let models = row.optional("gpu_spec").split(['|', ',', ';']);
    let models = models.map(|model| model.trim().to_lowercase());
    // pandas and R write these for an empty cell.
    models.filter(|model| !["", "nan", "na"].contains(&model.as_str())).collect()
}
