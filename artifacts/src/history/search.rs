//! Questions to the archive from a reader that knows little.

use godwit_events::api::JobView;
use godwit_events::{JobId, Seq};

use super::{EVENTS, History, JOBS};
use crate::error::Result;

impl History {
    /// The first archived event. It is 1, unless old segments have been deleted.
    pub async fn oldest_event(&self) -> Result<Option<Seq>> {
        Ok(self.list_lineal(EVENTS).await?.first().map(|(first, _)| *first))
    }

    /// As [`Self::job`], at the price of a look among each tenant's jobs.
    pub async fn anyones_job(&self, id: JobId) -> Result<Option<JobView>> {
        let folders = self.objects.list_prefixes(JOBS).await?;
        for tenant in folders.iter().filter_map(|folder| folder.parse().ok()) {
            if let Some(job) = self.job(&tenant, id).await? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}
