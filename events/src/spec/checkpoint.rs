//! The `checkpoint` section: a job's promise that it can save and resume, and on what terms.

use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

use super::forms::{self, Flag, SingleOr, is_default, text_serde};
use super::keyword::keywords;
use crate::units::text::inline_schema;
use crate::units::{ParseError, Span};

// Stored specs omit these, so changing one would change the meaning of jobs already accepted.
const DEFAULT_MARKER: &str = "DONE";
const DEFAULT_GRACE: Span = Span::from_secs(120);
const DEFAULT_KEEP: u32 = 3;

/// How a job saves its work.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(inline, deny_unknown_fields)]
pub struct CheckpointSpec {
    /// The file, relative to an entry, whose presence marks the entry complete. Default: DONE.
    #[serde(deserialize_with = "forms::text", skip_serializing_if = "is_default_marker")]
    pub complete: String,
    /// Wait for a marker on each node, for jobs with no barrier after saving. Default: false.
    #[serde(deserialize_with = "forms::flag", skip_serializing_if = "is_default")]
    pub per_node: bool,
    /// How long the job has to save and exit once asked to stop. Default: 2m.
    #[serde(skip_serializing_if = "is_default_grace")]
    pub grace: Span,
    /// How often to ask for a save: auto, never or a length of time. Default: auto.
    #[serde(skip_serializing_if = "is_default")]
    pub every: Every,
    /// How many committed checkpoints to keep. Default: 3.
    #[serde(deserialize_with = "forms::integer", skip_serializing_if = "is_default_keep")]
    #[schemars(range(min = 1))]
    pub keep: u32,
    /// A signal sent once to each rank when the job is asked to stop.
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<Signal>,
    /// An absolute path on a shared file system, under which entries stay in place.
    #[serde(deserialize_with = "forms::optional_text", skip_serializing_if = "is_default")]
    pub path: Option<String>,
}

impl Default for CheckpointSpec {
    fn default() -> Self {
        Self {
            complete: DEFAULT_MARKER.to_owned(),
            per_node: false,
            grace: DEFAULT_GRACE,
            every: Every::Auto,
            keep: DEFAULT_KEEP,
            signal: None,
            path: None,
        }
    }
}

fn is_default_marker(marker: &str) -> bool {
    marker == DEFAULT_MARKER
}

fn is_default_grace(grace: &Span) -> bool {
    *grace == DEFAULT_GRACE
}

fn is_default_keep(keep: &u32) -> bool {
    *keep == DEFAULT_KEEP
}

/// Reads the section, or a boolean in its place.
pub(super) fn section<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<CheckpointSpec>, D::Error> {
    match Option::deserialize(input)? {
        None => Ok(None),
        Some(SingleOr::Collection(section)) => Ok(Some(section)),
        Some(SingleOr::Single(text)) => match text.parse() {
            Ok(Flag(wanted)) => Ok(wanted.then(CheckpointSpec::default)),
            Err(_) => Err(de::Error::custom("write true, false or a mapping such as {every: 10m}")),
        },
    }
}

pub(super) fn section_schema(generator: &mut SchemaGenerator) -> Schema {
    let section = generator.subschema_for::<CheckpointSpec>();
    json_schema!({"anyOf": [section, {"type": ["boolean", "null"]}]})
}

/// How often a running job is asked to save.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Every {
    /// At the interval that loses the least work, given how long saves take and how often nodes go.
    #[default]
    Auto,
    Never,
    Interval(Span),
}

impl fmt::Display for Every {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Never => f.pad("never"),
            Self::Interval(span) => span.fmt(f),
        }
    }
}

impl FromStr for Every {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "never" => Ok(Self::Never),
            word if word.starts_with(char::is_alphabetic) => {
                Err(ParseError::new(text, "is not a choice here; write auto, never or, say, 10m"))
            }
            _ => text.parse().map(Self::Interval),
        }
    }
}

text_serde!(Every);
inline_schema!(Every, {
    "anyOf": [{"enum": ["auto", "never"]}, Span::json_schema(&mut SchemaGenerator::default())],
});

keywords! {
    /// A signal that a job can catch in order to save.
    Signal {
        Term = "TERM",
        Int = "INT",
        Hup = "HUP",
        Quit = "QUIT",
        Usr1 = "USR1",
        Usr2 = "USR2",
    }
    read by without_sig
}

fn without_sig(text: &str) -> Result<&str, ParseError> {
    Ok(match text.split_at_checked(3) {
        Some((prefix, name)) if prefix.eq_ignore_ascii_case("sig") => name,
        _ => text,
    })
}

inline_schema!(Signal, {
    "enum": Signal::WORDS
        .iter()
        .flat_map(|(word, _)| [word.to_string(), format!("SIG{word}")])
        .flat_map(|word| [word.clone(), word.to_lowercase()])
        .collect::<Vec<_>>(),
});
