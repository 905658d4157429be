//! The allocations of the jobs that have left live state, so that usage need not read their views.
//!
//! Jobs are grouped by thousands. A group has one sheet for each time that some of its jobs left,
//! named `END-DIGEST` by when the last of them gave up its GPUs, so a reader passes over the old
//! ones unread. A job may be on several sheets, if its leaving had to be tried again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::api::Allocations;
use godwit_events::{JobId, Timestamp};

use super::{AT_ONCE, GROUP, History, name};
use crate::error::Result;
use crate::{digest, versioned};

pub(super) const LEDGER: &str = "usage";
/// Groups in one answer.
const MAX_GROUPS: usize = 4;

impl History {
    pub(super) async fn put_allocations(&self, jobs: Vec<Allocations>) -> Result<()> {
        let mut groups = BTreeMap::<u64, Vec<Allocations>>::new();
        for job in jobs {
            groups.entry(job.job.0 / GROUP).or_default().push(job);
        }
        for (group, sheet) in groups {
            let ends = sheet.iter().flat_map(|job| &job.held).map(|held| held.until);
            let end = ends.map(|end| end.unwrap_or(Timestamp::MAX)).max().unwrap_or_default();
            let bytes = versioned::to_json(&sheet);
            let [a, b, c, d, e, f, g, h, ..] = digest(&bytes).0;
            let mark = u64::from_be_bytes([a, b, c, d, e, f, g, h]);
            self.put(&name(&format!("{LEDGER}/{group}"), end.0, mark), bytes).await?;
        }
        Ok(())
    }

    /// The archived jobs among `ids` that may have held GPUs after `since`, each once. If there
    /// are many it stops early, so it also gives the last id that it covered.
    pub async fn allocations(
        &self,
        ids: RangeInclusive<JobId>,
        since: Timestamp,
    ) -> Result<(Vec<Allocations>, JobId)> {
        let wanted = ids.start().0 / GROUP..=ids.end().0 / GROUP;
        let groups = self.objects.list_prefixes(LEDGER).await?;
        let groups = groups.iter().filter_map(|group| group.parse::<u64>().ok());
        let mut groups: Vec<_> = groups.filter(|group| wanted.contains(group)).collect();
        groups.sort_unstable();
        let covered = groups.get(MAX_GROUPS).map_or(*ids.end(), |next| JobId(next * GROUP - 1));

        let mut names = Vec::new();
        for group in groups.into_iter().take(MAX_GROUPS) {
            let prefix = format!("{LEDGER}/{group}");
            let sheets = self.list(&prefix).await?.into_iter().filter(|(end, _)| *end > since.0);
            names.extend(sheets.map(|(end, mark)| name(&prefix, end, mark)));
        }
        // In order, so that of a job that ran again after a restore, the later sheet counts.
        let sheets = stream::iter(names).map(|name| self.sheet(name)).buffered(AT_ONCE);
        let jobs = sheets.try_concat().await?.into_iter().filter(|job| ids.contains(&job.job));
        let jobs: BTreeMap<_, _> = jobs.map(|job| (job.job, job)).collect();
        Ok((jobs.into_values().collect(), covered))
    }

    async fn sheet(&self, name: String) -> Result<Vec<Allocations>> {
        match self.get(&name).await? {
            Some(bytes) => versioned::from_json(&bytes, &name),
            None => Err(self.objects.missing(name).await),
        }
    }
}
