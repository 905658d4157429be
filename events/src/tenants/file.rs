//! The tenant file: the whole tree, as an admin writes it. It is read as strictly as a job file.

mod quota;
mod terms;
mod tree;

use serde_json::Value;

use super::Tenants;
use crate::limits::MAX_REQUEST_BYTES;
use crate::spec::reading::Field;
use crate::spec::{Dialect, Lines, SpecError, keys};
use crate::units::Span;

const MAX_TENANTS: usize = 10_000;
const MAX_HALF_LIFE: Span = Span::from_secs(365 * 24 * 3600);
const KEYS: [&str; 2] = ["half_life", "tenants"];

const TENANT_FILE: Dialect = Dialect {
    name: "tenant file",
    // It travels in one request, as JSON, which spends more on quotes.
    max_bytes: MAX_REQUEST_BYTES * 2 / 3,
    if_too_large: "it may hold 10000 tenants, but only if they fit; drop comments and default terms",
    if_empty: "to remove every tenant, write tenants: {}",
    if_several: "write the whole tree under one tenants key",
    not_a_mapping: "a tenant file is one mapping, such as tenants: {research: {guarantee: 8}}",
    standard: |_, key| key,
};

impl Tenants {
    /// Reads a tenant file, YAML or JSON.
    pub fn parse(file: &[u8]) -> Result<Self, SpecError> {
        let (value, lines) = TENANT_FILE.read(file)?;
        read(&Field::root(&value, &lines))
    }

    /// Whether a file sets out to be a tenant file, sound or not.
    pub fn is_meant_by(file: &[u8]) -> bool {
        let Ok((Value::Object(file), _)) = TENANT_FILE.read(file) else { return false };
        file.keys().any(|key| KEYS.iter().any(|known| keys::same_key(key, known)))
    }

    /// Checks a tenant file, and returns it in the form that a request carries.
    pub fn checked_value(file: &[u8]) -> Result<Value, SpecError> {
        let (value, lines) = TENANT_FILE.read(file)?;
        read(&Field::root(&value, &lines))?;
        Ok(value)
    }

    /// Reads an admin's file strictly: unknown keys, limits and contradictions are all errors.
    pub fn from_value(value: Value) -> Result<Self, SpecError> {
        read(&Field::root(&value, &Lines::default()))
    }
}

fn read(file: &Field) -> Result<Tenants, SpecError> {
    if !file.value.is_object() {
        return Err(file.refuse(TENANT_FILE.not_a_mapping));
    }
    if let Some((_, run)) = file.entries().find(|(key, _)| keys::same_key(key, "run")) {
        return Err(run.refuse("this is a job file, not a tenant file; use godwit submit"));
    }
    let section = file.section(&KEYS, advice)?;
    // A file that was cut short must not remove every tenant.
    let Some(tenants) = section.get("tenants") else {
        let message =
            format!("is missing or blank; list them under it or, {}", TENANT_FILE.if_empty);
        return Err(SpecError::at("tenants", message));
    };
    let half_life = section.get("half_life").map(half_life).transpose()?;
    let half_life = half_life.unwrap_or(Tenants::default().half_life);
    Ok(Tenants { half_life, tenants: tree::read(tenants)? })
}

fn half_life(field: &Field) -> Result<Span, SpecError> {
    match field.parse()? {
        span if span <= MAX_HALF_LIFE => Ok(span),
        span => Err(field.refuse(format!("{span} is over the limit of {MAX_HALF_LIFE}"))),
    }
}

fn advice(key: &str) -> String {
    match keys::nearest(key, &KEYS).or_else(|| terms::nearest(key)) {
        Some(known) if KEYS.contains(&known) => format!("did you mean {known}?"),
        Some(term) => format!("did you mean {term}, under a tenant?"),
        None => "the keys here are half_life and tenants; indent a tenant under tenants".into(),
    }
}
