//! The bounds that a tenant and its ancestors are held to, however much is free.

use std::cmp::Reverse;

use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::policy::PolicyName;
use godwit_events::spec::JobSpec;
use godwit_events::tenants::{Quota, Tenant};
use godwit_events::units::GpuAmount;
use godwit_events::{JobId, TenantName, Timestamp};

use crate::State;
use crate::demand::Demand;
use crate::state::{Branch, Holding, Job, Tally};

/// How far into a tenant's queue to look for a job that could ever run.
const HEADS_TRIED: usize = 8;

/// One bound, and what it leaves for a job.
pub(crate) struct Bound<'a> {
    pub tenant: &'a TenantName,
    pub limit: Limit<'a>,
    /// In thousandths of a GPU. `None` if the job may not start at all.
    pub left: Option<u64>,
    /// An earlier job for which some is kept.
    pub kept_for: Option<JobId>,
}

pub(crate) enum Limit<'a> {
    Jobs(u32),
    Gpus(&'a str, GpuAmount),
}

fn has_bounds(terms: &Tenant) -> bool {
    terms.max_running.is_some() || !terms.limit.0.is_empty()
}

impl State {
    /// The limits on GPUs of this model: whose each is, its pattern and its amount.
    pub(crate) fn gpu_limits<'a>(
        &'a self,
        tenant: &'a TenantName,
        model: &str,
    ) -> impl Iterator<Item = (&'a TenantName, &'a str, GpuAmount)> {
        let limits = self.tenants().lineage(tenant).flat_map(|(name, terms)| {
            terms.limit.0.iter().map(move |(pattern, amount)| (name, pattern.as_str(), *amount))
        });
        limits.filter(move |(_, pattern, _)| !model.is_empty() && Quota::covers(pattern, model))
    }

    /// The tightest bound on what the job may have of this model, in place of what it has now.
    /// With a time, it also leaves what an earlier job of its tenant waits for.
    pub(crate) fn bound<'a>(
        &'a self,
        job: &'a Job,
        model: &str,
        in_turn_at: Option<Timestamp>,
    ) -> Option<Bound<'a>> {
        self.bounded_ancestor(&job.tenant)?;
        let own = self.job(job.id).stake();
        // A limit holds now, and still holds when the moves under way are over.
        let others = |tenant, measure: &dyn Fn(&Holding) -> u64| {
            let Tally { held, settled, .. } = self.index.ledger.of(&Branch::all(tenant));
            (measure(held) - measure(&own.held)).max(measure(settled) - measure(&own.settled))
        };
        for (tenant, terms) in self.tenants().lineage(&job.tenant) {
            let is_reached = |most: &u32| others(tenant, &|h| h.jobs.into()) >= u64::from(*most);
            if let Some(most) = terms.max_running.filter(is_reached) {
                return Some(Bound {
                    tenant,
                    limit: Limit::Jobs(most),
                    left: None,
                    kept_for: None,
                });
            }
        }
        let head = in_turn_at.and_then(|now| self.wide_job_before(job, model, now));
        let kept = head.map_or(0, |head| GpuAmount::whole(head.demand().gpus.min).0);
        let bounds = self.gpu_limits(&job.tenant, model).map(|(tenant, pattern, amount)| Bound {
            tenant,
            limit: Limit::Gpus(pattern, amount),
            left: Some(amount.0.saturating_sub(others(tenant, &|h| h.matching(pattern)) + kept)),
            kept_for: head.map(|head| head.id),
        });
        bounds.min_by_key(|bound| bound.left)
    }

    /// As a reservation does on nodes, this keeps small jobs from starving a large one at a limit.
    fn wide_job_before(&self, job: &Job, model: &str, now: Timestamp) -> Option<&Job> {
        if self.policy().name != PolicyName::Goodput || job.running().is_some() {
            return None;
        }
        let first = (job.tenant.clone(), (Reverse(i32::MAX), JobId(0)));
        let earlier = self.index.wide.range(first..(job.tenant.clone(), job.turn()));
        earlier.take(HEADS_TRIED).map(|(_, (_, id))| &**self.job(*id)).find(|other| {
            // One that has only just stopped may have been stopped for this very job.
            let has_waited = other.attempts.last().is_none_or(|last| last.until(now) < now);
            let mut classes = self.index.classes.keys().filter(|class| class.model == model);
            has_waited
                && classes.any(|class| other.demand().accepts(class))
                && self.could_ever_hold(other.demand())
        })
    }

    /// The highest among the tenant and its ancestors that has a bound. Jobs under it compete
    /// even where they share no node.
    pub(crate) fn bounded_ancestor<'a>(&'a self, tenant: &'a TenantName) -> Option<&'a TenantName> {
        self.tenants()
            .lineage(tenant)
            .filter(|(_, terms)| has_bounds(terms))
            .last()
            .map(|(name, _)| name)
    }

    /// The first among the tenant and its ancestors that may not run in this region.
    pub(crate) fn barred_from<'a>(
        &'a self,
        tenant: &'a TenantName,
        region: &str,
    ) -> Option<(&'a TenantName, &'a Tenant)> {
        self.tenants().lineage(tenant).find(|(_, terms)| {
            !terms.regions.is_empty()
                && !terms.regions.iter().any(|r| r.eq_ignore_ascii_case(region))
        })
    }

    /// Refuses a submission that the tenant's terms rule out.
    pub(crate) fn admit(&self, tenant: &TenantName, spec: &JobSpec) -> Result<(), ApiError> {
        let refuse =
            |code, field: &str, message| Err(ApiError { code, field: Some(field.into()), message });
        if !self.tenants().admits(tenant) {
            let message =
                format!("{tenant} is not declared; an admin adds it with `godwit tenant apply`");
            return refuse(ErrorCode::Forbidden, "tenant", message);
        }
        let demand = Demand::of(tenant.clone(), spec);
        let (need, jobs) =
            (demand.least_amount(demand.gpus.min), spec.array.as_ref().map_or(1, |a| a.len()));
        for (name, terms) in self.tenants().lineage(tenant) {
            if let Some(most) = terms.max_priority.filter(|most| spec.priority > *most) {
                let message = format!(
                    "{} is above the ceiling of tenant {name}; write {most} or less",
                    spec.priority
                );
                return refuse(ErrorCode::Invalid, "priority", message);
            }
            let binds = |pattern: &str| {
                pattern == Quota::ANY
                    || (!demand.models.is_empty()
                        && demand.models.iter().all(|model| Quota::covers(pattern, model)))
            };
            if let Some((_, most)) =
                terms.limit.0.iter().find(|(pattern, most)| need > **most && binds(pattern))
            {
                let message =
                    format!("{need} is more than tenant {name} may have; ask for {most} or fewer");
                return refuse(ErrorCode::Invalid, "gpus", message);
            }
            let counts = self.index.ledger.of(&Branch::all(name)).jobs;
            let queued = counts.pending + counts.suspended;
            if let Some(most) = terms.max_queued.filter(|most| queued + jobs > *most) {
                let message = format!(
                    "tenant {name} has {queued} waiting and may have {most}, so {jobs} more will not fit; \
                     submit fewer, or wait for some to start"
                );
                return Err(ApiError::new(ErrorCode::Conflict, message));
            }
        }
        let barred: Option<Vec<_>> =
            demand.regions.iter().map(|r| self.barred_from(tenant, r)).collect();
        match barred.as_deref() {
            Some([(name, terms), ..]) => {
                let message = format!(
                    "tenant {name} runs only in {}; name one of those, or none",
                    terms.regions.join(", ")
                );
                refuse(ErrorCode::Invalid, "placement.regions", message)
            }
            _ => Ok(()),
        }
    }
}
