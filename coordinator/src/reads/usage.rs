//! GPU-time, added up from the allocations of live and archived jobs.

use std::collections::BTreeMap;
use std::ops::Range;

use godwit_events::api::{
    Allocations, ApiError, JobState, ListJobs, ReadUsage, Usage, UsageBy, UsageKey, UsagePage,
    UsageRow,
};
use godwit_events::{JobId, Timestamp};

use super::{Asked, Read, internal};
use crate::now;

impl Read for ReadUsage {
    async fn answer(self, asked: &Asked) -> Result<UsagePage, ApiError> {
        if self.until.is_some_and(|until| until < self.since) {
            return Err(ApiError::invalid("until", "is before since; swap them"));
        }
        let (state, now) = (asked.state(), now());
        let window = self.since..self.until.map_or(now, |until| until.min(now));
        let all_tenants = self.all_tenants;

        let states = JobState::ALL.into();
        let query = ListJobs { states, after: self.after, all_tenants, ..ListJobs::default() };
        let (live, tenant) = (state.clone(), asked.tenant.clone());
        let live = asked.compute(move || live.list(&tenant, &query, now)).await??;

        // A job is archived before it leaves the state, so each is in one of the two, or in both.
        let first = JobId(self.after.map_or(0, |after| after.0.saturating_add(1)));
        let ids = first..=live.next.unwrap_or(JobId(u64::MAX));
        let archived = asked.store.history().allocations(ids, self.since).await;
        let (mut jobs, last) = archived.map_err(internal)?;
        jobs.retain(|job| {
            state.tenant_of(job.job).is_none() && (all_tenants || job.tenant == asked.tenant)
        });
        jobs.extend(live.jobs.iter().filter(|job| job.id <= last).filter_map(Allocations::of));

        let rows = add_up(&jobs, self.by, &window);
        Ok(UsagePage { until: window.end, rows, next: Some(last).filter(|id| id.0 < u64::MAX) })
    }
}

fn add_up(jobs: &[Allocations], by: UsageBy, window: &Range<Timestamp>) -> Vec<UsageRow> {
    let mut rows = BTreeMap::<UsageKey, Usage>::new();
    for job in jobs {
        let mut own = BTreeMap::<UsageKey, Usage>::new();
        for held in &job.held {
            if let Some(usage) = held.within(window) {
                *own.entry(key(by, job, &held.model)).or_default() += usage;
            }
        }
        for (key, usage) in own {
            *rows.entry(key).or_default() += Usage { jobs: 1, ..usage };
        }
    }
    rows.into_iter().map(|(key, usage)| UsageRow { key, usage }).collect()
}

fn key(by: UsageBy, job: &Allocations, model: &str) -> UsageKey {
    let tenant = UsageKey { tenant: Some(job.tenant.clone()), ..UsageKey::default() };
    match by {
        UsageBy::Tenant => tenant,
        UsageBy::Job => UsageKey { job: Some(job.job), name: Some(job.name.clone()), ..tenant },
        UsageBy::Model => UsageKey { model: Some(model.into()), ..UsageKey::default() },
    }
}
