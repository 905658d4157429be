//! The scenario file. It is read as strictly as a job file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use godwit_events::NodeInfo;
use godwit_events::limits::{MAX_JOB_FILE_BYTES, MAX_NODE_GPUS};
use godwit_events::spec::SpecError;
use godwit_events::spec::reading::{Dialect, Field, nearest, same_key};
use godwit_events::units::Span;

use super::{Load, Random, Scenario, Shape, fault};

pub(super) const LONGEST_RUN: Span = Span::from_secs(7 * 24 * 3600);
const HOUR: Span = Span::from_secs(3600);
const SECOND: Span = Span::from_secs(1);
const MAX_FAULTS: usize = 1000;
const MAX_TEXT_CHARS: usize = 200;

const SCENARIO_FILE: Dialect = Dialect {
    name: "scenario file",
    max_bytes: MAX_JOB_FILE_BYTES,
    if_too_large: "list each fault once, and repeat them with a random section",
    if_empty: "it needs at least faults: [{fault: kill, target: leader}]",
    if_several: "put each scenario in its own file",
    not_a_mapping: "a scenario is one mapping, such as faults: [{fault: kill, target: leader}]",
    standard: |_, key| key,
};

impl Scenario {
    /// Reads YAML or JSON. `name` stands in if the file gives none.
    pub fn parse(file: &[u8], name: &str) -> Result<Self, SpecError> {
        const KEYS: [&str; 8] =
            ["name", "description", "cluster", "workload", "faults", "random", "gap", "settle"];
        let (value, lines) = SCENARIO_FILE.read(file)?;
        let root = Field::root(&value, &lines);
        if let Some((_, run)) = root.entries().find(|(key, _)| same_key(key, "run")) {
            return Err(run.refuse("this is a job file, not a scenario; use godwit submit"));
        }
        let top = Section::of(Some(&root), &KEYS)?;
        let listed = top.get("faults").filter(|list| list.items().next().is_some());
        let Some(listed) = listed else {
            let advice = "takes a list of at least one, such as [{fault: kill, target: leader}]";
            return Err(match top.get("faults") {
                Some(given) => given.refuse(advice),
                None => root.refuse(format!("faults is missing; it {advice}")),
            });
        };
        if listed.items().count() > MAX_FAULTS {
            let advice = SCENARIO_FILE.if_too_large;
            return Err(listed.refuse(format!("is over the limit of {MAX_FAULTS}; {advice}")));
        }
        Ok(Self {
            name: top.line("name")?.unwrap_or_else(|| name.into()),
            description: top.line("description")?.unwrap_or_default(),
            cluster: shape(top.get("cluster"))?,
            workload: load(top.get("workload"))?,
            faults: listed.items().map(|item| fault::read(&item)).collect::<Result<_, _>>()?,
            random: top.get("random").map(random).transpose()?,
            gap: top.span("gap", Span::ZERO..=HOUR)?.unwrap_or(SECOND * 2),
            settle: top.span("settle", SECOND..=HOUR * 24)?.unwrap_or(SECOND * 180),
        })
    }
}

fn shape(field: Option<&Field>) -> Result<Shape, SpecError> {
    let keys = ["coordinators", "nodes", "gpus", "regions", "region_delay", "node_timeout"];
    let given = Section::of(field, &keys)?;
    let shape = Shape {
        coordinators: given.number("coordinators", 1..=5)?.unwrap_or(3),
        nodes: given.number("nodes", 1..=256)?.unwrap_or(4),
        gpus: given.number("gpus", 1..=MAX_NODE_GPUS as u64)?.unwrap_or(2),
        regions: given.get("regions").map(regions).transpose()?.unwrap_or_default(),
        region_delay: given.span("region_delay", Span::ZERO..=SECOND)?,
        node_timeout: given.span("node_timeout", SECOND / 2..=HOUR)?.unwrap_or(SECOND * 3),
    };
    let refuse = |key, why: &str| given.get(key).map_or(Ok(()), |field| Err(field.refuse(why)));
    if shape.coordinators.is_multiple_of(2) {
        refuse("coordinators", "write 1, 3 or 5")?;
    }
    if shape.regions.is_empty() {
        refuse("region_delay", "is the round trip between regions; list them under regions")?;
    } else if shape.coordinators == 1 {
        refuse("coordinators", "each region needs one; write 3 or 5")?;
    }
    Ok(shape)
}

fn regions(field: &Field) -> Result<Vec<String>, SpecError> {
    let names: Vec<String> = match field.value.as_str() {
        Some(text) => text.split(',').map(|name| name.trim().into()).collect(),
        None => field.items().map(|item| item.parse()).collect::<Result<_, _>>()?,
    };
    names
        .iter()
        .try_for_each(|name| NodeInfo::check_word(name))
        .map_err(|why| field.refuse(why))?;
    let distinct: BTreeSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
    if (names.len(), distinct.len()) != (3, 3) {
        return Err(field.refuse("takes three different names, such as [east, west, north]"));
    }
    Ok(names.iter().map(|name| name.to_lowercase()).collect())
}

fn load(field: Option<&Field>) -> Result<Load, SpecError> {
    let given = Section::of(field, &["jobs", "length"])?;
    Ok(Load {
        jobs: given.number("jobs", 1..=1000)?.unwrap_or(6),
        length: given.span("length", SECOND..=HOUR)?.unwrap_or(SECOND * 10),
    })
}

fn random(field: &Field) -> Result<Random, SpecError> {
    let given = Section::of(Some(field), &["duration", "at_once", "min_faults"])?;
    let missing = || field.refuse("needs a duration, as in {duration: 10m}");
    Ok(Random {
        duration: given.span("duration", SECOND..=LONGEST_RUN)?.ok_or_else(missing)?,
        at_once: given.number("at_once", 1..=16)?.unwrap_or(1),
        min_faults: given.number("min_faults", 0..=1_000_000)?.unwrap_or(1),
    })
}

/// A mapping with fixed keys.
pub(super) struct Section<'a>(BTreeMap<&'static str, Field<'a>>);

impl<'a> Section<'a> {
    pub(super) fn of(field: Option<&Field<'a>>, keys: &[&'static str]) -> Result<Self, SpecError> {
        let Some(field) = field else { return Ok(Self(BTreeMap::new())) };
        let all = keys.join(", ");
        if !field.value.is_object() {
            return Err(field.refuse(format!("takes a mapping, with any of the keys {all}")));
        }
        let advice = |key: &str| match nearest(key, keys) {
            Some(known) => format!("did you mean {known}?"),
            None => format!("the keys here are {all}"),
        };
        field.section(keys, advice).map(Self)
    }

    pub(super) fn get(&self, key: &str) -> Option<&Field<'a>> {
        self.0.get(key)
    }

    pub(super) fn span(
        &self,
        key: &str,
        range: RangeInclusive<Span>,
    ) -> Result<Option<Span>, SpecError> {
        self.get(key).map(|field| within(field, field.parse()?, &range)).transpose()
    }

    pub(super) fn number(
        &self,
        key: &str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>, SpecError> {
        let (least, most) = (range.start(), range.end());
        let read = |field: &Field| match field.parse::<String>()?.trim().parse() {
            Ok(number) => within(field, number, &range),
            Err(_) => Err(field.refuse(format!("write a whole number from {least} to {most}"))),
        };
        self.get(key).map(read).transpose()
    }

    /// Text that is fit for a terminal and for XML.
    pub(super) fn line(&self, key: &str) -> Result<Option<String>, SpecError> {
        let read = |field: &Field| {
            let text = field.parse::<String>()?.split_whitespace().collect::<Vec<_>>().join(" ");
            let fits = (1..=MAX_TEXT_CHARS).contains(&text.chars().count());
            if fits && !text.contains(char::is_control) {
                Ok(text)
            } else {
                Err(field.refuse(format!("write 1 to {MAX_TEXT_CHARS} printable characters")))
            }
        };
        self.get(key).map(read).transpose()
    }
}

fn within<T: PartialOrd + std::fmt::Display>(
    field: &Field,
    value: T,
    range: &RangeInclusive<T>,
) -> Result<T, SpecError> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(field.refuse(format!("write {} to {}, not {value}", range.start(), range.end())))
}
