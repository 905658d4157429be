//! A policy's settings in words.

use godwit_events::policy::PolicySettings;
use serde_json::{Value, json};

/// One setting's value, as `godwit policy set` takes it.
pub(crate) fn value(policy: &PolicySettings, key: &str) -> String {
    match &json!(policy)[key] {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `tiresias interval=1s`: the name, and the settings that are not at their defaults.
pub(crate) fn in_brief(policy: &PolicySettings) -> String {
    let default = PolicySettings::default();
    let changed = PolicySettings::KEYS.iter().filter_map(|(key, _)| {
        let set = value(policy, key);
        (set != value(&default, key)).then(|| format!(" {key}={set}"))
    });
    format!("{}{}", policy.name, changed.collect::<String>())
}
