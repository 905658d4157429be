//! Making a typed request from the text of a path and a query, and from a JSON body.
//!
//! The type's schema says which text stands for a number, a truth or a list. So a route needs no
//! parsing of its own, and takes just what the OpenAPI document says that it does.

use godwit_events::codec::{self, DecodeError};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::problem::{Code, Problem};

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoFields {}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) schema: Value,
    pub(super) is_required: bool,
    pub(super) form: Form,
}

/// How a field is written in a URL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Text,
    Number,
    Truth,
    /// With commas between, or with the name repeated.
    List,
    /// An event's number, or a time.
    Moment,
}

pub(super) fn of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Vec<Field> {
    let schema = T::json_schema(generator).to_value();
    let schema = resolved(&schema, generator);
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let field = |(name, schema): (&String, &Value)| Field {
        name: name.clone(),
        is_required: required.iter().any(|it| it == name),
        form: form_of(schema, generator),
        schema: schema.clone(),
    };
    schema["properties"].as_object().into_iter().flatten().map(field).collect()
}

fn referent(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

fn resolved<'a>(schema: &'a Value, generator: &'a SchemaGenerator) -> &'a Value {
    referent(schema).and_then(|name| generator.definitions().get(name)).unwrap_or(schema)
}

fn form_of(schema: &Value, generator: &SchemaGenerator) -> Form {
    // That is how an optional field refers to its type.
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    let types = &resolved(schema, generator)["type"];
    let takes =
        |name| types == name || types.as_array().is_some_and(|all| all.contains(&json!(name)));
    match () {
        () if referent(schema) == Some("Moment") => Form::Moment,
        () if takes("string") => Form::Text,
        () if takes("integer") || takes("number") => Form::Number,
        () if takes("boolean") => Form::Truth,
        () if takes("array") => Form::List,
        () => Form::Text,
    }
}

impl Field {
    /// Adds this field, as a URL gives it, to a request.
    pub(super) fn read(&self, text: &str, into: &mut Map<String, Value>) -> Result<(), Problem> {
        let refuse = |advice| Problem::invalid(&self.name, advice);
        let value = match self.form {
            Form::Text => text.into(),
            Form::Number => Value::Number(text.parse().map_err(|_| refuse("give a number"))?),
            Form::Truth => match text.to_ascii_lowercase().as_str() {
                "true" | "1" | "" => true.into(),
                "false" | "0" => false.into(),
                _ => return Err(refuse("give true or false")),
            },
            Form::Moment => match text.parse::<u64>() {
                Ok(seq) => json!({"seq": seq}),
                Err(_) => json!({"time": text}),
            },
            Form::List => {
                let earlier = into.remove(&self.name).and_then(|list| list.as_array().cloned());
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                let is_state = referent(&self.schema["items"]) == Some("JobState");
                let value = |it: &str| if is_state { it.to_lowercase().into() } else { it.into() };
                earlier.into_iter().flatten().chain(items.map(value)).collect()
            }
        };
        match into.insert(self.name.clone(), value) {
            Some(_) => Err(refuse("is given twice; remove one")),
            None => Ok(()),
        }
    }
}

/// An empty body reads as `{}`.
pub(super) fn in_body(body: &[u8]) -> Result<Map<String, Value>, Problem> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    codec::from_json(body).map_err(|error: DecodeError| {
        Problem::new(Code::Invalid, format!("the body must be a JSON object: {error}"))
    })
}

pub(super) fn typed<T: DeserializeOwned>(fields: &Map<String, Value>) -> Result<T, Problem> {
    codec::from_json(&codec::to_json(fields)).map_err(|mut error| {
        // The caller never saw the text that the position refers to.
        error.message.truncate(error.message.rfind(" at line ").unwrap_or(error.message.len()));
        error.into()
    })
}
