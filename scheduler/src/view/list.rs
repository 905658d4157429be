//! Finding jobs: one by its id or name, or a page of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::api::{ApiError, ErrorCode, JobPage, ListJobs};
use godwit_events::limits::MAX_PAGE_ITEMS;
use godwit_events::{JobId, JobRef, TenantName, Timestamp};

use super::job::describe_job;
use crate::State;

/// Bounds the work for one page when few jobs match.
const MAX_SCANNED: usize = 100 * MAX_PAGE_ITEMS;

impl State {
    /// Another tenant's job is not found, exactly as if it did not exist.
    pub fn resolve(&self, tenant: &TenantName, job: &JobRef) -> Result<JobId, ApiError> {
        let id = match job {
            JobRef::Id(id) => Some(*id),
            JobRef::Task { array, index } => self.jobs.get(array).and_then(|job| {
                let mut indexes = job.tasks().and(job.spec.array.as_ref())?.indexes();
                Some(JobId(array.0 + 1 + indexes.position(|other| other == *index)? as u64))
            }),
            JobRef::Name(name) => {
                let entry = |id| (tenant.clone(), Arc::from(name.as_str()), JobId(id));
                self.index.names.range(entry(0)..=entry(!0)).next_back().map(|(_, _, id)| *id)
            }
        };
        id.filter(|id| self.tenant_of(*id) == Some(tenant)).ok_or_else(|| {
            let shown: String = job.to_string().chars().take(100).collect();
            let message = format!("there is no job {shown:?}; `godwit ls --all` lists them");
            ApiError::new(ErrorCode::NotFound, message)
        })
    }

    /// The caller must have checked that `all_tenants` comes from an admin.
    pub fn list(
        &self,
        tenant: &TenantName,
        query: &ListJobs,
        now: Timestamp,
    ) -> Result<JobPage, ApiError> {
        let (first, last) = match &query.within {
            Some(job) => self.family(self.resolve(tenant, job)?).into_inner(),
            None => (0, u64::MAX),
        };
        let first = first.max(query.after.map_or(0, |after| after.0.saturating_add(1)));
        if first > last {
            return Ok(JobPage { jobs: Vec::new(), next: None });
        }
        let range = JobId(first)..=JobId(last);
        let mut ids: Box<dyn Iterator<Item = &JobId>> =
            if query.states.iter().any(|state| state.is_finished()) {
                Box::new(self.jobs.range(range).map(|(id, _)| id))
            } else {
                Box::new(self.index.unfinished.range(range))
            };

        let limit = query.limit.unwrap_or(MAX_PAGE_ITEMS).clamp(1, MAX_PAGE_ITEMS);
        let (mut jobs, mut seen) = (Vec::new(), None);
        // Plain jobs of one demand wait for the same reason, which is costly to work out.
        let mut waits = BTreeMap::new();
        for job in ids.by_ref().take(MAX_SCANNED).map(|id| self.job(*id)) {
            seen = Some(job.id);
            let is_wanted = (query.all_tenants || job.tenant == *tenant)
                && job.tasks().is_none()
                && (query.states.is_empty() || query.states.contains(&job.state()))
                && query.selector.as_ref().is_none_or(|wanted| wanted.matches(&job.spec.labels));
            if !is_wanted {
                continue;
            }
            let wait = || self.wait_of(job, now);
            let wait = if job.is_queued() && job.hold.is_none() {
                waits.entry(job.demand()).or_insert_with(wait).clone()
            } else {
                wait()
            };
            jobs.push(describe_job(self, job, wait, now));
            if jobs.len() == limit {
                break;
            }
        }
        Ok(JobPage { jobs, next: ids.next().and(seen) })
    }
}
