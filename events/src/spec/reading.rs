//! Reading other kinds of file as strictly as a job file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::Value;

pub use super::keys::{nearest, same_key};
pub use super::yaml::{Dialect, Lines};
use super::{SpecError, child_path, keys};
pub use crate::units::text::quoted;

/// A value that knows where it was written.
pub struct Field<'a> {
    pub value: &'a Value,
    /// Its keys are spelt as the file spells them.
    pub(crate) path: String,
    lines: &'a Lines,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, lines: &'a Lines) -> Self {
        Self { value, path: String::new(), lines }
    }

    pub fn refuse(&self, message: impl Display) -> SpecError {
        // Where a path is too long to show, its end says the most.
        const SHOWN: usize = 90;
        let shown = match self.path.char_indices().nth_back(SHOWN) {
            Some((start, _)) => format!("...{}", &self.path[start..]),
            None => self.path.clone(),
        };
        SpecError { line: self.lines.of(&self.path), ..SpecError::at(shown, message) }
    }

    /// Reads it with one of the job file's readers.
    pub(crate) fn read<T>(
        &self,
        reader: impl FnOnce(&'a Value) -> serde_json::Result<T>,
    ) -> Result<T, SpecError> {
        reader(self.value).map_err(|error| self.refuse(error))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T, SpecError> {
        self.read(crate::units::text::parsed)
    }

    /// None, unless it is a mapping.
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(|(key, value)| {
            (key.as_str(), Self { value, path: child_path(&self.path, key), lines: self.lines })
        })
    }

    /// None, unless it is a list.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.value.as_array().into_iter().flatten().enumerate().map(|(index, value)| Self {
            value,
            path: format!("{}[{index}]", self.path),
            lines: self.lines,
        })
    }

    /// Its entries by the standard spelling of their keys, less the blank ones.
    pub fn section(
        &self,
        known: &[&'static str],
        advice: impl Fn(&str) -> String,
    ) -> Result<BTreeMap<&'static str, Self>, SpecError> {
        let mut section = BTreeMap::new();
        for (key, field) in self.entries() {
            let Some(key) = known.iter().find(|known| keys::same_key(known, key)) else {
                return Err(field.refuse(format!("unknown key; {}", advice(key))));
            };
            if section.contains_key(key) {
                return Err(field.refuse(keys::GIVEN_TWICE));
            }
            section.insert(*key, field);
        }
        section.retain(|_, field| !field.value.is_null());
        Ok(section)
    }
}
