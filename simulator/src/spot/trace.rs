//! A trace of spot machines coming and going, in the form that Bamboo (Thorpe et al., NSDI '23)
//! published: milliseconds, `add` or `remove`, and the machine's name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use godwit_events::Timestamp;
use godwit_events::units::Span;

use crate::Error;
use crate::csv_file::{self, Header};
use crate::engine::{Change, NodeChange, numbered_node, uniform_node};
use crate::error::quoted;
use crate::pollux::GPUS_PER_NODE;

/// How long a vanished node goes unnoticed: a coordinator's default `node_timeout`.
const LEASE: Span = Span::from_secs(10);
const LATEST_MS: f64 = 365.0 * 86_400_000.0;
/// Machines in all the laps of one simulation.
const MAX_LIVES: usize = 500_000;

pub struct Trace {
    path: PathBuf,
    /// In order of arrival.
    lives: Vec<Life>,
    length: Span,
}

/// One machine's stay.
#[derive(Clone, Copy)]
struct Life {
    from: Timestamp,
    until: Option<Timestamp>,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let rows = csv_file::read(path, &["time", "event", "node"], Header::Optional)?;
        let timed = rows.iter().map(|row| Ok((row.number("time", 0.0..=LATEST_MS)? as u64, row)));
        let mut timed = timed.collect::<Result<Vec<_>, Error>>()?;
        timed.sort_by_key(|(at, _)| *at);

        let (mut lives, mut present) = (Vec::<Life>::new(), BTreeMap::new());
        for &(at, row) in &timed {
            let (at, event, name) = (Timestamp(at), row.text("event")?, row.text("node")?);
            let refuse = |complaint| Err(row.error(format!("{} {complaint}", quoted(name))));
            match (event.to_lowercase().as_str(), present.remove(&name.to_lowercase())) {
                ("add", None) => {
                    present.insert(name.to_lowercase(), lives.len());
                    lives.push(Life { from: at, until: None });
                }
                ("remove", Some(life)) => lives[life].until = Some(at),
                ("add", Some(_)) => return refuse("is added while it is there; remove it first"),
                ("remove", None) => {
                    return refuse("is removed while it is not there; add it first");
                }
                _ => {
                    return Err(
                        row.error(format!("event is {}; write add or remove", quoted(event)))
                    );
                }
            }
        }
        let length = Span(timed.last().map_or(0, |(at, _)| *at));
        Ok(Self { path: path.into(), lives, length })
    }

    /// Each machine is a spot node of four GPUs, and is warned `notice` before it vanishes.
    pub(super) fn changes(
        &self,
        notice: Span,
        horizon: Timestamp,
    ) -> Result<Vec<NodeChange>, Error> {
        let info = uniform_node(GPUS_PER_NODE, true);
        let mut changes = Vec::new();
        for (number, Life { from, until }) in self.looped(horizon)?.into_iter().enumerate() {
            let mut add = |at, change| {
                changes.push(NodeChange { at, node: numbered_node(number), change });
            };
            add(from, Change::Join(Arc::clone(&info)));
            let Some(until) = until else { continue };
            if notice > Span::ZERO {
                let warned = from.max(until - notice);
                add(warned, Change::Notice(until.since(warned)));
            }
            add(until, Change::Vanish);
            add(until + LEASE, Change::Silent);
        }
        changes.sort_by_key(|change| change.at);
        Ok(changes)
    }

    /// The trace again and again. The machines left at the end of a lap stand in for those that
    /// open the next, so that the seam removes no more of them than it must.
    fn looped(&self, horizon: Timestamp) -> Result<Vec<Life>, Error> {
        if self.lives.iter().all(|life| life.until.is_none()) || self.length == Span::ZERO {
            return Ok(self.lives.clone());
        }
        let laps = horizon.0 / self.length.0 + 1;
        if laps.saturating_mul(self.lives.len() as u64) > MAX_LIVES as u64 {
            let message = format!(
                "it covers only {}, too little to repeat; its times must be in milliseconds",
                self.length
            );
            return Err(Error::in_file(&self.path, message));
        }
        let (mut all, mut open) = (Vec::<Life>::new(), Vec::new());
        for start in (0..laps).map(|lap| self.length * lap) {
            let mut survivors = std::mem::take(&mut open);
            for life in &self.lives {
                let survivor = survivors.pop_if(|_| life.from == Timestamp(0));
                let place = survivor.unwrap_or_else(|| {
                    all.push(Life { from: life.from + start, until: None });
                    all.len() - 1
                });
                all[place].until = life.until.map(|until| until + start);
                open.extend(life.until.is_none().then_some(place));
            }
            survivors.into_iter().for_each(|place| all[place].until = Some(Timestamp(0) + start));
        }
        Ok(all)
    }
}
