//! Cards, and parts of them, in words.

use console::Style;
use godwit_events::api::{AttemptView, GpuView, NodeView, PortionView};
use godwit_events::spec::{GpuPart, JobSpec};
use godwit_events::units::{ByteSize, GpuAmount};
use godwit_events::{Isolation, Portion};

use super::table::{Cell, cell, maybe};
use super::text::few;

pub(crate) const HEADING: [&str; 9] =
    ["NODE", "GPU", "MODEL", "MEMORY", "STATE", "HELD", "UUID", "JOBS", "REASON"];

pub(crate) fn row(node: &NodeView, index: usize, gpu: &GpuView) -> [Cell; 9] {
    let state = match gpu {
        GpuView { quarantine: Some(_), .. } => cell("quarantined").styled(Style::new().red()),
        GpuView { foreign: true, .. } => cell("foreign"),
        GpuView { mig: true, .. } => cell("mig"),
        GpuView { job: Some(_), .. } => cell("whole"),
        _ if !gpu.portions.is_empty() => cell("shared"),
        _ => cell("free").styled(Style::new().green()),
    };
    let holder = |part: &PortionView| match &part.mig {
        Some(slice) => format!("{} ({} at slot {})", part.job, slice.profile, slice.start),
        None => format!("{} ({})", part.job, part.gpus),
    };
    let jobs = gpu.job.iter().map(ToString::to_string).chain(gpu.portions.iter().map(holder));
    [
        cell(&node.name),
        cell(index),
        cell(&gpu.model),
        cell(gpu.memory),
        state,
        cell(held(gpu)),
        cell(&gpu.uuid),
        cell(few(jobs, 8)),
        maybe(gpu.quarantine.as_ref()),
    ]
}

/// How much of a card jobs hold.
pub(crate) fn held(gpu: &GpuView) -> GpuAmount {
    let parts = gpu.portions.iter().map(|part| part.gpus.0).sum();
    if gpu.job.is_some() { GpuAmount::whole(1) } else { GpuAmount(parts) }
}

/// `4`, `0.25` or `3g.40gb`.
pub(crate) fn of_attempt(attempt: &AttemptView) -> String {
    attempt.mig.as_ref().map_or_else(|| attempt.gpu_amount.to_string(), |mig| mig.profile.clone())
}

/// `0.25`, `10Gi` or `3g.40gb`, for a job that asks for part of a card.
pub(crate) fn part_asked(spec: &JobSpec) -> Option<String> {
    Some(match spec.gpu_part()? {
        GpuPart::Mig(profile) => profile,
        GpuPart::AtLeast { memory, .. } if spec.gpus.is_none() => memory.to_string(),
        GpuPart::AtLeast { milli, memory: ByteSize(0) } => GpuAmount(milli.into()).to_string(),
        GpuPart::AtLeast { milli, memory } => format!("{} ({memory})", GpuAmount(milli.into())),
    })
}

/// `0.25 of GPU 3`, or `slice 3g.40gb of GPU 3`.
pub(crate) fn portion_of(portion: &Portion, gpu: u8) -> String {
    match portion {
        Portion::Fraction { .. } => format!("{portion} of GPU {gpu}"),
        Portion::Mig(_) => format!("slice {portion} of GPU {gpu}"),
    }
}

/// What keeps an attempt to its part of a card. Nothing for whole cards.
pub(crate) fn share(attempt: &AttemptView) -> Option<String> {
    if attempt.mig.is_none() && attempt.gpu_amount == GpuAmount::whole(attempt.gpus) {
        return None;
    }
    let (model, memory) = (attempt.gpu_model.as_ref()?, attempt.gpu_memory?);
    let walls = match attempt.isolation {
        Some(Isolation::Isolated) => "isolated: a MIG slice, with its own memory and compute",
        Some(Isolation::Limited) => "limited: MPS caps its memory and compute",
        Some(Isolation::Advisory) => "advisory: nothing caps it, but it is stopped if it uses more",
        None => "how it is enforced is known once it starts",
    };
    Some(format!("{memory} of one {model}; {walls}"))
}
