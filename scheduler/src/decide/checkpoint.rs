//! A checkpoint is asked for, uploaded by every member, and committed as a whole.

use std::sync::Arc;

use godwit_events::agent::{Mark, PartReport, PartResult};
use godwit_events::limits::MAX_ENTRY_BYTES;
use godwit_events::planted::Bug;
use godwit_events::spec::Every;
use godwit_events::units::Span;
use godwit_events::{AttemptId, Checkpoint, CheckpointId, Event, Part, Rank};

use super::report::shorten;
use crate::Draft;
use crate::state::Attempt;

/// Assumed until a save has been timed.
const UNMEASURED_SAVE: Span = Span::from_secs(30);
const SHORTEST_INTERVAL: Span = Span::from_secs(30);

impl Draft<'_> {
    /// Starts a save if it can. Returns whether the member's exit must wait for this entry.
    pub(super) fn take_mark(&mut self, id: AttemptId, rank: Rank, mark: Mark) -> bool {
        let Some(attempt) = self.state.current(id) else { return false };
        let uploaders = attempt.uploaders();
        let job = self.state.job(id.job);
        let keeps_its_own = job.spec.workload().is_some();
        if rank as usize >= uploaders.len()
            || (keeps_its_own && job.checkpoints.iter().any(|kept| kept.entry == mark.entry))
            || uploaders.iter().any(|member| member.lost)
            || !is_entry_name(&mark.entry)
        {
            return false;
        }
        if attempt.upload.is_none() && mark.saves_seen == attempt.saves_started {
            let save = attempt.saves_started + 1;
            let store = if keeps_its_own { None } else { self.store_for(id) };
            let Mark { entry, step, .. } = mark;
            self.emit(Event::CheckpointStarted { attempt: id, save, entry, step, store });
            // A Kubeflow job only says that it has saved, so there are no parts to wait for.
            if keeps_its_own {
                self.commit(id, Vec::new());
            }
        }
        true
    }

    pub(super) fn take_part(&mut self, id: AttemptId, rank: Rank, report: PartReport) {
        let Some(attempt) = self.state.current(id).map(Arc::clone) else { return };
        let save = attempt.saves_started;
        let is_awaited = attempt.awaits_part(rank, report.save);
        let Some(upload) = attempt.upload.as_ref().filter(|_| is_awaited) else { return };
        match report.result {
            PartResult::Failed(mut reason) => {
                shorten(&mut reason);
                self.emit(Event::CheckpointAbandoned { attempt: id, save, reason });
            }
            PartResult::Uploaded(part)
                if upload.parts.len() + 1 < attempt.uploaders().len()
                    && !Bug::CommitPartialCheckpoints.is_planted() =>
            {
                self.emit(Event::PartUploaded { attempt: id, rank, part });
            }
            PartResult::Uploaded(part) => {
                let mut parts = upload.parts.clone();
                parts.insert(rank, part);
                self.commit(id, parts.into_values().collect());
            }
        }
    }

    fn commit(&mut self, id: AttemptId, parts: Vec<Part>) {
        let Some(attempt) = self.state.current(id) else { return };
        let Some(upload) = &attempt.upload else { return };
        let checkpoint = Checkpoint {
            id: CheckpointId { attempt: id.number, save: attempt.saves_started },
            epoch: self.state.epoch(),
            entry: upload.entry.clone(),
            step: upload.step,
            taken_at: upload.taken_at,
            parts,
            origin: None,
            stores: upload.store.iter().cloned().collect(),
        };
        let keep = self.state.job(id.job).keep();
        self.emit(Event::CheckpointCommitted { job: id.job, checkpoint, keep });
        self.reconsider(&Arc::clone(self.state.job(id.job)));
        self.schedule_save(id);
    }

    /// A save cannot commit without the part of a member that is lost.
    pub(super) fn abandon_hopeless_upload(&mut self, id: AttemptId) {
        let Some(attempt) = self.state.current(id) else { return };
        let Some(upload) = &attempt.upload else { return };
        let mut missing =
            (0..).zip(attempt.uploaders()).filter(|(rank, _)| !upload.parts.contains_key(rank));
        if let Some((_, member)) = missing.find(|(_, member)| member.lost) {
            let reason = format!("{} was lost before its part was stored", member.seat.node);
            let save = attempt.saves_started;

            self.emit(Event::CheckpointAbandoned { attempt: id, save, reason });
        }
    }

    pub(super) fn request_save(&mut self, id: AttemptId) {
        // A job whose last save is still uploading would only queue another behind it.
        if self.state.current(id).is_some_and(|attempt| attempt.upload.is_none()) {
            self.emit(Event::SaveRequested { attempt: id });
        }
        self.schedule_save(id);
    }

    /// Sets the time of the next request, counting from now.
    pub(super) fn schedule_save(&mut self, id: AttemptId) {
        let is_under_way = |a: &&Arc<Attempt>| a.started_at.is_some() && a.stop.is_none();
        let Some(attempt) = self.state.current(id).filter(is_under_way) else { return };
        let interval = match self.state.job(id.job).spec.checkpoint.as_ref().map(|c| c.every) {
            Some(Every::Interval(interval)) => interval.max(Span(1)),
            Some(Every::Auto) => self.best_interval(attempt),
            Some(Every::Never) | None => return,
        };
        self.emit(Event::SaveScheduled { attempt: id, at: self.now + interval });
    }

    fn best_interval(&self, attempt: &Attempt) -> Span {
        let nodes = attempt.uploaders().iter().filter_map(|m| self.state.nodes.get(&m.seat.node));
        let save = self.state.save_time(self.state.job(attempt.id.job)).unwrap_or(UNMEASURED_SAVE);
        let lives = nodes.map(|node| self.state.expected_life(node, save, self.now));
        let losses_per_ms: f64 = lives.map(|life| 1.0 / life.0.max(1) as f64).sum();
        daly_interval(save, Span((1.0 / losses_per_ms) as u64)).max(SHORTEST_INTERVAL)
    }
}

/// Daly's estimate of the work between saves that loses least, to saving and to redoing together.
fn daly_interval(save: Span, between_losses: Span) -> Span {
    let (save, life) = (save.0 as f64, between_losses.0 as f64);
    let ratio = save / (2.0 * life);
    if ratio >= 1.0 {
        return between_losses;
    }
    Span(((2.0 * save * life).sqrt() * (1.0 + ratio.sqrt() / 3.0 + ratio / 9.0) - save) as u64)
}

/// Other members will look for this name in their own folders, so it must not lead out of them.
fn is_entry_name(name: &str) -> bool {
    (1..=MAX_ENTRY_BYTES).contains(&name.len())
        && !name.contains(['/', '\0'])
        && !matches!(name, "." | "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_follows_dalys_formula() {
        let seconds =
            |save, life| daly_interval(Span::from_secs(save), Span::from_secs(life)).0 / 1000;
        assert_eq!(seconds(30, 3600), 444);
        assert_eq!(seconds(60, 5400), 765);
        assert_eq!(seconds(500, 200), 200);
    }
}
