//! Searching all jobs in one pass, which steps over the tasks of an array.

use std::collections::BTreeMap;

use godwit_events::api::{ApiError, Found, JobRow, JobState, SearchJobs, TaskCounts};
use godwit_events::spec::{CountRange, GpuPart, JobSpec};
use godwit_events::units::GpuAmount;
use godwit_events::{JobId, TenantName, Timestamp};

use super::job::describe_job;
use crate::State;
use crate::state::Job;

const USUAL_ROWS: usize = 50;
const MAX_ROWS: usize = 200;
const MAX_TEXT_BYTES: usize = 256;

impl State {
    /// The caller must have checked that `all_tenants` comes from an admin.
    pub fn search(
        &self,
        tenant: &TenantName,
        query: &SearchJobs,
        now: Timestamp,
    ) -> Result<Found, ApiError> {
        if query.text.len() > MAX_TEXT_BYTES {
            return Err(ApiError::invalid("text", format!("use at most {MAX_TEXT_BYTES} bytes")));
        }
        let limit = query.limit.unwrap_or(USUAL_ROWS).clamp(1, MAX_ROWS);
        let text = query.text.trim().to_lowercase();
        // An id also finds a task, which otherwise has no row of its own.
        let by_id = text.parse().ok().and_then(|id| self.jobs.get(&JobId(id))).map(|job| &**job);
        let candidates: Box<dyn Iterator<Item = &Job>> = match &query.within {
            Some(array) => {
                let (array, last) = self.family(self.resolve(tenant, array)?).into_inner();
                let family = self.jobs.range(JobId(array)..=JobId(last)).rev();
                Box::new(family.map(|(_, job)| &**job).filter(|job| job.task().is_some()))
            }
            None => Box::new(self.submissions_newest_first(by_id)),
        };
        let matches = |job: &&Job| {
            (query.all_tenants || job.tenant == *tenant)
                && query.selector.as_ref().is_none_or(|wanted| wanted.matches(&job.spec.labels))
                && (by_id.is_some_and(|it| it.id == job.id) || mentions(job, &text))
        };

        let (mut counts, mut page) = (TaskCounts::default(), Vec::new());
        for job in candidates.filter(matches) {
            let mut own = counts_of(job);
            JobState::ALL.into_iter().for_each(|state| *counts.of(state) += *own.of(state));
            let is_wanted = query.states.is_empty() || query.states.iter().any(|s| *own.of(*s) > 0);
            if is_wanted && page.len() <= limit && query.before.is_none_or(|id| job.id < id) {
                page.push(job);
            }
        }
        let next = (page.len() > limit).then(|| page[limit - 1].id);
        page.truncate(limit);
        Ok(Found { seq: self.head().seq, time: now, jobs: self.rows(&page, now), next, counts })
    }

    /// Jobs and arrays. `sought` takes its array's place, if it is a task.
    fn submissions_newest_first<'s>(
        &'s self,
        sought: Option<&'s Job>,
    ) -> impl Iterator<Item = &'s Job> {
        let mut rest = self.jobs.range(..=JobId(u64::MAX));
        std::iter::from_fn(move || {
            let (_, job) = rest.next_back()?;
            let Some(array) = job.task().map(|task| task.array) else { return Some(&**job) };
            rest = self.jobs.range(..array);
            let is_its_task = |job: &&Job| job.task().is_some_and(|task| task.array == array);
            Some(sought.filter(is_its_task).unwrap_or(self.job(array)))
        })
    }

    fn rows(&self, jobs: &[&Job], now: Timestamp) -> Vec<JobRow> {
        // Plain jobs of one demand wait for the same reason, which is costly to work out.
        let mut waits = BTreeMap::new();
        let row = |job: &&Job| {
            let wait = || self.wait_of(job, now);
            let wait = if job.is_queued() && job.hold.is_none() {
                waits.entry(job.demand().clone()).or_insert_with(wait).clone()
            } else {
                wait()
            };
            let view = describe_job(self, job, wait, now);
            JobRow {
                id: view.id,
                name: view.name,
                tenant: view.tenant,
                state: view.state,
                labels: view.labels,
                reason: view.reason,
                wants: wants(&job.spec),
                has: job.running().map(|attempt| attempt.amount()),
                progress: view.progress,
                submitted_at: view.submitted_at,
                running_s: view.running_s,
                task: view.task,
                tasks: view.tasks,
            }
        };
        jobs.iter().map(row).collect()
    }
}

fn counts_of(job: &Job) -> TaskCounts {
    job.tasks().map(|tasks| tasks.counts).unwrap_or_else(|| {
        let mut one = TaskCounts::default();
        *one.of(job.state()) = 1;
        one
    })
}

/// `text` is in lower case.
fn mentions(Job { spec, .. }: &Job, text: &str) -> bool {
    let holds = |whole: &str| whole.to_lowercase().contains(text);
    text.is_empty()
        || holds(spec.display_name())
        || spec.labels.iter().any(|(key, value)| holds(&format!("{key}={value}")))
}

fn wants(spec: &JobSpec) -> String {
    match (spec.gpu_part(), spec.gpu_range()) {
        (Some(GpuPart::Mig(profile)), _) => profile,
        (Some(GpuPart::AtLeast { milli: 1, memory }), _) if memory.0 > 0 => memory.to_string(),
        (Some(GpuPart::AtLeast { milli, .. }), _) => GpuAmount(milli.into()).to_string(),
        (None, gpus) => CountRange { min: gpus.min, max: gpus.max }.to_string(),
    }
}
