//! The `secrets` field: variables whose values the node looks up, so that none enters the log.

use std::collections::BTreeMap;

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::forms;

/// A mapping of variables to secrets' names, or names that serve as both.
pub(super) fn references<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let references = match Value::deserialize(input)? {
        map @ Value::Object(_) => forms::text_map(map),
        names => forms::names(names).map(|all| all.into_iter().map(|n| (n.clone(), n)).collect()),
    };
    references.map_err(de::Error::custom)
}

pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": ["string", "array", "object", "null"],
        "items": {"type": "string"},
        "additionalProperties": {"type": "string"},
    })
}

/// A secret's name is a file's name on the node, so it must not lead out of its folder.
pub(super) fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=128).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_plain)
}
