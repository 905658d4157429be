//! Checks, as they happen, the promises that cannot be seen from outside. The first that is
//! broken ends the run, since all that follows would be its echo.

use std::collections::BTreeMap;
use std::sync::Mutex;

use godwit_chaos_tests::Rule;
use godwit_chaos_tests::records::Replica;
use godwit_events::api::EventView;
use godwit_events::{Batch, BatchId, Event, JobId, Seq};
use godwit_scheduler::State;

use crate::journal::{self, abort};
use crate::lock;

const ONE_LEADER: &str = "a term has one leader";
const COMMITS_STAY: &str = "a committed entry never changes";
const ONE_CHAIN: &str = "each batch follows the one that it was decided on";
const COMMIT_FIRST: &str = "nothing is acknowledged before it commits";
const SOUND_STATE: &str = "the state passes its audit";
const WHOLE_HISTORY: &str = "history holds every event";

const STATES_PER_AUDIT: usize = 10;

#[derive(Default)]
pub(crate) struct Referee(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    leaders: BTreeMap<u64, String>,
    /// Each Raft entry that holds a batch, and whether that took effect.
    entries: BTreeMap<u64, (BatchId, bool)>,
    /// Those that did, as first applied by anyone, and the state after each.
    batches: Vec<Batch>,
    states: BTreeMap<Seq, State>,
    replicas: BTreeMap<String, State>,
    /// The furthest that each replica has ever been.
    furthest: BTreeMap<String, Seq>,
}

impl Referee {
    pub(crate) fn elected(&self, name: &str, term: u64) {
        match lock(&self.0).leaders.insert(term, name.into()) {
            None => journal::count("elections won"),
            Some(other) if other == name => {}
            Some(other) => abort(format!("{ONE_LEADER}: {other} and {name} led term {term}")),
        }
    }

    pub(crate) fn applied(&self, name: &str, index: u64, batch: &Batch, took: bool, state: &State) {
        let mut notes = lock(&self.0);
        let entry = (batch.id(), took);
        let is_beyond_all = notes.entries.keys().next_back().is_none_or(|last| *last < index);
        match notes.entries.get(&index) {
            Some(first) if *first == entry => {}
            None if is_beyond_all => notes.commit(index, batch, took, state),
            first => {
                abort(format!(
                    "{COMMITS_STAY}: {name} has {entry:?} at index {index}, where {first:?} was"
                ));
            }
        }
        notes.compare(name, state);
    }

    pub(crate) fn restored(&self, name: &str, state: &State) {
        let mut notes = lock(&self.0);
        let is_news = notes.furthest.get(name).copied().unwrap_or(0) < state.head().seq;
        journal::count(if is_news { "snapshots from a leader" } else { "snapshots read again" });
        notes.compare(name, state);
    }

    pub(crate) fn acknowledged(&self, job: JobId) {
        let submits = |it: &Event| matches!(it, Event::JobSubmitted { job: id, .. } if *id == job);
        if !lock(&self.0).batches.iter().flat_map(|batch| &batch.events).any(submits) {
            abort(format!("{COMMIT_FIRST}: no replica has applied job {job}"));
        }
    }

    /// `history` is what the cluster gives as all its events.
    pub(crate) fn compare_history(&self, history: &[EventView], through: Seq) {
        let notes = lock(&self.0);
        let records = notes.batches.iter().flat_map(Batch::records);
        let mut history = history.iter();
        for record in records.take_while(|record| record.seq <= through) {
            let found = history.next().map(|it| (it.seq, it.time, it.job));
            if found != Some((record.seq, record.at, record.event.job())) {
                abort(format!("{WHOLE_HISTORY}: it has {found:?} for {record:?}"));
            }
        }
    }

    /// An audit costs as much as a snapshot, so it is of a sample, the last state included.
    pub(crate) fn audit(&self) {
        for (seq, state) in lock(&self.0).states.iter().rev().step_by(STATES_PER_AUDIT) {
            if let Err(fault) = state.audit() {
                abort(format!("{SOUND_STATE}: after event {seq}: {fault}"));
            }
        }
    }

    /// The one that was elected last.
    pub(crate) fn leader(&self) -> Option<String> {
        lock(&self.0).leaders.values().next_back().cloned()
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        lock(&self.0).batches.iter().flat_map(|batch| batch.events.clone()).collect()
    }

    /// Its process has gone, and its state with it.
    pub(crate) fn forget(&self, name: &str) {
        lock(&self.0).replicas.remove(name);
    }

    pub(crate) fn has_ever_applied(&self, name: &str) -> bool {
        lock(&self.0).furthest.get(name).is_some_and(|seq| *seq > 0)
    }

    pub(crate) fn has_caught_up(&self, name: &str) -> bool {
        let notes = lock(&self.0);
        notes.replicas.get(name).map(State::head) == notes.batches.last().map(Batch::id)
    }

    pub(crate) fn replica(&self, name: &str) -> Replica {
        let describe = |state: &State| {
            let digest = state.to_snapshot().into_iter().map(u64::from).fold(0, journal::mix);
            (state.head().seq, format!("{digest:016x}"))
        };
        Replica { name: name.into(), state: lock(&self.0).replicas.get(name).map(describe) }
    }
}

impl Notes {
    fn commit(&mut self, index: u64, batch: &Batch, took_effect: bool, state: &State) {
        self.entries.insert(index, (batch.id(), took_effect));
        if !took_effect {
            journal::trace(format_args!("entry {index} is an orphan"));
            return journal::count("orphan batches dropped");
        }
        let head = self.batches.last().map(Batch::id).unwrap_or_default();
        if batch.after != head {
            abort(format!("{ONE_CHAIN}: one that follows {:?} came after {head:?}", batch.after));
        }
        for record in batch.records() {
            journal::trace(format_args!("event {}: {:?}", record.seq, record.event));
            notable(record.event).into_iter().for_each(journal::count);
        }
        journal::add("events committed", batch.events.len() as u64);
        self.batches.push(batch.clone());
        self.states.insert(state.head().seq, state.clone());
    }

    fn compare(&mut self, name: &str, state: &State) {
        let seq = state.head().seq;
        if seq > 0 && self.states.get(&seq) != Some(state) {
            abort(format!("{}: {name} differs at event {seq}", Rule::EqualReplicas));
        }
        let furthest = self.furthest.entry(name.into()).or_default();
        *furthest = seq.max(*furthest);
        self.replicas.insert(name.into(), state.clone());
    }
}

fn notable(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::JobSubmitted { .. } => "jobs submitted",
        Event::JobsForgotten { .. } => "archivings of finished jobs",
        Event::AttemptPlaced { .. } => "attempts placed",
        Event::AttemptSilenced { .. } => "attempts silenced",
        Event::AttemptRecovered { .. } => "attempts recovered",
        Event::CheckpointCommitted { .. } => "checkpoints committed",
        Event::CheckpointAbandoned { .. } => "checkpoints abandoned",
        Event::CheckpointDamaged { .. } => "checkpoints found damaged",
        Event::LeasesExpired { .. } => "leases waited out",
        Event::NodeLost { .. } => "nodes lost",
        _ => return None,
    })
}
