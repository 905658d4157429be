//! The `checkpoint` section: a job's promise that it can save and resume, and on what terms.

use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

use super::forms::{self, Flag, SingleOr, is_default, text_serde};
use super::keyword::{keyword_schema, keywords};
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
    /// The library that writes the checkpoints: huggingface, lightning or dcp. Default: none.
    #[serde(skip_serializing_if = "is_default")]
    pub preset: Option<Preset>,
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
            preset: None,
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

/// Reads the section, or a boolean or a preset in its place.
pub(super) fn section<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<CheckpointSpec>, D::Error> {
    let section = match Option::deserialize(input)? {
        None => return Ok(None),
        Some(SingleOr::Collection(section)) => section,
        Some(SingleOr::Single(text)) => match (text.parse(), text.parse()) {
            (Ok(Flag(wanted)), _) => return Ok(wanted.then(CheckpointSpec::default)),
            (_, Ok(preset)) => CheckpointSpec { preset: Some(preset), ..Default::default() },
            _ => {
                return Err(de::Error::custom(
                    "write true, false, a preset (huggingface, lightning or dcp) or a mapping \
                     such as {every: 10m}",
                ));
            }
        },
    };
    apply_preset(section).map(Some).map_err(de::Error::custom)
}

/// What a preset implies is written into the spec, so that `status` shows it and it stays fixed.
fn apply_preset(mut section: CheckpointSpec) -> Result<CheckpointSpec, &'static str> {
    if let Ok(named) = section.complete.parse() {
        if section.preset.is_some_and(|preset| preset != named) {
            return Err("preset and complete name different libraries; remove one");
        }
        (section.preset, section.complete) = (Some(named), DEFAULT_MARKER.to_owned());
    }
    if matches!(section.preset, Some(Preset::HuggingFace | Preset::Lightning)) {
        section.signal.get_or_insert(Signal::Term);
    }
    Ok(section)
}

pub(super) fn section_schema(generator: &mut SchemaGenerator) -> Schema {
    let (section, preset) =
        (generator.subschema_for::<CheckpointSpec>(), generator.subschema_for::<Preset>());
    json_schema!({"anyOf": [section, preset, {"type": ["boolean", "null"]}]})
}

keywords! {
    /// A library whose checkpoints the agent can tell are complete, with no marker from the job.
    Preset {
        HuggingFace = "huggingface",
        Lightning = "lightning",
        /// torch.distributed.checkpoint.
        Dcp = "dcp",
    }
    read by library_name
}
keyword_schema!(Preset);

fn library_name(text: &str) -> Result<&str, ParseError> {
    let letters = text.chars().filter(char::is_ascii_alphanumeric);
    Ok(match letters.collect::<String>().to_ascii_lowercase().as_str() {
        "huggingface" | "hf" | "transformers" => "huggingface",
        "pytorchlightning" => "lightning",
        "torchdistributedcheckpoint" => "dcp",
        _ => text,
    })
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(given: Value) -> Result<CheckpointSpec, String> {
        section(given).map(Option::unwrap).map_err(|error| error.to_string())
    }

    #[test]
    fn a_preset_is_the_same_however_it_is_named_and_once_stored() {
        let long = read(json!({"preset": "huggingface", "signal": "TERM"}));
        let stored = json!(long.as_ref().unwrap());
        for short in [json!("Hugging Face"), json!({"complete": "transformers"}), stored] {
            assert_eq!(read(short), long);
        }
        assert_eq!(read(json!("torch.distributed.checkpoint")).unwrap().signal, None);
        let own = read(json!({"preset": "lightning", "signal": "USR1"})).unwrap();
        assert_eq!(own.signal, Some(Signal::Usr1));
    }

    #[test]
    fn an_unknown_or_contradicted_preset_is_refused() {
        assert!(read(json!("keras")).unwrap_err().contains("lightning"));
        assert!(read(json!({"preset": "keras"})).unwrap_err().contains("lightning"));
        let both = read(json!({"preset": "dcp", "complete": "lightning"}));
        assert!(both.unwrap_err().contains("remove one"));
    }
}
