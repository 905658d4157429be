//! What became of the drilled job, from the cluster's events. All times are the leader's.

use godwit_events::api::EventView;
use godwit_events::{
    AttemptId, AttemptOutcome, Checkpoint, Event, Exit, ExitStatus, Interruption, JobOutcome,
    Progress, StopOrder, Timestamp,
};

use super::report::Finding;
use crate::show::text::settled;

#[derive(Default)]
pub(super) struct Story {
    /// One for each attempt, oldest first.
    pub(super) runs: Vec<Run>,
    pub(super) finished: Option<JobOutcome>,
}

pub(super) struct Run {
    pub(super) id: AttemptId,
    pub(super) members: usize,
    started: usize,
    /// Each has a higher step than the one before.
    pub(super) progress: Vec<(Timestamp, Progress)>,
    pub(super) stop: Option<(Timestamp, StopOrder)>,
    pub(super) saves: Vec<Save>,
    pub(super) exits: Vec<(Timestamp, Exit)>,
    pub(super) outcome: Option<AttemptOutcome>,
}

pub(super) struct Save {
    /// When the job had finished writing it.
    pub(super) written: Timestamp,
    /// When it was committed, or why it was abandoned.
    pub(super) end: Option<Result<(Timestamp, Checkpoint), String>>,
}

impl Story {
    /// An event of a later release is passed over.
    pub(super) fn take(&mut self, EventView { time, kind, data, .. }: EventView) {
        let Ok(event) = serde_json::from_value(serde_json::json!({kind: data})) else { return };
        match event {
            Event::JobFinished { outcome, .. } => self.finished = Some(outcome),
            Event::AttemptPlaced { attempt, seats, .. } => self.runs.push(Run {
                id: attempt,
                members: seats.len(),
                started: 0,
                progress: Vec::new(),
                stop: None,
                saves: Vec::new(),
                exits: Vec::new(),
                outcome: None,
            }),
            event => self.runs.last_mut().into_iter().for_each(|run| run.take(time, &event)),
        }
    }
}

impl Run {
    fn take(&mut self, time: Timestamp, event: &Event) {
        let mut end_save = |end| self.saves.last_mut().map(|save| save.end = Some(end));
        match event.clone() {
            Event::CheckpointCommitted { checkpoint, .. } => _ = end_save(Ok((time, checkpoint))),
            Event::CheckpointAbandoned { reason, .. } => _ = end_save(Err(reason)),
            Event::CheckpointStarted { .. } => self.saves.push(Save { written: time, end: None }),
            Event::MemberStarted { .. } => self.started += 1,
            Event::ProgressReported { progress, .. } => self.progress.push((time, progress)),
            Event::StopRequested { order, .. } => _ = self.stop.get_or_insert((time, order)),
            Event::MemberExited { exit, .. } => self.exits.push((time, exit)),
            Event::AttemptEnded { outcome, .. } => self.outcome = Some(outcome),
            _ => {}
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.started >= self.members
    }

    pub(super) fn first_step(&self) -> Option<u64> {
        self.progress.first().map(|(_, progress)| progress.step)
    }

    pub(super) fn last_step(&self) -> Option<u64> {
        self.progress.last().map(|(_, progress)| progress.step)
    }

    /// Its last step and its total, if it has steps left.
    pub(super) fn short_of_total(&self) -> Option<(u64, u64)> {
        let (_, Progress { step, total }) = *self.progress.last()?;
        Some((step, total.filter(|total| step < *total)?))
    }

    /// The step of its last committed checkpoint.
    pub(super) fn saved_step(&self) -> Option<u64> {
        self.saves.iter().rev().find_map(|save| save.end.as_ref()?.as_ref().ok())?.1.step
    }

    /// How its first member to fail ended, with the best clue to why.
    pub(super) fn failure(&self) -> Option<String> {
        let is_bad =
            |exit: &&Exit| !matches!(exit.status, ExitStatus::Code(0) | ExitStatus::NotRun);
        let failed = || self.exits.iter().map(|(_, exit)| exit).filter(is_bad);
        let is_cause = |exit: &&Exit| exit.error.as_ref().is_some_and(|error| !error.is_echo);
        let exit = failed().find(is_cause).or(failed().next())?;
        let last_line = || exit.tail.lines().rfind(|line| !line.trim().is_empty());
        Some(match exit.error.as_ref().map(|error| &*error.message).or_else(last_line) {
            Some(clue) => format!("{} ({})", exit.status, settled(clue)),
            None => exit.status.to_string(),
        })
    }

    /// If it was ended by something other than the drill and itself.
    pub(super) fn disturbance(&self) -> Option<Finding> {
        match self.outcome.as_ref()? {
            AttemptOutcome::Interrupted(
                Interruption::Suspended | Interruption::CheckpointDamaged { .. },
            )
            | AttemptOutcome::Succeeded
            | AttemptOutcome::Failed { .. } => None,
            other => Some(Finding::obstacle(
                "disturbed",
                format!("something other than the drill ended the job ({other})"),
                "run the drill again",
            )),
        }
    }
}
