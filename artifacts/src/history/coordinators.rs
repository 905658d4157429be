//! Notes that a coordinator can find by its name alone, after it has lost its disk.

use godwit_events::{ClusterId, CoordinatorName};

use super::History;
use crate::error::Result;
use crate::{Store, versioned};

/// They belong to no cluster, and lie under the id that none has.
const NOBODY: ClusterId = ClusterId(uuid::Uuid::nil());

#[derive(Clone, Debug)]
pub struct Coordinators(History);

impl Store {
    pub fn coordinators(&self) -> Coordinators {
        Coordinators(self.cluster(NOBODY).history())
    }
}

impl Coordinators {
    /// Records that this coordinator is one of several in a cluster.
    pub async fn note_joined(&self, name: &CoordinatorName, cluster: ClusterId) -> Result<()> {
        self.0.put(name.as_str(), versioned::to_json(&cluster)).await
    }

    pub async fn joined(&self, name: &CoordinatorName) -> Result<Option<ClusterId>> {
        let note = self.0.get(name.as_str()).await?;
        note.map(|bytes| versioned::from_json(&bytes, self.key(name))).transpose()
    }

    /// Where in the store the note is.
    pub fn key(&self, name: &CoordinatorName) -> String {
        format!("{NOBODY}/{name}")
    }
}
