//! Deleting the saves that nothing will restore.
//!
//! A save is spent when its job does not keep it, no other job has borrowed it, and it can no
//! longer be committed. What is spent in one committed state is spent in every later one. So a
//! leader that has been deposed deletes only what its successor would, and an upload that may
//! still count is never touched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use godwit_events::api::{AttemptState, JobView};
use godwit_events::{CheckpointId, Event, JobId, Origin, TenantName};
use godwit_scheduler::State;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval};

use super::Office;
use crate::now;

const TICK: Duration = Duration::from_secs(2);
/// After a failure, and after an upload was given up, whose last requests may land late.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(300);
/// For what no event tells of, such as the writes of a node that was given up for lost.
const SWEEP_EVERY: Duration = Duration::from_secs(24 * 3600);

/// Word that none of a job's saves up to this one is still being uploaded.
pub(super) struct Settled {
    job: (TenantName, JobId),
    through: CheckpointId,
    was_cut_short: bool,
}

impl Settled {
    /// `state` is as it is after the event.
    pub(super) fn by(event: &Event, state: &State) -> Option<Self> {
        let (job, attempt, save, was_cut_short) = match event {
            Event::CheckpointCommitted { job, checkpoint, .. } => {
                (*job, checkpoint.id.attempt, checkpoint.id.save, false)
            }
            Event::CheckpointCopied { job, checkpoint, .. } => {
                (*job, checkpoint.attempt, checkpoint.save, false)
            }
            Event::CheckpointAbandoned { attempt, save, .. } => {
                (attempt.job, attempt.number, *save, true)
            }
            Event::AttemptEnded { attempt, .. } => (attempt.job, attempt.number, u32::MAX, true),
            _ => return None,
        };
        let job = (state.tenant_of(job)?.clone(), job);
        Some(Self { job, through: CheckpointId { attempt, save }, was_cut_short })
    }
}

/// Returns when there can be no more word.
pub(super) async fn collect(office: &Office, mut word: mpsc::UnboundedReceiver<Settled>) {
    let mut collector = Collector { office, lent: BTreeMap::new(), later: BTreeMap::new() };
    let (mut ticks, mut sweep_at) = (interval(TICK), Instant::now());
    let (mut unswept, mut lost_stores) = (BTreeSet::new(), 0);
    loop {
        tokio::select! {
            biased;
            settled = word.recv() => match settled {
                Some(settled) => collector.hear(settled).await,
                None => return,
            },
            _ = ticks.tick() => {
                unswept.extend(collector.due());
                // A store that is back has missed deletions.
                let lost = office.state().stores().filter(|(_, is_lost)| *is_lost).count();
                if lost < std::mem::replace(&mut lost_stores, lost) {
                    sweep_at = Instant::now() + TICK;
                }
                if Instant::now() >= sweep_at {
                    let jobs = office.store.checkpoints().jobs().await;
                    sweep_at = Instant::now() + if jobs.is_ok() { SWEEP_EVERY } else { LOOK_AGAIN_AFTER };
                    unswept.extend(jobs.into_iter().flatten());
                }
            }
            () = async {}, if !unswept.is_empty() => {
                collector.visit(unswept.pop_last().expect("it is not empty"), None).await;
            }
        }
    }
}

struct Collector<'a> {
    office: &'a Office,
    /// Saves that were spared only for the jobs that borrowed them.
    lent: BTreeMap<Origin, TenantName>,
    later: BTreeMap<(TenantName, JobId), Instant>,
}

impl Collector<'_> {
    async fn hear(&mut self, Settled { job, through, was_cut_short }: Settled) {
        // Most jobs never save, and their ends are not worth a request to the store.
        let never_saves =
            |job: JobView| job.spec.checkpoint.is_none() && job.checkpoints.is_empty();
        if through.save == u32::MAX
            && self.office.state().job_view(job.1, now()).is_none_or(never_saves)
        {
            return;
        }
        if was_cut_short {
            self.later.insert(job.clone(), Instant::now() + LOOK_AGAIN_AFTER);
        }
        self.visit(job, Some(through)).await;
    }

    fn due(&mut self) -> Vec<(TenantName, JobId)> {
        let (state, now) = (self.office.state(), Instant::now());
        let returned = self.lent.extract_if(.., |origin, _| !state.is_borrowed(*origin));
        let waited = self.later.extract_if(.., |_, at| *at <= now).map(|(job, _)| job);
        returned.map(|(origin, tenant)| (tenant, origin.job)).chain(waited).collect()
    }

    async fn visit(&mut self, job: (TenantName, JobId), settled: Option<CheckpointId>) {
        if let Err(error) = self.prune(&job.0, job.1, settled).await {
            tracing::warn!("cannot delete the old checkpoints of job {} yet: {error:#}", job.1);
            self.later.insert(job, Instant::now() + LOOK_AGAIN_AFTER);
        }
    }

    async fn prune(
        &mut self,
        tenant: &TenantName,
        job: JobId,
        settled: Option<CheckpointId>,
    ) -> anyhow::Result<()> {
        let office = self.office;
        let mut state = office.state();
        let view = match state.job_view(job, now()) {
            Some(view) => view,
            None => {
                let Some(view) = office.store.history().job(tenant, job).await? else {
                    return Ok(());
                };
                // A later leader may have archived it, and know of borrowers that this one does not.
                office.coordinator.member.confirm(office.term).await?;
                state = office.state();
                view
            }
        };
        // A backup names checkpoints that are about to go, so a restore needs word of their heirs.
        let own = state.kept_checkpoints(job).iter().filter(|kept| kept.origin.is_none());
        let own: Vec<_> = own.cloned().collect();
        if !own.is_empty()
            && (settled.is_some() || !view.state.is_finished())
            && let Err(error) = office.store.history().put_checkpoints(tenant, job, &own).await
        {
            // Deleting goes ahead, for it may be what a full store needs.
            tracing::warn!("cannot list the checkpoints of job {job} in the store: {error}");
        }
        let settled = settled.max(settled_in(&view));
        let is_spent = |epoch, id| {
            let origin = Origin { job, id };
            if (epoch, Some(id)) > (state.epoch(), settled) || is_wanted(&view, id) {
                return false;
            }
            let is_borrowed = state.is_borrowed(origin);
            self.lent.extend(is_borrowed.then(|| (origin, tenant.clone())));
            !is_borrowed
        };
        Ok(office.store.checkpoints().prune(tenant, job, is_spent).await?)
    }
}

/// One that a restore found damaged may be most of the job's work, so it stays until a newer one
/// commits.
fn is_wanted(job: &JobView, id: CheckpointId) -> bool {
    let was_restored = job.attempts.iter().any(|attempt| attempt.resumed_from == Some(id));
    job.checkpoints.iter().any(|kept| kept.id == id)
        || (was_restored && job.checkpoints.iter().all(|kept| kept.id < id))
}

/// Only the current attempt can commit, and only a later save than its last.
fn settled_in(job: &JobView) -> Option<CheckpointId> {
    use AttemptState::{Running, Silent, Starting, Stopping};
    let last = job.attempts.last()?;
    let is_current = matches!(last.state, Starting | Running | Stopping | Silent);
    let ended = CheckpointId { attempt: last.number, save: if is_current { 0 } else { u32::MAX } };
    Some(ended).max(job.checkpoints.last().map(|kept| kept.id))
}
