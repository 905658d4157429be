//! A place in an object, which may hold nothing, and what to say about it.

use std::fmt::Display;

use godwit_events::spec::SpecError;
use godwit_events::spec::reading::{Lines, quoted};
use serde_json::Value;

use crate::Result;

/// A path to a container's resources, within a runtime, is about 130 long.
const LONGEST_PATH_SHOWN: usize = 240;

#[derive(Clone)]
pub(crate) struct At<'a> {
    /// Null if the object has nothing here.
    pub(crate) value: &'a Value,
    path: String,
    lines: Option<&'a Lines>,
    /// Goes before the path, if the object is not the job itself.
    owner: &'static str,
}

impl<'a> At<'a> {
    pub(crate) fn root(value: &'a Value, lines: Option<&'a Lines>) -> Self {
        Self { value, path: String::new(), lines, owner: "" }
    }

    pub(crate) fn owned_by(self, owner: &'static str) -> Self {
        Self { owner, ..self }
    }

    pub(crate) fn get(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value: &self.value[key], path: format!("{}{dot}{key}", self.path), ..*self }
    }

    /// `path` is keys with dots between them.
    pub(crate) fn dig(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |at, key| at.get(key))
    }

    /// Itself, unless it is absent or an empty list or mapping.
    pub(crate) fn given(self) -> Option<Self> {
        let is_empty = match self.value {
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => entries.is_empty(),
            other => other.is_null(),
        };
        (!is_empty).then_some(self)
    }

    /// None, unless it is a mapping.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        let keys = self.value.as_object().into_iter().flat_map(|entries| entries.keys());
        keys.map(|key| (key.as_str(), self.get(key))).collect()
    }

    /// None, unless it is a list.
    pub(crate) fn items(&self) -> Vec<Self> {
        let item =
            |(index, value)| Self { value, path: format!("{}[{index}]", self.path), ..*self };
        self.value.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    /// Kubernetes takes empty text for none.
    pub(crate) fn text(&self) -> Option<&'a str> {
        self.value.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn texts(&self) -> Vec<&'a str> {
        self.value.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub(crate) fn required_text(&self) -> Result<&'a str> {
        self.text().ok_or_else(|| self.refuse("is required; add it"))
    }

    pub(crate) fn is_true(&self) -> bool {
        *self.value == true
    }

    pub(crate) fn count(&self, most: u32) -> Result<Option<u32>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => {
                Err(self.refuse(format!("{} is text; write a number, unquoted", quoted(text))))
            }
            value => match value.as_u64().and_then(|count| u32::try_from(count).ok()) {
                Some(count) if count <= most => Ok(Some(count)),
                _ => Err(self.refuse(format!("takes a whole number from 0 to {most}"))),
            },
        }
    }

    /// Keys are the user's, and end up on terminals.
    pub(crate) fn field(&self) -> String {
        let path: String = self.path.escape_debug().take(LONGEST_PATH_SHOWN).collect();
        format!("{}{path}", self.owner)
    }

    pub(crate) fn refuse(&self, message: impl Display) -> SpecError {
        SpecError {
            field: Some(self.field()).filter(|field| !field.is_empty()),
            message: message.to_string(),
            line: self.lines.and_then(|lines| lines.of(&self.path)),
        }
    }

    pub(crate) fn remark(&self, message: impl Display) -> String {
        self.refuse(message).to_string()
    }
}
