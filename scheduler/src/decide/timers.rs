//! Time passes. Each timer ends in an event that moves or clears it.

use std::sync::Arc;

use godwit_events::{Event, JobId, NodeName, StopReason, Timestamp};

use crate::Draft;
use crate::state::{Gate, Timer};

/// Bounds the size of one event.
const KEYS_PER_EVENT: usize = 10_000;

impl Draft<'_> {
    pub(crate) fn fire_timers(&mut self) {
        let timers = self.state.index.timers.iter().take_while(|(at, _)| *at <= self.now);
        for timer in timers.map(|(_, timer)| timer.clone()).collect::<Vec<_>>() {
            match timer {
                Timer::Node(name) => self.wake_node(&name),
                Timer::Job(id) => self.wake_job(id),
            }
        }
        let keys: Vec<_> =
            self.state.keys.expired(self.now).take(KEYS_PER_EVENT).cloned().collect();
        if !keys.is_empty() {
            self.emit(Event::KeysExpired { keys });
        }
        self.follow_up();
    }

    fn is_due(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time <= self.now)
    }

    fn wake_node(&mut self, name: &NodeName) {
        let node = Arc::clone(self.state.node(name));
        if self.is_due(node.last_call()) {
            self.emit(Event::NodeClosing { node: name.clone() });
            self.evacuate(name);
        }
        if self.is_due(node.reclaim_at()) {
            self.emit(Event::NodeReclaimed { node: name.clone() });
            self.lose_members(name);
        }
        if self.is_due(node.cooldown) {
            self.emit(Event::NodeCooledDown { node: name.clone(), until: None });
        }
        if self.is_due(node.forget_at()) {
            self.emit(Event::NodeRemoved { node: name.clone() });
        }
    }

    fn wake_job(&mut self, id: JobId) {
        let job = Arc::clone(self.state.job(id));
        if matches!(job.gate, Some(Gate::Backoff(until)) if until <= self.now) {
            self.emit(Event::JobReleased { job: id });
        }
        if self.is_due(job.hold.as_ref().map(|hold| hold.expires)) {
            self.release_hold(id);
            self.just_expired.push(id);
        }
        let Some(attempt) = job.running().filter(|attempt| attempt.stop.is_none()) else { return };
        if self.is_due(job.limit_at()) {
            self.stop(attempt.id, StopReason::TimeLimit, None);
        } else if self.is_due(attempt.next_save) {
            self.request_save(attempt.id);
        }
    }
}
