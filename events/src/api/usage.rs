//! What jobs have used, and what they use now.

use serde::{Deserialize, Serialize};

use super::operation;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadUsage {}
operation!(read ReadUsage, "usage", ());

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadTop {}
operation!(read ReadTop, "top", ());
