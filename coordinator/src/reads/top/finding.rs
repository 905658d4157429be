//! Whether a job holds GPU that it does not use, and what request would do.

use godwit_events::api::{Finding, FindingKind};
use godwit_events::units::{ByteSize, GpuAmount, Span};

use super::{Measured, mean};

/// Loading data and compiling leave a GPU idle for minutes, and that is no fault.
const LONG_ENOUGH: Span = Span::from_secs(5 * 60);
const IDLE_PERCENT: u8 = 1;
/// A suggested request is this much of what was seen.
const MARGIN_PERCENT: u128 = 125;
/// A suggested fraction is a multiple of this many thousandths.
const GRAIN: u64 = 50;
const WHOLE: u64 = GpuAmount::WHOLE as u64;

pub(super) struct Held {
    pub(super) gpus: GpuAmount,
    /// Of each card.
    pub(super) memory: ByteSize,
    pub(super) is_slice: bool,
    /// Its size must be a multiple of this.
    pub(super) step: u32,
}

pub(super) fn judge(held: &Held, members: &[Measured]) -> Option<Finding> {
    let watched = members.iter().map(|member| member.load.watched).min()?;
    if watched < LONG_ENOUGH {
        return None;
    }
    idle(held, members).or_else(|| oversized(held, members))
}

fn idle(held: &Held, members: &[Measured]) -> Option<Finding> {
    let is_idle = |member: &&Measured| {
        let readings = [member.load.busy_percent, member.load.mean_busy_percent];
        readings.iter().all(|percent| percent.is_some_and(|percent| percent <= IDLE_PERCENT))
    };
    let idle: Vec<_> = members.iter().filter(is_idle).collect();
    let cards = GpuAmount::whole(idle.iter().map(|member| member.cards).sum());
    let message = match idle.as_slice() {
        [] => return None,
        all if all.len() == members.len() => "idle".into(),
        [only] => format!("idle on {}", only.node),
        [first, rest @ ..] => format!("idle on {} and {} more", first.node, rest.len()),
    };
    let spare_gpus = cards.min(held.gpus);
    Some(Finding { kind: FindingKind::Idle, spare_gpus, request: None, message })
}

/// Only a job that would fit in half of what it holds, since a smaller gain is within the noise.
fn oversized(held: &Held, members: &[Measured]) -> Option<Finding> {
    let with_margin = |amount: u64, part: u64, of: u64| {
        let needed = u128::from(amount) * u128::from(part) * MARGIN_PERCENT;
        u64::try_from(needed.div_ceil(u128::from(of.max(1)) * 100)).unwrap_or(u64::MAX)
    };
    let peak = members.iter().map(|member| member.load.peak_memory).max()?;
    let for_memory = with_margin(held.gpus.0, peak.0, held.memory.0);
    if for_memory > held.gpus.0 / 2 {
        return None;
    }
    let cards: u64 = members.iter().map(|member| u64::from(member.cards)).sum();
    let (needed, request, caveat) = match mean(members, |load| load.mean_busy_percent) {
        Some(busy) => {
            let needed = for_memory.max(with_margin(cards * WHOLE, busy.into(), 100)).max(1);
            let grain = if cards == 1 { GRAIN } else { WHOLE * u64::from(held.step) };
            let needed = needed.next_multiple_of(grain);
            (needed, format!("gpus: {}", GpuAmount(needed)), "would do")
        }
        // The driver does not say how busy a slice is.
        None if held.is_slice && peak > ByteSize(0) => {
            let memory = ByteSize(with_margin(peak.0, 1, 1).next_multiple_of(1 << 30));
            let needed = for_memory.next_multiple_of(WHOLE / 8);
            (needed, format!("gpu_memory: {memory}"), "would hold its memory")
        }
        None => return None,
    };
    (needed <= held.gpus.0 / 2).then(|| Finding {
        kind: FindingKind::Oversized,
        spare_gpus: GpuAmount(held.gpus.0 - needed),
        message: format!("oversized; {request} {caveat}"),
        request: Some(request),
    })
}

#[cfg(test)]
mod tests {
    use godwit_events::NodeName;
    use godwit_events::agent::Load;

    use super::*;

    const GIB: u64 = 1 << 30;

    /// A part of one 80 GiB card, or so many whole ones.
    fn held(milli: u64) -> Held {
        let memory = ByteSize(80 * GIB * milli.min(WHOLE) / WHOLE);
        Held { gpus: GpuAmount(milli), memory, is_slice: false, step: 1 }
    }

    fn load(busy: impl Into<Option<u8>> + Copy, gib: u64) -> Load {
        Load {
            busy_percent: busy.into(),
            mean_busy_percent: busy.into(),
            memory: ByteSize(0),
            peak_memory: ByteSize(gib * GIB),
            watched: LONG_ENOUGH,
        }
    }

    /// The message, and the thousandths that it could give up.
    fn verdict(held: &Held, loads: &[Load]) -> String {
        let node: NodeName = "n1".parse().unwrap();
        let cards = held.gpus.0.div_ceil(WHOLE) as u32 / loads.len() as u32;
        let members: Vec<_> =
            loads.iter().map(|&load| Measured { node: &node, cards, load }).collect();
        judge(held, &members).map_or("fine".into(), |f| format!("{} ({})", f.message, f.spare_gpus))
    }

    #[test]
    fn the_request_that_would_do_covers_both_compute_and_peak_memory() {
        assert_eq!(verdict(&held(1000), &[load(5, 2)]), "oversized; gpus: 0.1 would do (0.9)");
        assert_eq!(verdict(&held(1000), &[load(5, 16)]), "oversized; gpus: 0.25 would do (0.75)");
        assert_eq!(verdict(&held(500), &[load(4, 6)]), "oversized; gpus: 0.1 would do (0.4)");
        assert_eq!(verdict(&held(8000), &[load(12, 4)]), "oversized; gpus: 2 would do (6)");
        assert_eq!(verdict(&held(1000), &[load(5, 33)]), "fine");
        assert_eq!(verdict(&held(1000), &[load(41, 1)]), "fine");
        assert_eq!(verdict(&held(50), &[load(2, 0)]), "fine");
        let gang = Held { step: 4, ..held(8000) };
        assert_eq!(verdict(&gang, &[load(5, 1); 2]), "oversized; gpus: 4 would do (4)");
    }

    #[test]
    fn idle_means_idle_both_now_and_lately() {
        assert_eq!(verdict(&held(250), &[load(0, 19)]), "idle (0.25)");
        assert_eq!(verdict(&held(8000), &[load(90, 70), load(1, 0)]), "idle on n1 (4)");
        assert_eq!(verdict(&held(1000), &[Load { busy_percent: Some(80), ..load(1, 70) }]), "fine");
        assert_eq!(verdict(&held(1000), &[Load { busy_percent: Some(0), ..load(70, 70) }]), "fine");
    }

    #[test]
    fn what_is_unknown_or_barely_watched_is_not_judged() {
        let brief = Load { watched: LONG_ENOUGH - Span(1), ..load(0, 0) };
        assert_eq!(verdict(&held(2000), &[load(0, 0), brief]), "fine");
        assert_eq!(verdict(&held(1000), &[load(None, 1)]), "fine");
        let slice = Held { is_slice: true, ..held(500) };
        assert_eq!(verdict(&slice, &[load(None, 0)]), "fine");
        let by_memory = "oversized; gpu_memory: 4Gi would hold its memory (0.375)";
        assert_eq!(verdict(&slice, &[load(None, 3)]), by_memory);
        let absurd = Load { peak_memory: ByteSize(u64::MAX), ..load(255, 0) };
        assert_eq!(verdict(&slice, &[absurd]), "fine");
    }
}
