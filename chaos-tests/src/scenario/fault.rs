//! One entry of a scenario's `faults`: which kinds there are, and what each may be aimed at.

use godwit_events::spec::SpecError;
use godwit_events::spec::reading::{Field, nearest, same_key};
use godwit_events::units::Span;

use super::file::Section;
use super::{Fault, Kind, Target};
use crate::hook::{Direction, Effect, LONGEST_FAULT};

const SHORTEST_FAULT: Span = Span::from_millis(100);
const USUAL_FAULT: Span = Span::from_secs(5);
const LONGEST_JUMP: Span = Span::from_secs(365 * 24 * 3600);

/// Each kind by its word, with its defaults.
const KINDS: [(&str, Kind); 12] = [
    ("kill", Kind::Daemon(Effect::Kill)),
    ("pause", Kind::Daemon(Effect::Pause)),
    ("restart", Kind::Daemon(Effect::Restart)),
    ("partition", Kind::Daemon(Effect::Partition(Direction::Both))),
    ("delay", Kind::Daemon(Effect::Delay(Span::ZERO))),
    ("wipe_jetstream", Kind::WipeJetStream),
    ("reclaim", Kind::Daemon(Effect::Reclaim { notice: Span::ZERO })),
    ("region_loss", Kind::RegionLoss),
    ("full_disk", Kind::Daemon(Effect::FullDisk)),
    ("clock_jump", Kind::Daemon(Effect::ClockJump { millis: 0 })),
    ("gpu_fault", Kind::GpuFault { xid: 79 }),
    ("store_outage", Kind::Daemon(Effect::StoreOutage)),
];

/// Ordered so that each kind's targets are a slice.
const TARGETS: [(&str, Target); 6] = [
    ("leader", Target::Leader),
    ("follower", Target::Follower),
    ("coordinator", Target::Coordinator),
    ("agent", Target::Agent),
    ("daemon", Target::Daemon),
    ("nats", Target::Nats),
];

const DIRECTIONS: [(&str, Direction); 3] =
    [("both", Direction::Both), ("in", Direction::In), ("out", Direction::Out)];

impl Kind {
    /// As a scenario file spells it.
    pub(crate) fn word(self) -> &'static str {
        use std::mem::discriminant;
        let is_same = |other: &Self| match (self, other) {
            (Self::Daemon(own), Self::Daemon(other)) => discriminant(&own) == discriminant(other),
            _ => discriminant(&self) == discriminant(other),
        };
        KINDS.iter().find(|(_, kind)| is_same(kind)).expect("every kind is listed").0
    }

    /// What it may be aimed at, what it is aimed at otherwise, and its keys beside the common ones.
    fn terms(self) -> (&'static [(&'static str, Target)], Option<Target>, &'static [&'static str]) {
        let (all, daemons, coordinators) = (&TARGETS[..], &TARGETS[..5], &TARGETS[..3]);
        let (agents, nats) = (&TARGETS[3..4], &TARGETS[5..]);
        match self {
            Self::Daemon(Effect::Kill | Effect::Pause | Effect::Restart) => (all, None, &["count"]),
            Self::Daemon(Effect::Partition(_)) => (daemons, None, &["count", "direction"]),
            Self::Daemon(Effect::Delay(_)) => (daemons, None, &["count", "by"]),
            Self::Daemon(Effect::FullDisk) => (daemons, None, &["count"]),
            Self::Daemon(Effect::StoreOutage) => (daemons, Some(Target::Daemon), &["count"]),
            Self::Daemon(Effect::ClockJump { .. }) => {
                (coordinators, Some(Target::Leader), &["count", "by"])
            }
            Self::Daemon(Effect::Reclaim { .. }) => {
                (agents, Some(Target::Agent), &["count", "notice"])
            }
            Self::GpuFault { .. } => (agents, Some(Target::Agent), &["count", "xid"]),
            Self::WipeJetStream => (nats, Some(Target::Nats), &["count"]),
            Self::RegionLoss => (coordinators, Some(Target::Coordinator), &[]),
        }
    }
}

pub(super) fn read(field: &Field) -> Result<Fault, SpecError> {
    let Some((_, word)) = field.entries().find(|(key, _)| same_key(key, "fault")) else {
        let slip = field.entries().find(|(key, _)| nearest(key, &["fault"]).is_some());
        return Err(match slip {
            Some((_, slip)) => slip.refuse("unknown key; did you mean fault?"),
            None => field.refuse("names no fault; write it like {fault: kill, target: leader}"),
        });
    };
    let kind = choose(&word, &KINDS, "a fault")?;
    let (targets, usual_target, own_keys) = kind.terms();
    let keys = [&["fault", "target", "name", "region", "for"], own_keys].concat();
    let given = Section::of(Some(field), &keys)?;

    let name = given.line("name")?;
    let target = match given.get("target") {
        Some(target) => choose(target, targets, &format!("a target of {}", kind.word()))?,
        None => usual_target.or(name.as_ref().map(|_| Target::Daemon)).ok_or_else(|| {
            field.refuse(format!("{} needs a target: {}", kind.word(), words(targets).join(", ")))
        })?,
    };
    let is_all = |count: &Field| count.value.as_str().is_some_and(|word| same_key(word, "all"));
    let is_wide = matches!(kind, Kind::WipeJetStream | Kind::Daemon(Effect::StoreOutage));
    let count = match given.get("count") {
        Some(count) if is_all(count) => None,
        Some(count) => given
            .number("count", 1..=10_000)
            .map_err(|_| count.refuse("write a whole number from 1 to 10000, or all"))?,
        None => (!is_wide).then_some(1),
    };
    Ok(Fault {
        kind: with_details(kind, field, &given)?,
        target,
        name,
        region: given.line("region")?,
        count,
        lasting: given.span("for", SHORTEST_FAULT..=LONGEST_FAULT)?.unwrap_or(USUAL_FAULT),
    })
}

fn with_details(kind: Kind, field: &Field, given: &Section) -> Result<Kind, SpecError> {
    let needs = |example| field.refuse(format!("{} needs by, as in by: {example}", kind.word()));
    let effect = match kind {
        Kind::Daemon(Effect::Partition(usual)) => {
            let direction = given.get("direction").map(|d| choose(d, &DIRECTIONS, "a direction"));
            Effect::Partition(direction.transpose()?.unwrap_or(usual))
        }
        Kind::Daemon(Effect::Delay(_)) => {
            Effect::Delay(given.span("by", Span(1)..=LONGEST_FAULT)?.ok_or_else(|| needs("200ms"))?)
        }
        Kind::Daemon(Effect::ClockJump { .. }) => {
            Effect::ClockJump { millis: jump(given.get("by").ok_or_else(|| needs("-1h"))?)? }
        }
        Kind::Daemon(Effect::Reclaim { notice }) => Effect::Reclaim {
            notice: given.span("notice", Span::ZERO..=LONGEST_FAULT)?.unwrap_or(notice),
        },
        Kind::GpuFault { xid } => {
            return Ok(Kind::GpuFault { xid: given.number("xid", 1..=999)?.unwrap_or(xid) });
        }
        plain => return Ok(plain),
    };
    Ok(Kind::Daemon(effect))
}

fn jump(field: &Field) -> Result<i64, SpecError> {
    let text: String = field.parse()?;
    let (sign, length) = match text.trim().strip_prefix(['-', '\u{2212}']) {
        Some(length) => (-1, length),
        None => (1, text.trim().trim_start_matches('+')),
    };
    let length: Span = length.parse().map_err(|why| field.refuse(why))?;
    if !(Span::from_secs(1)..=LONGEST_JUMP).contains(&length) {
        return Err(field.refuse(format!("write 1s to {LONGEST_JUMP}, with a minus to go back")));
    }
    Ok(sign * length.0.cast_signed())
}

fn choose<T: Copy>(field: &Field, from: &[(&'static str, T)], what: &str) -> Result<T, SpecError> {
    let typed: String = field.parse()?;
    if let Some((_, choice)) = from.iter().find(|(word, _)| same_key(word, &typed)) {
        return Ok(*choice);
    }
    let advice = match nearest(&typed, &words(from)) {
        Some(word) => format!("did you mean {word}?"),
        None => format!("write one of: {}", words(from).join(", ")),
    };
    let typed: String = typed.chars().take(40).collect();
    Err(field.refuse(format!("{typed:?} is not {what}; {advice}")))
}

fn words<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(word, _)| *word).collect()
}
