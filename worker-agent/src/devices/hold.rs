//! What a member has of its GPUs. It is kept in the attempt's folder, for the next agent.

use godwit_events::units::ByteSize;
use godwit_events::{ExitStatus, Isolation, JobId, MigSlice, Portion};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::records;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hold {
    pub(super) job: JobId,
    pub(super) gpus: Vec<String>,
    pub(super) portion: Option<Portion>,
    /// What CUDA is shown: the cards, or a slice's own UUID.
    pub(super) devices: Vec<String>,
    pub(super) isolation: Isolation,
    /// Its share of the memory of a device that others use too.
    pub(super) limit: Option<ByteSize>,
    /// What a failure is reported as, if an overrun was its cause.
    pub(super) verdict: Option<ExitStatus>,
    /// Its processes are gone, and the verdict is final.
    pub(super) released: bool,
}

impl Hold {
    pub(super) fn is_on(&self, gpu: &str) -> bool {
        self.gpus.iter().any(|own| own == gpu)
    }

    pub(super) fn slice(&self) -> Option<&MigSlice> {
        match &self.portion {
            Some(Portion::Mig(slice)) => Some(slice),
            _ => None,
        }
    }

    /// On a full disk the verdict still holds for as long as this agent lives.
    pub(super) fn update(&self, folder: &Folder) {
        if let Err(error) = records::write(&folder.gpus(), self) {
            tracing::warn!("cannot record what job {} has of its GPUs: {error}", self.job);
        }
    }
}
