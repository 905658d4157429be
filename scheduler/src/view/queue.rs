//! The head of the queue, with jobs that wait for the same thing taken together.

use std::collections::BTreeMap;
use std::mem::discriminant;

use godwit_events::api::Waiting;
use godwit_events::{TenantName, Timestamp};

use crate::State;
use crate::state::{Job, Turn};

/// A reason is costly to work out, and nobody reads further.
const MAX_GROUPS: usize = 50;

impl State {
    /// `waiting` is how many of the viewer's jobs are pending or suspended.
    pub(super) fn queue(
        &self,
        viewer: Option<&TenantName>,
        waiting: u32,
        now: Timestamp,
    ) -> Vec<Waiting> {
        let is_shown = |tenant: &TenantName| viewer.is_none_or(|viewer| viewer == tenant);
        let lines = self.index.queue.iter().filter(|(demand, _)| is_shown(&demand.tenant));
        let mut groups: Vec<(Turn, u32)> =
            lines.filter_map(|(_, line)| Some((*line.get_min()?, line.len() as u32))).collect();

        // No index holds those that need more than room, so the search ends with the last of them.
        let queued: u32 = groups.iter().map(|(_, count)| count).sum();
        let unfinished = self.index.unfinished.iter().map(|id| &**self.job(*id));
        let is_aside = |job: &&Job| job.running().is_none() && !job.is_queued();
        let aside = unfinished.filter(|job| is_shown(&job.tenant)).filter(is_aside);
        let mut kinds = BTreeMap::new();
        for job in aside.take(waiting.saturating_sub(queued) as usize) {
            let family = job.task().map_or(job.id, |task| task.array);
            let alike: &mut Vec<(_, (Turn, u32))> = kinds.entry(family).or_default();
            let kind = (job.suspended, job.gate.as_ref().map(discriminant));
            match alike.iter_mut().find(|(other, _)| *other == kind) {
                Some((_, (_, count))) => *count += 1,
                None => alike.push((kind, (job.turn(), 1))),
            }
        }
        groups.extend(kinds.into_values().flatten().map(|(_, group)| group));

        groups.sort_unstable();
        let describe = |((_, id), count): (Turn, u32)| {
            let job = self.job(id);
            let wait = self.wait_of(job, now)?;
            Some(Waiting {
                job: id,
                name: job.spec.display_name().into(),
                tenant: job.tenant.clone(),
                count,
                priority: job.spec.priority,
                since: job.attempts.last().map_or(job.submitted_at, |last| last.until(now)),
                waiting: wait.reason,
                reason: wait.summary,
            })
        };
        groups.into_iter().filter_map(describe).take(MAX_GROUPS).collect()
    }
}
