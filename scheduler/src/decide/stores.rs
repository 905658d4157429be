//! Checkpoints get a second copy in another region, and a region's store is lost or comes back.

use std::sync::Arc;

use godwit_events::spec::CheckpointSpec;
use godwit_events::{AttemptId, Checkpoint, CheckpointId, Event, Interruption, JobId, StopReason};

use super::report::one_line;
use crate::Draft;
use crate::state::{Gate, Job};

/// What the leader has found out. Regions are in lower case.
#[derive(Clone, Debug)]
pub enum StoreNews {
    Reached(String),
    Lost(String),
    /// It answers, and holds nothing of this cluster's any more.
    Emptied(String),
    Copy {
        job: JobId,
        checkpoint: CheckpointId,
        to: String,
        outcome: CopyOutcome,
    },
}

#[derive(Clone, Debug)]
pub enum CopyOutcome {
    Done,
    /// Another store might do.
    Failed(String),
    /// No other would.
    Damaged(String),
}

impl Draft<'_> {
    pub(crate) fn take_store_news(&mut self, news: StoreNews) {
        match news {
            StoreNews::Copy { job, checkpoint, to, outcome } => {
                return self.conclude_copy(job, checkpoint, to, outcome);
            }
            StoreNews::Reached(region) if !self.state.is_store_up(&region) => {
                self.emit(Event::StoreReached { region });
            }
            StoreNews::Lost(region) if self.state.is_store_up(&region) => self.lose_store(region),
            StoreNews::Emptied(region) if self.state.stores.contains_key(&region) => {
                // What was on its way there is gone too.
                self.take_store_news(StoreNews::Lost(region.clone()));
                self.emit(Event::StoreEmptied { region });
            }
            _ => return,
        }
        for id in self.state.index.in_stores.clone() {
            self.reconsider(&Arc::clone(self.state.job(id)));
        }
    }

    /// Saves on their way there are abandoned, unless they have nowhere else to go.
    fn lose_store(&mut self, region: String) {
        self.emit(Event::StoreLost { region: region.clone() });
        for id in self.state.index.running.clone() {
            let Some(attempt) = self.state.job(id).current().map(Arc::clone) else { continue };
            if attempt.upload.as_ref().is_some_and(|upload| upload.store.as_ref() == Some(&region))
                && self.store_for(attempt.id).is_some_and(|other| other != region)
            {
                let (save, reason) =
                    (attempt.saves_started, format!("the store in {region} was lost"));
                self.emit(Event::CheckpointAbandoned { attempt: attempt.id, save, reason });
                self.settle(attempt.id);
            }
        }
    }

    pub(super) fn reconsider(&mut self, job: &Job) {
        if job.gate == Some(Gate::Stores) && self.state.resume_point(job).is_some() {
            self.emit(Event::JobReleased { job: job.id });
        }
        if let Some(attempt) = job.running().filter(|attempt| attempt.started_at.is_none())
            && let Some(resume) = attempt.resume.as_ref().filter(|it| !self.state.can_fetch(it))
        {
            let cause = Interruption::CheckpointUnreachable { checkpoint: resume.id };
            self.terminate(attempt.id, StopReason::Interrupted(cause));
        }
        self.review_copy(job.id);
    }

    /// A restore failed on every copy that `tried` names. One that was out of reach then, or has
    /// been made since, may well be sound.
    pub(super) fn drop_damaged(&mut self, job: &Job, tried: &Checkpoint, reason: String) {
        let checkpoint = tried.id;
        let Some(kept) = job.checkpoints.iter().find(|kept| kept.id == checkpoint) else { return };
        let (regions, untried): (Vec<_>, Vec<_>) =
            kept.stores.iter().cloned().partition(|store| tried.stores.contains(store));
        if untried.is_empty() {
            self.emit(Event::CheckpointDamaged { job: job.id, checkpoint, reason });
        } else if !regions.is_empty() {
            self.emit(Event::CopiesDamaged { job: job.id, checkpoint, regions, reason });
        }
        self.review_copy(job.id);
    }

    /// Where an attempt's next save goes: its own region's store, or else the next that works.
    pub(super) fn store_for(&self, id: AttemptId) -> Option<String> {
        let (job, attempt) = (self.state.job(id.job), self.state.current(id)?);
        let home = self.state.line_of(attempt).1.to_ascii_lowercase();
        let mut stores = self.state.allowed_stores(&job.tenant, &job.spec.placement.regions);
        stores.sort_by_key(|store| (!self.state.is_store_up(store), *store < home));
        stores.into_iter().next()
    }

    /// Gives up a copy that cannot go on, and starts one if the job's resume point needs it.
    pub(crate) fn review_copy(&mut self, id: JobId) {
        let job = Arc::clone(self.state.job(id));
        if let Some(copy) = job.copy_under_way() {
            let source = job.checkpoints.iter().find(|kept| kept.id == copy.checkpoint);
            let why = match source {
                None => "it is damaged",
                Some(source) if !self.state.can_fetch(source) => "its store was lost",
                Some(_) if !self.state.is_store_up(&copy.to) => "the store there was lost",
                Some(_) if !self.state.may_be_in(id, &copy.to) => "it may no longer go there",
                Some(_) => return,
            };
            self.abandon_copy(id, copy.checkpoint, &copy.to, why);
        }
        if let Some(start) = self.next_copy(&job, None) {
            self.emit(start);
        }
    }

    /// Each region's copies go to the next in the order of their names, which spreads the load.
    fn next_copy(&self, job: &Job, except: Option<&str>) -> Option<Event> {
        // A borrowed one is under its own job's terms.
        let kept = self.state.resume_point(job).filter(|kept| kept.origin.is_none())?;
        let [source] = &self.state.within_reach(kept).stores[..] else { return None };
        let stores = self.state.allowed_stores(&job.tenant, &job.spec.placement.regions);
        let is_open = |store: &String| {
            store != source && Some(store.as_str()) != except && self.state.is_store_up(store)
        };
        let to = stores.into_iter().filter(is_open).min_by_key(|store| store < source)?;
        Some(Event::CopyStarted { job: job.id, checkpoint: kept.id, to })
    }

    fn conclude_copy(
        &mut self,
        id: JobId,
        checkpoint: CheckpointId,
        to: String,
        outcome: CopyOutcome,
    ) {
        let Some(job) = self.state.jobs.get(&id).map(Arc::clone) else { return };
        if job.copy_under_way().is_none_or(|it| (it.checkpoint, &it.to) != (checkpoint, &to)) {
            return;
        }
        match outcome {
            CopyOutcome::Done => {
                self.emit(Event::CheckpointCopied { job: id, checkpoint, to, keep: job.keep() });
                self.review_copy(id);
            }
            // With no other store to turn to, the leader tries again.
            CopyOutcome::Failed(why) => {
                if let Some(start) = self.next_copy(&job, Some(&to)) {
                    self.abandon_copy(id, checkpoint, &to, &why);
                    self.emit(start);
                }
            }
            CopyOutcome::Damaged(why) => {
                self.abandon_copy(id, checkpoint, &to, &why);
                if self.state.resume_point(&job).is_some_and(|kept| kept.id != checkpoint) {
                    self.review_copy(id);
                }
            }
        }
    }

    fn abandon_copy(&mut self, job: JobId, checkpoint: CheckpointId, to: &str, why: &str) {
        let reason = format!("checkpoint {checkpoint} was not copied to {to}: {}", one_line(why));
        self.emit(Event::CopyAbandoned { job, reason });
    }

    /// A job whose checkpoints are all out of reach waits for them. Starting over would hide that.
    pub(crate) fn strand_if_cut_off(&mut self, id: JobId) {
        let job = self.state.job(id);
        if job.is_ready() && !job.checkpoints.is_empty() && self.state.resume_point(job).is_none() {
            self.release_hold(id);
            self.emit(Event::JobStranded { job: id });
        }
    }
}

impl Job {
    pub(super) fn keep(&self) -> u32 {
        self.spec.checkpoint.as_ref().map_or_else(|| CheckpointSpec::default().keep, |it| it.keep)
    }
}
