//! The node's cards, as the rest of the agent sees them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use godwit_events::agent::Assignment;
use godwit_events::{Exit, ExitStatus};

use crate::folder::Folder;

#[derive(Default)]
pub(crate) struct Gpus {}

/// What a member needs in order to use its GPUs.
#[derive(Default)]
pub(crate) struct Grant {
    /// These win over the job's own.
    pub(crate) env: BTreeMap<String, String>,
    /// The device files of the node's other cards, which it has no need to open.
    pub(crate) forbidden_devices: Vec<PathBuf>,
}

impl Gpus {
    /// Readies a member's GPUs for a command that will run as `user`.
    pub(crate) async fn claim(
        self: &Arc<Self>,
        _folder: &Folder,
        assignment: &Assignment,
        _user: u32,
    ) -> Result<Grant, ExitStatus> {
        let env = [("CUDA_VISIBLE_DEVICES".into(), assignment.gpus.join(","))].into();
        Ok(Grant { env, forbidden_devices: Vec::new() })
    }

    /// Takes back a member's GPUs once its processes are gone, and says whose fault its end was.
    pub(crate) async fn release(self: &Arc<Self>, _folder: &Folder, exit: Exit) -> Exit {
        exit
    }
}
