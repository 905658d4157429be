//! The regions' stores, and which of them hold each checkpoint.
//!
//! A cluster with one store records none, and its checkpoints name none. Nothing here then has
//! any effect.

use std::collections::BTreeSet;

use godwit_events::api::ApiError;
use godwit_events::units::Span;
use godwit_events::{
    Checkpoint, CheckpointId, Digest, Event, JobId, NodeName, TenantName, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{Gate, Job, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    Up,
    Lost,
}

/// What a job knows of its checkpoints' second copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Copies {
    /// One at a time, and seen through, so that saves which outpace it cannot starve it.
    pub under_way: Option<Copying>,
    /// How long the last one took.
    pub took: Option<Span>,
    /// Why the last one was given up.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Copying {
    pub checkpoint: CheckpointId,
    pub to: String,
    pub since: Timestamp,
}

/// A checkpoint that is to be copied to the store of region `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyOrder {
    pub tenant: TenantName,
    pub job: JobId,
    /// It names only the stores that can be reached.
    pub checkpoint: Checkpoint,
    pub to: String,
}

impl State {
    /// Each region that has a store, and whether that is lost.
    pub fn stores(&self) -> impl Iterator<Item = (&str, bool)> {
        self.stores.iter().map(|(region, reach)| (region.as_str(), *reach == Reach::Lost))
    }

    /// The stores that may hold the data of a job with these `placement.regions`, lost or not.
    pub(crate) fn allowed_stores(&self, tenant: &TenantName, regions: &[String]) -> Vec<String> {
        self.stores.keys().filter(|store| self.allows(tenant, regions, store)).cloned().collect()
    }

    /// The same, or the refusal of a job whose data could go nowhere.
    pub fn require_stores(
        &self,
        tenant: &TenantName,
        regions: &[String],
    ) -> Result<Vec<String>, ApiError> {
        let allowed = self.allowed_stores(tenant, regions);
        if allowed.is_empty() && !self.stores.is_empty() {
            let all = self.stores.keys().cloned().collect::<Vec<_>>().join(", ");
            let advice = format!("no region that the job may use has a store; those of {all} do");
            return Err(ApiError::invalid("placement.regions", advice));
        }
        Ok(allowed)
    }

    /// Whether the job's data may be in this region.
    pub fn may_be_in(&self, job: JobId, region: &str) -> bool {
        self.jobs
            .get(&job)
            .is_some_and(|job| self.allows(&job.tenant, &job.spec.placement.regions, region))
    }

    fn allows(&self, tenant: &TenantName, regions: &[String], region: &str) -> bool {
        (regions.is_empty() || regions.iter().any(|named| named.eq_ignore_ascii_case(region)))
            && self.barred_from(tenant, region).is_none()
    }

    pub fn copy_orders(&self) -> impl Iterator<Item = CopyOrder> {
        self.index.copying.iter().filter_map(|id| {
            let job = self.job(*id);
            let Copying { checkpoint, to, .. } = job.copy_under_way()?;
            let checkpoint =
                self.within_reach(job.checkpoints.iter().find(|kept| kept.id == *checkpoint)?);
            Some(CopyOrder { tenant: job.tenant.clone(), job: *id, checkpoint, to: to.clone() })
        })
    }

    /// The workdirs of unfinished jobs, each with the stores that should hold it.
    pub fn workdirs_in_use(&self) -> BTreeSet<(TenantName, Digest, Vec<String>)> {
        let jobs = self.index.unfinished.iter().map(|id| self.job(*id));
        let used =
            jobs.filter_map(|job| Some((&job.tenant, job.workdir?, &job.spec.placement.regions)));
        let distinct = used.collect::<BTreeSet<_>>().into_iter();
        distinct
            .map(|(tenant, id, regions)| (tenant.clone(), id, self.allowed_stores(tenant, regions)))
            .collect()
    }

    pub(crate) fn is_store_up(&self, region: &str) -> bool {
        self.stores.get(region) == Some(&Reach::Up)
    }

    pub(crate) fn can_fetch(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.stores.is_empty()
            || checkpoint.stores.iter().any(|store| self.is_store_up(store))
    }

    /// The checkpoint, without the stores that are lost.
    pub(crate) fn within_reach(&self, checkpoint: &Checkpoint) -> Checkpoint {
        let stores = checkpoint.stores.iter().filter(|store| self.is_store_up(store));
        Checkpoint { stores: stores.cloned().collect(), ..checkpoint.clone() }
    }

    /// What the job's next attempt would start from.
    pub(crate) fn resume_point<'j>(&self, job: &'j Job) -> Option<&'j Checkpoint> {
        job.checkpoints.iter().rfind(|kept| self.can_fetch(kept))
    }

    pub(super) fn apply_to_stores(&mut self, event: &Event) -> Vec<NodeName> {
        let now = self.time;
        match event {
            Event::StoreReached { region } => drop(self.stores.insert(region.clone(), Reach::Up)),
            Event::StoreLost { region } => drop(self.stores.insert(region.clone(), Reach::Lost)),
            // An only copy stays on record, so that a restore finds it missing and says so.
            Event::StoreEmptied { region } => {
                for job in self.index.in_stores.clone() {
                    self.edit_job(job, |job| {
                        let copied =
                            job.checkpoints.iter_mut().filter(|kept| kept.stores.len() > 1);
                        copied.for_each(|kept| kept.stores.retain(|store| store != region));
                    });
                }
            }
            Event::JobStranded { job } => self.edit_job(*job, |job| job.gate = Some(Gate::Stores)),
            Event::CopyStarted { job, checkpoint, to } => {
                let copying = Copying { checkpoint: *checkpoint, to: to.clone(), since: now };
                self.edit_job(*job, |job| {
                    job.copies.get_or_insert_default().under_way = Some(copying)
                });
            }
            Event::CopyAbandoned { job, reason } => self.edit_job(*job, |job| {
                let copies = job.copies.get_or_insert_default();
                (copies.under_way, copies.trouble) = (None, Some(reason.clone()));
            }),
            Event::CopiesDamaged { job, checkpoint, regions, .. } => self.edit_job(*job, |job| {
                let damaged = job.checkpoints.iter_mut().filter(|kept| kept.id == *checkpoint);
                damaged.for_each(|kept| kept.stores.retain(|store| !regions.contains(store)));
            }),
            Event::CheckpointCopied { job, checkpoint, to, keep } => {
                self.edit_job(*job, |job| {
                    let took = job.copy_under_way().map(|copy| now.since(copy.since));
                    job.copies = Some(Copies { took, ..Copies::default() }.into());
                    let copied = job.checkpoints.iter_mut().find(|kept| kept.id == *checkpoint);
                    copied.into_iter().for_each(|kept| kept.stores.push(to.clone()));
                    job.keep_newest(*keep);
                });
                let attempt = self.jobs.get(job).and_then(|job| Some(job.current()?.id));
                return attempt.map(|id| self.assigned_nodes(id)).unwrap_or_default();
            }
            other => debug_assert!(false, "{other:?} has no way to be applied"),
        }
        Vec::new()
    }
}

impl Job {
    pub(crate) fn copy_under_way(&self) -> Option<&Copying> {
        self.copies.as_ref()?.under_way.as_ref()
    }

    pub(crate) fn last_copy_took(&self) -> Option<Span> {
        self.copies.as_ref()?.took
    }

    /// Also keeps the newest that has a second copy, the one that is getting one, and one that is
    /// being restored.
    pub(super) fn keep_newest(&mut self, keep: u32) {
        let restoring =
            self.current().filter(|it| it.started_at.is_none() && it.saved_at.is_none());
        let spared = [
            self.checkpoints.iter().rfind(|kept| kept.stores.len() > 1).map(|kept| kept.id),
            self.copy_under_way().map(|copy| copy.checkpoint),
            restoring.and_then(|attempt| Some(attempt.resume.as_ref()?.id)),
        ];
        let surplus = self.checkpoints.len().saturating_sub(keep.max(1) as usize);
        let newest = self.checkpoints.split_off(surplus);
        self.checkpoints.retain(|kept| !kept.stores.is_empty() && spared.contains(&Some(kept.id)));
        self.checkpoints.extend(newest);
    }
}
