//! Who caused an event.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{AdminName, NodeName, TenantName};

/// A sender that the bus vouched for. What has none was the scheduler's own doing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Tenant(TenantName),
    Admin(AdminName),
    Node(NodeName),
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant(name) => write!(f, "tenant:{name}"),
            Self::Admin(name) => write!(f, "admin:{name}"),
            Self::Node(name) => write!(f, "node:{name}"),
        }
    }
}

/// The events of a batch that followed from one actor's message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deed {
    pub by: Actor,
    /// Positions in the batch.
    pub events: Range<u32>,
}
