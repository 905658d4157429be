//! Choosing jobs by their labels.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::forms::text_serde;
use crate::units::ParseError;
use crate::units::text::inline_schema;

/// Conditions on labels that must all hold: `team=vision,exp!=old,reviewed,!draft`.
///
/// There is no empty selector, so an unset shell variable cannot select every job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Condition {
    key: String,
    /// `None` asks only that the label is there.
    value: Option<String>,
    negated: bool,
}

impl Selector {
    /// A job that lacks the label passes `key!=value`.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Condition { key, value, negated }| {
            let holds = labels.get(key).is_some_and(|own| value.iter().all(|value| value == own));
            holds != *negated
        })
    }
}

/// Whether `key` is free of the characters that a selector gives meaning to.
pub(super) fn is_label_key(key: &str) -> bool {
    let is_reserved = |c: char| c.is_whitespace() || c.is_control() || "=,!".contains(c);
    !key.is_empty() && !key.contains(is_reserved)
}

impl Condition {
    fn read(text: &str) -> Option<Self> {
        let (key, value, negated) = match text.split_once('=') {
            Some((key, value)) => match key.strip_suffix('!') {
                Some(key) => (key, Some(value), true),
                None => (key, Some(value.strip_prefix('=').unwrap_or(value)), false),
            },
            None => text.strip_prefix('!').map_or((text, None, false), |key| (key, None, true)),
        };
        let value = value.map(|value| value.trim().to_owned());
        // Written back after `=`, such a value would lose its first character to `==`.
        let is_clear = !value.as_ref().is_some_and(|value| value.starts_with('='));
        (is_label_key(key.trim()) && is_clear).then(|| Self {
            key: key.trim().to_owned(),
            value,
            negated,
        })
    }
}

impl FromStr for Selector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let conditions = text.split(',').map(|condition| Condition::read(condition.trim()));
        conditions.collect::<Option<_>>().map(Self).ok_or_else(|| {
            let forms = "KEY=VALUE, KEY!=VALUE, KEY or !KEY";
            ParseError::new(text, format!("is not a selector; write {forms}, joined by commas"))
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, Condition { key, value, negated }) in self.0.iter().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            let not = if *negated { "!" } else { "" };
            match value {
                Some(value) => write!(f, "{comma}{key}{not}={value}")?,
                None => write!(f, "{comma}{not}{key}")?,
            }
        }
        Ok(())
    }
}

text_serde!(Selector);
inline_schema!(Selector, {"type": "string", "minLength": 1});
