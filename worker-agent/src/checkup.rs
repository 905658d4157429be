//! What `godwit doctor` asks about a node. It uses the agent's own ways of finding out, and is
//! safe beside an agent that runs.

use std::path::Path;

use godwit_events::ClusterId;

pub use crate::devices::{DriverHealth, driver_health as driver};
pub use crate::notices::ask_provider;
use crate::supervisor::limits::Controllers;

/// The limits on jobs that this process could not enforce. This blocks.
pub fn missing_limits() -> Vec<&'static str> {
    Controllers::find().missing()
}

/// The cluster that a data folder is bound to, if that can be read.
pub fn cluster_of(data_dir: &Path) -> Option<ClusterId> {
    Some(crate::data_dir::membership_in(data_dir)?.cluster)
}
