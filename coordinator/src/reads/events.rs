//! Pages of history, whole for an admin, and otherwise as one tenant may see it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use godwit_events::api::{ApiError, EventPage, EventView, ReadEvents};
use godwit_events::limits::MAX_PAGE_ITEMS;
use godwit_events::tenants::Tenants;
use godwit_events::units::Span;
use godwit_events::{Actor, Event, JobId, JobRef, Record, Seq, TenantName, codec};
use godwit_scheduler::State;
use tokio::time::Instant;

use super::{Asked, PAGE_BYTES, Read, internal};

/// A page ends, however empty, once it has passed over this many events.
pub(super) const MAX_SCANNED: u64 = 50_000;
/// Likewise once it has asked the store who owned this many forgotten jobs.
pub(super) const MAX_LOOKUPS: usize = 500;

impl Read for ReadEvents {
    fn wait(&self) -> Span {
        self.wait
    }

    async fn answer(self, asked: &Asked) -> Result<EventPage, ApiError> {
        let limit = match self.limit {
            Some(0) => return Err(ApiError::invalid("limit", "ask for at least 1 event")),
            limit => limit.unwrap_or(MAX_PAGE_ITEMS).min(MAX_PAGE_ITEMS),
        };
        let mut state = asked.state();
        let mut filter = Filter { asked, family: None, forgotten: HashMap::new() };
        let mut after = self.after;
        if let Some(job) = &self.job {
            let (family, first) = family_of(asked, &state, job).await?;
            filter.family = Some(family);
            after = after.max(first.saturating_sub(1));
        }
        loop {
            let page = page(&mut filter, &state, after, limit).await?;
            if !page.events.is_empty() || !page.caught_up || Instant::now() >= asked.deadline {
                return Ok(page);
            }
            after = page.next;
            state = asked.state_when(asked.deadline, |state| state.head().seq > after).await;
        }
    }
}

/// The ids of a job and its tasks, and an event that is no later than their first.
pub(super) async fn family_of(
    asked: &Asked,
    state: &State,
    job: &JobRef,
) -> Result<(RangeInclusive<u64>, Seq), ApiError> {
    if let Ok(id) = state.resolve(&asked.tenant, job) {
        return Ok((state.family(id), state.submitted_seq(id).unwrap_or(0)));
    }
    let view = asked.job(state, job).await?;
    let tasks = view.tasks.map_or(0, |tasks| tasks.finished() + tasks.unfinished());
    Ok((view.id.0..=view.id.0 + u64::from(tasks), 0))
}

async fn page(
    filter: &mut Filter<'_>,
    state: &State,
    after: Seq,
    limit: usize,
) -> Result<EventPage, ApiError> {
    let (asked, head) = (filter.asked, state.head().seq);
    let through = head.min(after.saturating_add(MAX_SCANNED));
    let mut history = asked.coordinator.history.read(&asked.store, after, through);
    let (mut events, mut bytes, mut next) = (Vec::new(), 0, after);
    filter.forgotten.clear();
    'page: while let Some(batches) = history.next().await.map_err(internal)? {
        for batch in &batches {
            for record in batch.records() {
                if record.seq > through
                    || events.len() == limit
                    || bytes >= PAGE_BYTES
                    || filter.forgotten.len() >= MAX_LOOKUPS
                {
                    break 'page;
                }
                if record.seq > after {
                    if let Some(event) = filter.show(state, record).await? {
                        bytes += codec::to_json(&event.data).len();
                        events.push(event);
                    }
                    next = record.seq;
                }
            }
        }
    }
    Ok(EventPage { events, next, caught_up: next >= head })
}

struct Filter<'a> {
    asked: &'a Asked,
    /// Only these jobs, which are the caller's.
    family: Option<RangeInclusive<u64>>,
    /// Whether each was the caller's.
    forgotten: HashMap<JobId, bool>,
}

impl Filter<'_> {
    /// As much of an event as is the caller's business.
    async fn show(
        &mut self,
        state: &State,
        record: Record<'_>,
    ) -> Result<Option<EventView>, ApiError> {
        let (tenant, unfiltered) = (&self.asked.tenant, self.family.is_none());
        if unfiltered && self.asked.is_admin() {
            return Ok(Some(record.into()));
        }
        let by = record.by.filter(|by| !matches!(by, Actor::Tenant(other) if other != tenant));
        let record = Record { by, ..record };
        let part = |event: Event| Record { event: &event, ..record }.into();
        let shown = match record.event {
            Event::JobsForgotten { jobs: all } => {
                let mut jobs = Vec::new();
                for &job in all {
                    jobs.extend(self.wants(state, job).await?.then_some(job));
                }
                return Ok((!jobs.is_empty()).then(|| part(Event::JobsForgotten { jobs })));
            }
            Event::KeysExpired { keys } if unfiltered => {
                let keys: Vec<_> = keys.iter().filter(|key| key.0 == *tenant).cloned().collect();
                return Ok((!keys.is_empty()).then(|| part(Event::KeysExpired { keys })));
            }
            Event::KeyCancelled { tenant: owner, .. } => unfiltered && owner == tenant,
            event @ Event::RequestSettled { .. } => unfiltered && event.tenant() == Some(tenant),
            Event::TenantsSet { tenants } if unfiltered => {
                let tenants = kin_of(tenant, tenants).into();
                return Ok(Some(part(Event::TenantsSet { tenants })));
            }
            Event::ClusterFormed { .. }
            | Event::ClusterRestored { .. }
            | Event::PolicySet { .. } => unfiltered,
            // A kind of event that is about neither a job nor a node is hidden until it is listed.
            event => match event.job() {
                Some(job) => self.wants(state, job).await?,
                None => unfiltered && event.node().is_some(),
            },
        };
        Ok(shown.then(|| record.into()))
    }

    async fn wants(&mut self, state: &State, job: JobId) -> Result<bool, ApiError> {
        if let Some(family) = &self.family {
            return Ok(family.contains(&job.0));
        }
        if let Some(owner) = state.tenant_of(job) {
            return Ok(*owner == self.asked.tenant);
        }
        if !self.forgotten.contains_key(&job) {
            self.forgotten.insert(job, self.asked.forgotten_job(job).await?.is_some());
        }
        Ok(self.forgotten[&job])
    }
}

/// The tenant with its ancestors and descendants.
pub(crate) fn kin_of(tenant: &TenantName, all: &Tenants) -> Tenants {
    let descends = |from, to| all.lineage(from).any(|(name, _)| name == to);
    let kin =
        all.tenants.iter().filter(|(other, _)| descends(tenant, *other) || descends(other, tenant));
    Tenants { tenants: kin.map(|(name, terms)| (name.clone(), terms.clone())).collect(), ..*all }
}
