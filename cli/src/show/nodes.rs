//! Nodes in words and in tables.

use console::Style;
use godwit_events::Timestamp;
use godwit_events::api::{GpuView, NodeState, NodeView, Totals};
use godwit_events::units::GpuAmount;

use super::gpus;
use super::table::{Cell, Table, cell, maybe};
use super::text::{few, relative};

pub(crate) fn table(nodes: &[NodeView], now: Timestamp) -> Table<11> {
    let nodes = in_order(nodes);
    // One region tells the reader nothing.
    let spread = nodes.iter().any(|node| node.region != nodes[0].region);
    let row = |node: &&NodeView| {
        let busy = GpuAmount(node.gpus.iter().map(|gpu| gpus::held(gpu).0).sum());
        let cards = |is_so: fn(&&GpuView) -> bool| {
            maybe(Some(node.gpus.iter().filter(is_so).count()).filter(|count| *count > 0))
        };
        [
            cell(&node.name),
            state(node.state),
            maybe(node.deadline.map(|deadline| relative(deadline, now))),
            cell(format!("{busy}/{}", node.gpus.iter().filter(|gpu| !gpu.foreign).count())),
            cards(|gpu| gpu.mig),
            cards(|gpu| gpu.quarantine.is_some()).styled(Style::new().red()),
            cell(hardware(node)),
            cell(format!("{}/{}", node.cpus_used, node.cpus)),
            cell(format!("{}/{}", node.memory_used, node.memory)),
            maybe(spread.then_some(&node.region)),
            cell(few(&node.jobs, 8)),
        ]
    };
    Table::new([
        "NAME",
        "STATE",
        "DEADLINE",
        "GPUS",
        "MIG",
        "QUARANTINED",
        "HARDWARE",
        "CPUS",
        "MEMORY",
        "REGION",
        "JOBS",
    ])
    .with(nodes.iter().map(row))
}

pub(crate) fn in_order(nodes: &[NodeView]) -> Vec<&NodeView> {
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_cached_key(|node| natural_order(node.name.as_str()));
    nodes
}

/// Puts `node-2` before `node-10`.
fn natural_order(name: &str) -> (String, usize, String) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.into(), name.len(), name.into())
}

fn state(state: NodeState) -> Cell {
    cell(state.as_str()).styled(match state {
        NodeState::Ready => Style::new().green(),
        NodeState::Draining | NodeState::Drained | NodeState::Reclaiming => Style::new().yellow(),
        NodeState::Faulty | NodeState::AtRisk | NodeState::Reclaimed | NodeState::Lost => {
            Style::new().red()
        }
    })
}

/// `h100-80gb (simulated, spot)`.
fn hardware(node: &NodeView) -> String {
    let mut models: Vec<_> = node.gpus.iter().map(|gpu| gpu.model.as_str()).collect();
    models.sort_unstable();
    models.dedup();
    let models = if models.is_empty() { "no GPU".into() } else { models.join("+") };
    let traits = [node.simulated.then_some("simulated"), node.spot.then_some("spot")];
    match few(traits.into_iter().flatten(), usize::MAX).as_str() {
        "" => models,
        traits => format!("{models} ({traits})"),
    }
}

pub(crate) fn ready(totals: &Totals) -> Cell {
    cell(format!("{} of {} ready", totals.nodes_ready, totals.nodes))
}

pub(crate) fn gpus_in_use(totals: &Totals) -> Cell {
    cell(format!("{} of {} in use", totals.gpus_used, totals.gpus))
}
