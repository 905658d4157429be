//! Voda's scheduling fields, which are variables of an MPIJob launcher's first container.

use godwit_events::limits::MAX_JOB_GPUS;
use godwit_events::spec::reading::quoted;

use crate::Result;
use crate::at::At;
use crate::role::Sizes;

const LEAST: [&str; 2] = ["MIN_NUM_PROC", "MIN_NP"];
const MOST: [&str; 2] = ["MAX_NUM_PROC", "MAX_NP"];
const PREFERRED: [&str; 2] = ["NUM_PROC", "NP"];

pub(crate) struct Variables<'a>(Vec<At<'a>>);

impl<'a> Variables<'a> {
    pub(crate) fn of(container: &At<'a>) -> Self {
        Self(container.get("env").items())
    }

    /// As in a container, the last of a name prevails.
    pub(crate) fn get(&self, name: &str) -> Option<At<'a>> {
        self.0.iter().rfind(|entry| entry.value["name"] == name).map(|entry| entry.get("value"))
    }

    /// `NP` and `EPOCHS` alone are too common to tell by.
    pub(crate) fn are_vodas(&self) -> bool {
        LEAST.iter().chain(&MOST).any(|name| self.get(name).is_some())
    }

    fn number(&self, spellings: &[&str]) -> Result<Option<(u32, At<'a>)>> {
        let mut found: Option<(u32, At)> = None;
        for (name, at) in spellings.iter().filter_map(|name| Some((name, self.get(name)?))) {
            let Some(text) = at.text() else {
                return Err(at.refuse(format!("{name} is read before any pod runs; give a value")));
            };
            let Some(number) = text.trim().parse().ok().filter(|it| *it <= MAX_JOB_GPUS) else {
                let due = format!("a whole number from 0 to {MAX_JOB_GPUS}");
                return Err(at.refuse(format!("{name} takes {due}, not {}", quoted(text))));
            };
            if found.as_ref().is_some_and(|(other, _)| *other != number) {
                return Err(at.refuse(format!("{name} differs from {}; remove one", spellings[0])));
            }
            found = Some((number, at));
        }
        Ok(found)
    }

    /// In workers. A bound that is left out is `NP`, or else the manifest's `replicas`.
    pub(crate) fn sizes(&self, replicas: u32) -> Result<Option<Sizes<'a>>> {
        let (least, most) = (self.number(&LEAST)?, self.number(&MOST)?);
        let Some((_, source)) = least.clone().or_else(|| most.clone()) else { return Ok(None) };
        let preferred = self.number(&PREFERRED)?;
        let usual = preferred.as_ref().map_or(replicas, |(size, _)| *size).max(1);
        let (least, most) = (least.map(|(size, _)| size), most.map(|(size, _)| size));
        let least = least.unwrap_or_else(|| most.map_or(usual, |most| usual.min(most)));
        let most = most.unwrap_or(usual.max(least));
        if least == 0 || least > most {
            let message = format!("gives {least} to {most} workers; keep 1 <= MIN_NP <= MAX_NP");
            return Err(source.refuse(message));
        }
        match preferred {
            Some((size, at)) if !(least..=most).contains(&size) => {
                Err(at.refuse(format!("{size} is outside the job's {least} to {most} workers")))
            }
            _ => Ok(Some(Sizes { least, most, preferred: preferred.map(|it| it.0), source })),
        }
    }

    /// Voda's highest is 0, and lower ones count up.
    pub(crate) fn priority(&self) -> Result<i32> {
        Ok(self.number(&["JOB_PRIORITY"])?.map_or(0, |(rank, _)| -rank.cast_signed()))
    }

    pub(crate) fn epochs(&self, warnings: &mut Vec<String>) -> Option<u64> {
        let at = self.get("EPOCHS")?;
        let epochs = at.text().and_then(|text| text.trim().parse().ok());
        if epochs.is_none() {
            warnings.push(at.remark("EPOCHS is no whole number, so the job's length is unknown"));
        }
        epochs.filter(|epochs| *epochs > 0)
    }
}
