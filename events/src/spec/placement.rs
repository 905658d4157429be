//! Where a job may run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{self, is_default};
use super::keyword::{keyword_schema, keywords};

/// Where a job may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(inline, deny_unknown_fields)]
pub struct Placement {
    /// Whether to use spot nodes. Default: allow.
    #[serde(skip_serializing_if = "is_default")]
    pub spot: Spot,
    /// The regions allowed. Default: any.
    #[serde(deserialize_with = "forms::names", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<String>")]
    pub regions: Vec<String>,
    /// What all of the job's GPUs must share.
    #[serde(skip_serializing_if = "is_default")]
    pub within: Option<Within>,
}

keywords! {
    /// Whether a job runs on nodes that their provider may take back.
    #[derive(Default)]
    Spot {
        #[default]
        Allow = "allow",
        Prefer = "prefer",
        Never = "never",
        Only = "only",
    }
}
keyword_schema!(Spot);

keywords! {
    /// A level of the topology, narrowest first.
    Within {
        Node = "node",
        Rack = "rack",
        Zone = "zone",
        Region = "region",
    }
}
keyword_schema!(Within);
