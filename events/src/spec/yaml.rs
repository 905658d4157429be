//! From the bytes of a file to a JSON value. JSON is read as the YAML that it also is.
//!
//! The value is built from the parser's events, because a YAML deserializer would turn `1.10` into
//! 1.1 and `012` into 12 before any field could say that it wanted text.

mod kubectl;

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use super::error::child_path;
use super::{SpecError, keys, source};
use crate::limits::MAX_NESTING;
use crate::units::text::quoted;

/// Keys longer than this are refused as they are read, since every path below repeats them.
const MAX_KEY_BYTES: usize = 256;

/// No field's path is longer, so the lines of longer ones are not kept.
const MAX_PATH_BYTES: usize = 640;

/// What sets one kind of file apart from another, as far as reading it goes.
pub struct Dialect {
    pub name: &'static str,
    pub max_bytes: usize,
    pub if_too_large: &'static str,
    pub if_empty: &'static str,
    /// The advice for a file of several YAML documents.
    pub if_several: &'static str,
    pub not_a_mapping: &'static str,
    /// The spelling to keep of a key in the mapping at a path.
    pub standard: fn(&str, String) -> String,
}

/// The line of each field, by its path.
#[derive(Default)]
pub struct Lines(HashMap<String, usize>);

impl Lines {
    /// Adds the line of the error's field, or of the nearest field around it.
    pub(super) fn locate(&self, error: SpecError) -> SpecError {
        SpecError { line: error.field.as_deref().and_then(|path| self.of(path)), ..error }
    }

    /// The line of a field, or of the nearest field around it.
    pub fn of(&self, path: &str) -> Option<usize> {
        let mut paths = std::iter::successors(Some(path), |path| {
            path.rsplit_once(['.', '[']).map(|(parent, _)| parent)
        });
        paths.find_map(|path| self.0.get(path).copied())
    }
}

impl Dialect {
    /// Reads the one mapping that a file holds.
    pub fn read(&self, file: &[u8]) -> Result<(Value, Lines), SpecError> {
        let text = source::decode(file, self)?;
        let mut reader = Reader::new(&text, self, plain, MAX_NESTING);
        reader.only_mapping().map_err(|error| source::explain(&text, error))
    }

    /// Reads every document of a file that is bound for Kubernetes, typed as `kubectl` types it.
    pub fn read_as_kubectl(&self, file: &[u8]) -> Result<Vec<(Value, Lines)>, SpecError> {
        let text = source::decode(file, self)?;
        let mut reader = Reader::new(&text, self, |text, _| kubectl::plain(text), kubectl::NESTING);
        std::iter::from_fn(|| reader.document().transpose())
            .map(|document| document.map(|(value, _, lines)| (value, lines)))
            .collect::<Result<_, _>>()
            .map_err(|error| source::explain(&text, error))
    }
}

/// The value of unquoted text at a path.
type Typing = fn(&str, &str) -> Value;

struct Reader<'a> {
    dialect: &'a Dialect,
    parser: Parser<'a, StrInput<'a>>,
    plain: Typing,
    max_nesting: usize,
    /// Of the latest event.
    line: usize,
    lines: Lines,
    anchors: HashMap<usize, Value>,
    /// Roughly how many bytes anchors and aliases have copied.
    copied: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, dialect: &'a Dialect, plain: Typing, max_nesting: usize) -> Self {
        Self {
            dialect,
            parser: Parser::new_from_str(text),
            plain,
            max_nesting,
            line: 1,
            lines: Lines::default(),
            anchors: HashMap::new(),
            copied: 0,
        }
    }

    /// The next document that is not blank, with its first line and those of its fields.
    fn document(&mut self) -> Result<Option<(Value, usize, Lines)>, SpecError> {
        loop {
            let event = self.next("")?;
            if matches!(event, Event::StreamEnd { .. }) {
                return Ok(None);
            }
            if !event.is_node() {
                continue;
            }
            let line = self.line;
            match self.node(event, "", 0)? {
                Value::Null => {}
                value => return Ok(Some((value, line, std::mem::take(&mut self.lines)))),
            }
        }
    }

    fn only_mapping(&mut self) -> Result<(Value, Lines), SpecError> {
        let Dialect { name, if_empty, if_several, not_a_mapping, .. } = self.dialect;
        let empty = || SpecError::whole(format!("the {name} is empty; {if_empty}"));
        let (value, line, lines) = self.document()?.ok_or_else(empty)?;
        if !value.is_object() {
            return Err(SpecError::whole(not_a_mapping).on_line(line));
        }
        if let Some((_, line, _)) = self.document()? {
            let message = format!("a second YAML document starts here; {if_several}");
            return Err(SpecError::whole(message).on_line(line));
        }
        Ok((value, lines))
    }

    fn refuse(&self, path: &str, message: impl std::fmt::Display) -> SpecError {
        SpecError::at(path, message).on_line(self.line)
    }

    fn next(&mut self, path: &str) -> Result<Event<'a>, SpecError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(syntax_error(path, &error, self.max_nesting)),
            None => Err(self.refuse(path, "the file ends too soon")),
        }
    }

    fn node(&mut self, event: Event<'a>, path: &str, depth: usize) -> Result<Value, SpecError> {
        if depth > self.max_nesting {
            return Err(self.refuse(path, format!("is nested more than {} deep", self.max_nesting)));
        }
        // In `run: ! grep x log`, YAML takes the shell's negation for a tag.
        if let Some(tag) = event.tag().filter(|tag| tag.is_custom()) {
            let tag = quoted(&tag.original());
            return Err(self.refuse(path, format!("{tag} is a YAML tag; put the text in quotes")));
        }
        let anchor = event.anchor_id();
        let is_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        let value = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { implicit, .. }, .. } if !is_text => {
                // The parser stands a `~` in for a value that was left blank.
                (self.plain)(if implicit { "" } else { &value }, path)
            }
            Event::Scalar { value, .. } => Value::String(value.into_owned()),
            Event::SequenceStart { .. } => self.sequence(path, depth)?,
            Event::MappingStart { .. } => self.mapping(path, depth)?,
            Event::Alias { anchor_id, .. } => {
                let endless = || self.refuse(path, "refers to itself; write the value out");
                let value = self.anchors.get(&anchor_id).cloned().ok_or_else(endless)?;
                self.charge(&value, path, depth)?;
                value
            }
            _ => return Err(self.refuse(path, "has no value; write one")),
        };
        if let Some(anchor) = anchor {
            self.charge(&value, path, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// Counts a copy of `value` against the limits, which aliases would otherwise multiply past.
    fn charge(&mut self, value: &Value, path: &str, depth: usize) -> Result<(), SpecError> {
        self.copied += 1 + value.as_str().map_or(0, str::len);
        if self.copied > self.dialect.max_bytes || depth > self.max_nesting {
            return Err(self.refuse(path, "its YAML aliases expand too far; write the values out"));
        }
        match value {
            Value::Array(items) => items.iter().try_for_each(|v| self.charge(v, path, depth + 1)),
            Value::Object(entries) => entries.iter().try_for_each(|(key, value)| {
                self.copied += key.len();
                self.charge(value, path, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    fn sequence(&mut self, path: &str, depth: usize) -> Result<Value, SpecError> {
        let mut items = Vec::new();
        loop {
            let event = self.next(path)?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Value::Array(items));
            }
            items.push(self.node(event, &format!("{path}[{}]", items.len()), depth + 1)?);
        }
    }

    fn mapping(&mut self, path: &str, depth: usize) -> Result<Value, SpecError> {
        let mut entries = Map::new();
        let mut inherited = Vec::new();
        loop {
            let key = match self.next(path)? {
                Event::MappingEnd { .. } => break,
                Event::Scalar { value, .. } if value.len() <= MAX_KEY_BYTES => value.into_owned(),
                Event::Scalar { .. } => {
                    let message = format!("has a key of over {MAX_KEY_BYTES} bytes; shorten it");
                    return Err(self.refuse(path, message));
                }
                _ => return Err(self.refuse(path, "a key must be text; quote text that holds {")),
            };
            let key = (self.dialect.standard)(path, key);
            let field = child_path(path, &key);
            if entries.contains_key(&key) {
                return Err(self.refuse(&field, keys::GIVEN_TWICE));
            }
            if field.len() <= MAX_PATH_BYTES {
                self.lines.0.insert(field.clone(), self.line);
            }
            let event = self.next(&field)?;
            match self.node(event, &field, depth + 1)? {
                Value::Array(parents) if key == "<<" => inherited.extend(parents),
                parent if key == "<<" => inherited.push(parent),
                value => drop(entries.insert(key, value)),
            }
        }
        for parent in inherited {
            let Value::Object(parent) = parent else {
                return Err(self.refuse(path, "<< merges mappings only; write <<: *ANCHOR"));
            };
            for (key, value) in parent {
                entries.entry((self.dialect.standard)(path, key)).or_insert(value);
            }
        }
        Ok(Value::Object(entries))
    }
}

/// Types unquoted text only where the typed value prints as that same text.
fn plain(text: &str, path: &str) -> Value {
    match text {
        "" if path == "checkpoint" => Value::Object(Map::new()),
        "" => Value::Null,
        "~" | "null" | "Null" | "NULL" if path.starts_with("run[") => text.into(),
        "~" if path == "workdir" => text.into(),
        "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" => true.into(),
        "false" => false.into(),
        _ => match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}

fn syntax_error(path: &str, error: &ScanError, max_nesting: usize) -> SpecError {
    let info = error.info();
    // The scanner reads ahead, and may meet its own limit before ours is checked.
    if info.contains("recursion limit") {
        let message = format!("is nested more than {max_nesting} deep");
        return SpecError::at(path, message).on_line(error.marker().line());
    }
    let advice = if info.contains("tab") {
        "indent with spaces"
    } else {
        "check the indentation, and quote text that holds \": \" or starts with a symbol"
    };
    let info: String = info.chars().filter(|c| !c.is_control()).take(200).collect();
    let message = format!("not valid YAML or JSON ({info}); {advice}");
    SpecError::at(path, message).on_line(error.marker().line())
}
