//! The last views of the jobs that have left live state.
//!
//! A busy cluster ends thousands a second, so those of one tenant and one run of ids that leave
//! together share a sheet. It is named `END-IDS`, by when the last of them finished and a bitmap of
//! which they are. So a reader opens one sheet, and of a job that ran again after a restore, the later.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::api::{Allocations, JobView};
use godwit_events::{JobId, TenantName};
use serde_json::value::RawValue;

use super::{AT_ONCE, History, JOBS};
use crate::error::Result;
use crate::tasks::blocking;
use crate::{StoreError, versioned};

/// The ids that may share a sheet: one for each bit of its name.
const RUN: u64 = u128::BITS as u64;
/// Views that are in memory at once.
const VIEWS_AT_ONCE: usize = 1_024;

impl History {
    /// Keeps the last views and the allocations of jobs that are about to leave live state.
    pub async fn put_jobs(&self, mut jobs: impl Iterator<Item = JobView>) -> Result<()> {
        loop {
            let (mut sheets, mut held) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
            for job in jobs.by_ref().take(VIEWS_AT_ONCE) {
                held.extend(Allocations::of(&job));
                sheets.entry(folder(&job.tenant, job.id)).or_default().push((job.id, job));
            }
            if sheets.is_empty() {
                return Ok(());
            }
            let puts = stream::iter(sheets).map(|(folder, sheet)| self.put_sheet(folder, sheet));
            puts.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            self.put_allocations(held).await?;
        }
    }

    async fn put_sheet(&self, folder: String, sheet: Vec<(JobId, JobView)>) -> Result<()> {
        let end = sheet.iter().filter_map(|(_, job)| job.finished_at).max().unwrap_or_default();
        let ids = sheet.iter().fold(0, |ids, (id, _)| ids | bit(*id));
        let bytes = blocking(move || Ok(versioned::to_json(&sheet))).await?;
        self.put(&format!("{folder}/{:020}-{ids:032x}", end.0), bytes).await
    }

    pub async fn job(&self, tenant: &TenantName, id: JobId) -> Result<Option<JobView>> {
        let folder = folder(tenant, id);
        let has_it = |name: &String| {
            let ids = name.split_once('-').and_then(|(_, ids)| u128::from_str_radix(ids, 16).ok());
            ids.is_some_and(|ids| ids & bit(id) != 0)
        };
        let names = self.objects.list(&folder).await?.into_iter().map(|(name, _)| name);
        let Some(newest) = names.filter(has_it).max() else { return Ok(None) };
        let name = format!("{folder}/{newest}");
        let Some(bytes) = self.get(&name).await? else { return Ok(None) };
        blocking(move || {
            let sheet: Vec<(JobId, Box<RawValue>)> = versioned::from_json(&bytes, &name)?;
            let view = sheet.iter().find(|(other, _)| *other == id);
            let view = view.map(|(_, view)| serde_json::from_str(view.get())).transpose();
            view.map_err(|error| StoreError::Damaged(format!("{name} is damaged: {error}")))
        })
        .await
    }
}

fn folder(tenant: &TenantName, id: JobId) -> String {
    format!("{JOBS}/{tenant}/views/{}", id.0 / RUN)
}

fn bit(id: JobId) -> u128 {
    1 << (id.0 % RUN)
}
