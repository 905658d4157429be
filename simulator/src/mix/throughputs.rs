//! Gavel's measurements on a V100: each job type's speed alone, and beside each other type.
//!
//! ```json
//! {"v100": {"('A3C', 1)": {"null": 7.2, "('A3C', 1)": [3.7, 3.7], "('CycleGAN', 1)": [0, 0]}}}
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::engine::Manners;
use crate::error::quoted;
use crate::{Error, csv_file};

const MODEL: &str = "v100";
const ALONE: &str = "null";
const SPEEDS: std::ops::RangeInclusive<f64> = 1e-6..=1e9;

/// Job types by their [`plain`] names.
pub(super) struct Throughputs(BTreeMap<String, JobType>);

#[derive(Default)]
pub(super) struct JobType {
    /// Steps per second, by number of GPUs.
    speeds: BTreeMap<u32, f64>,
    /// On one GPU, the part of its speed that it keeps beside each type. None if they do not fit.
    keeps: BTreeMap<String, f64>,
    /// Set if it is fit to share a card.
    pub manners: Option<Manners>,
}

impl Throughputs {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let advice = "give Gavel's simulation_throughputs.json";
        let all: Value = serde_json::from_str(&csv_file::read_text(path)?).map_err(|error| {
            let column = error.column();
            Error::on_line(path, error.line(), format!("not JSON, at column {column}; {advice}"))
        })?;
        let Some(entries) = field(&all, MODEL).and_then(Value::as_object) else {
            return Err(Error::in_file(path, format!("it has no table named {MODEL}; {advice}")));
        };
        let mut types = Self(BTreeMap::new());
        for (key, entry) in entries {
            let added = types.add(key, entry);
            added
                .map_err(|why| Error::in_file(path, format!("{MODEL}: {}: {why}", quoted(key))))?;
        }
        types.choose_sharers();
        Ok(types)
    }

    pub(super) fn get(&self, name: &str) -> Option<&JobType> {
        self.0.get(&plain(name))
    }

    fn add(&mut self, key: &str, entry: &Value) -> Result<(), String> {
        let (name, gpus) = type_and_gpus(key)?;
        let alone = field(entry, ALONE).and_then(Value::as_f64).filter(|it| SPEEDS.contains(it));
        let alone = alone.ok_or("\"null\" must be its steps per second alone, a number above 0")?;
        let job_type = self.0.entry(name).or_default();
        if job_type.speeds.insert(gpus, alone).is_some() {
            return Err("it is listed twice; remove one".into());
        }
        let pairs = entry.as_object().into_iter().flatten().filter(|_| gpus == 1);
        for (other, speeds) in pairs.filter(|(other, _)| plain(other) != ALONE) {
            let at = |why: &str| format!("beside {}: {why}", quoted(other));
            let (other, other_gpus) = type_and_gpus(other).map_err(at)?;
            let is_speed = |speed: &f64| *speed == 0.0 || SPEEDS.contains(speed);
            let speeds = serde_json::from_value::<[f64; 2]>(speeds.clone()).ok();
            let speeds = speeds.filter(|speeds| speeds.iter().all(is_speed));
            let [own, _] =
                speeds.ok_or_else(|| at("write its speed and the other's, or [0, 0]"))?;
            if own > 0.0 && other_gpus == 1 {
                job_type.keeps.insert(other, (own / alone).min(1.0));
            }
        }
        Ok(())
    }

    /// A type shares a card if two of it there do more than one, and it fits beside every other
    /// type of which that is so.
    fn choose_sharers(&mut self) {
        let gains = |(name, it): &(&String, &JobType)| it.keeps.get(*name) > Some(&0.5);
        let gainers: Vec<_> = self.0.iter().filter(gains).collect();
        let fits = |(_, it): &&(&String, &JobType)| {
            gainers.iter().all(|(other, _)| it.keeps.contains_key(*other))
        };
        let sharers = Vec::from_iter(gainers.iter().filter(fits).map(|(name, _)| (*name).clone()));
        for (name, it) in &mut self.0 {
            it.manners = sharers.binary_search(name).ok().map(|sort| Manners {
                sort,
                // Two copies are taken to fill the card.
                busy_percent: (50.0 / it.keeps[name]).round() as u8,
                keeps: sharers.iter().map(|other| it.keeps[other]).collect(),
            });
        }
    }
}

impl JobType {
    /// A size that was not measured is as fast for each GPU as the next smaller one that was.
    pub(super) fn speed(&self, gpus: u32) -> Option<f64> {
        let (measured, speed) = self.speeds.range(..=gpus).next_back()?;
        Some(speed * f64::from(gpus) / f64::from(*measured))
    }
}

fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.as_object()?.iter().find(|(key, _)| plain(key) == name).map(|(_, value)| value)
}

/// In lower case, with single spaces.
pub(super) fn plain(name: &str) -> String {
    Vec::from_iter(name.split_whitespace()).join(" ").to_lowercase()
}

/// Keys are Python's way to write a pair.
fn type_and_gpus(key: &str) -> Result<(String, u32), &'static str> {
    let read = || {
        let (name, gpus) = key.trim().strip_prefix('(')?.strip_suffix(')')?.rsplit_once(',')?;
        let gpus = gpus.trim().parse().ok().filter(|gpus| *gpus > 0)?;
        Some((plain(name.trim().trim_matches(['\'', '"'])), gpus))
    };
    read().ok_or("write a job type and its GPUs, such as ('CycleGAN', 1)")
}
