//! The OpenAPI document, made from the routes and the types that they take and give.

use godwit_events::TenantName;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::endpoint::{Api, Endpoint, TENANT};
use super::fields::{Field, Form};
use super::problem::Failure;

pub(super) const PATH: &str = "/v1/openapi.json";

pub(super) fn generator() -> SchemaGenerator {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    settings.into_generator()
}

pub(super) fn document(api: &mut Api) -> Value {
    let (failure, tenant) = (api.schema::<Failure>(), api.schema::<TenantName>());
    let mut paths = json!({});
    for endpoint in &api.endpoints {
        paths[endpoint.path][endpoint.method.as_str().to_lowercase()] = operation(endpoint);
    }
    let mut schemas = api.generator.take_definitions(true);
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Godwit",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Every coordinator serves this API. Requests refuse unknown fields. \
                            Answers may gain fields, and their enums may gain values.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {
                "type": "http",
                "scheme": "bearer",
                "description": "From `godwit token add`.",
            }},
            "parameters": {TENANT: {
                "name": TENANT,
                "in": "query",
                "description": "The tenant that an admin or observer acts as; by default, `default`.",
                "schema": tenant,
            }},
            "responses": {"failure": {
                "description": "A refusal or a failure. 429 and 503 come with Retry-After.",
                "content": {"application/json": {"schema": failure}},
            }},
            "schemas": schemas,
        },
    })
}

fn operation(endpoint: &Endpoint) -> Value {
    let in_path = endpoint.fields.iter().filter(|field| endpoint.is_in_path(field));
    let headers = endpoint.headers.iter().map(|(name, meaning)| {
        json!({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}})
    });
    let parameters: Vec<_> = in_path
        .map(|field| parameter(field, "path"))
        .chain(endpoint.query_fields().map(|field| parameter(field, "query")))
        .chain(headers)
        .chain([json!({"$ref": "#/components/parameters/tenant"})])
        .collect();
    let answer = |meaning| json!({"description": meaning, "content": content(&endpoint.gives)});
    let mut responses = json!({"200": answer("Done.")});
    if endpoint.may_create {
        responses["201"] = answer("Created.");
    }
    responses["default"] = json!({"$ref": "#/components/responses/failure"});
    let mut operation = json!({
        "operationId": endpoint.name,
        "summary": endpoint.summary,
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(body) = request_body(endpoint) {
        operation["requestBody"] = body;
    }
    operation
}

fn parameter(field: &Field, place: &str) -> Value {
    let mut schema = field.schema.as_object().cloned().unwrap_or_default();
    let description = schema.shift_remove("description");
    // A URL has no null: an optional parameter is left out.
    schema.retain(|_, value| !value.is_null());
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    let schema = match field.form {
        Form::Moment => json!({"anyOf": [
            {"type": "integer", "minimum": 0, "description": "Just after this event."},
            {"type": "string", "format": "date-time"},
        ]}),
        _ => schema.into(),
    };
    let required = field.is_required || place == "path";
    let mut parameter =
        json!({"name": field.name, "in": place, "required": required, "schema": schema});
    if let Some(description) = description {
        parameter["description"] = description;
    }
    parameter
}

fn request_body(endpoint: &Endpoint) -> Option<Value> {
    if !endpoint.takes.is_empty() {
        return Some(json!({"required": true, "content": content(&endpoint.takes)}));
    }
    let fields = || endpoint.fields.iter().filter(|field| !endpoint.is_in_path(field));
    fields().next().filter(|_| endpoint.fields_in_body)?;
    let required: Vec<_> = fields().filter(|it| it.is_required).map(|it| &it.name).collect();
    let schema = json!({
        "type": "object",
        "properties": fields().map(|it| (it.name.clone(), it.schema.clone())).collect::<Map<_, _>>(),
        "required": required,
        "additionalProperties": false,
    });
    let content = content(&[("application/json", schema)]);
    Some(json!({"required": !required.is_empty(), "content": content}))
}

fn content(media: &[(&str, Value)]) -> Map<String, Value> {
    media.iter().map(|(kind, schema)| ((*kind).into(), json!({"schema": schema}))).collect()
}
