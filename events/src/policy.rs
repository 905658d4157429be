//! The cluster's scheduling policy and its settings. Stored as JSON, so they may gain fields.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::ApiError;
use crate::units::Span;

macro_rules! policies {
    ($($variant:ident = $name:literal: $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub enum PolicyName {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        impl PolicyName {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }
    };
}

policies! {
    Goodput = "goodput": "Gives each GPU to the job that gains most, by learned speeds, net of the cost of moving.",
    Fifo = "fifo": "Oldest first, each at its minimum size.",
    ElasticFifo = "elastic-fifo": "As fifo, then spreads the spare GPUs evenly.",
    Srjf = "srjf": "Least remaining work first, each at its minimum size.",
    ElasticSrjf = "elastic-srjf": "As srjf, then spreads the spare GPUs evenly.",
    Tiresias = "tiresias": "Least service first, in two queues, each at its preferred size.",
    ElasticTiresias = "elastic-tiresias": "As tiresias, then gives spare GPUs where they add most speed.",
    Ffdl = "ffdl": "Oldest first, sized for the greatest sum of speed-ups.",
    AfsL = "afs-l": "Weighs a short job's gain from a GPU against a long job's.",
}

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Also takes Voda's spellings, such as `ElasticFIFO` and `FfDLOptimizer`.
impl FromStr for PolicyName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let letters = |name: &str| name.trim().to_lowercase().replace(['-', '_', ' '], "");
        let wanted = letters(text);
        let wanted = if wanted == "ffdloptimizer" { "ffdl" } else { &wanted };
        Self::ALL.iter().copied().find(|name| letters(name.as_str()) == wanted).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|name| name.as_str()).collect();
            format!("{:?} is not a policy; write one of: {}", excerpt(text), names.join(", "))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicySettings {
    pub name: PolicyName,
    pub placement: PlacementRule,
    pub interval: Span,
    pub restart_cost: Span,
    pub min_run_factor: u32,
    pub node_settle: Span,
    pub max_wait: Span,
    pub defragment: bool,
    pub scatter: bool,
    pub tiresias_threshold: Span,
    pub tiresias_promotion: u32,
    pub tiresias_order: TiresiasOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TiresiasOrder {
    FirstStart,
    QueueEntry,
}

/// How a job that fits on one node chooses among the nodes and cards with room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PlacementRule {
    /// Learns the mix of requests, and loses the least room that those could use.
    Adaptive,
    /// The node with the least CPU and GPU left.
    BestFit,
    /// Fragmentation gradient descent (Weng et al., ATC 2023).
    Fgd,
}

impl Default for PolicySettings {
    fn default() -> Self {
        Self {
            name: PolicyName::Goodput,
            placement: PlacementRule::Adaptive,
            interval: Span::from_secs(5),
            restart_cost: Span::from_secs(30),
            min_run_factor: 2,
            node_settle: Span::from_secs(30),
            max_wait: Span::from_secs(3600),
            defragment: true,
            scatter: false,
            tiresias_threshold: Span::from_secs(3600),
            tiresias_promotion: 8,
            tiresias_order: TiresiasOrder::FirstStart,
        }
    }
}

impl PolicySettings {
    /// Each setting's key and meaning.
    pub const KEYS: &[(&str, &str)] = &[
        ("placement", "How a job of one node chooses it: adaptive, best-fit or fgd."),
        ("interval", "Time between re-optimisations of the whole cluster."),
        ("restart_cost", "A job's restart cost, and its minimum run time, until that is measured."),
        ("min_run_factor", "A job is left alone for this many times its restart cost."),
        ("node_settle", "How long a new or returned node is up before running jobs grow onto it."),
        (
            "max_wait",
            "goodput: a job goes first once it has waited this long, and as long as it has left.",
        ),
        ("defragment", "Move running jobs to gather room for a waiting one, when that pays."),
        ("scatter", "Re-optimise onto the roomiest nodes, however many, and not onto the fewest."),
        ("tiresias_threshold", "tiresias: GPU-time after which a job drops to the second queue."),
        (
            "tiresias_promotion",
            "tiresias: it returns after waiting this many times its run; 0 never.",
        ),
        ("tiresias_order", "tiresias: order within a queue, first-start or queue-entry."),
    ];

    /// Changes one setting, given as the text that a user typed. A refusal changes nothing.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), ApiError> {
        let wanted = key.trim().to_lowercase().replace('-', "_");
        let keys = || Self::KEYS.iter().map(|(key, _)| *key);
        let Some(key) = keys().find(|key| *key == wanted) else {
            let distance = |key: &&str| strsim::levenshtein(key, &excerpt(&wanted));
            let advice = match keys().min_by_key(distance).filter(|key| distance(key) <= 3) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => format!("write one of: {}", keys().collect::<Vec<_>>().join(", ")),
            };
            let message = format!("{:?} is not a setting; {advice}", excerpt(key));
            return Err(ApiError::invalid("settings", message));
        };
        let text = text.trim().to_lowercase();
        let mut all = serde_json::to_value(&*self).expect("settings have a JSON form");
        all[key] = match &all[key] {
            Value::Bool(_) => match text.as_str() {
                "true" | "yes" | "on" => true.into(),
                "false" | "no" | "off" => false.into(),
                _ => return Err(ApiError::invalid(key, "write true or false")),
            },
            Value::Number(_) => match text.parse::<u32>() {
                Ok(number @ 0..=1_000) => number.into(),
                _ => return Err(ApiError::invalid(key, "write a whole number from 0 to 1000")),
            },
            _ => excerpt(&text).replace('_', "-").into(),
        };
        let changed: Self = serde_json::from_value(all)
            .map_err(|error| ApiError::invalid(key, error.to_string()))?;
        if changed.interval < Span(100) || changed.tiresias_threshold < Span::from_secs(1) {
            let least = if key == "interval" { "100ms" } else { "1s" };
            return Err(ApiError::invalid(key, format!("write at least {least}")));
        }
        *self = changed;
        Ok(())
    }
}

fn excerpt(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(64).collect()
}
