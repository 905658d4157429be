//! The inputs that wait to be decided.
//!
//! There are two lanes, so that a flood of submissions cannot delay a notice or crowd out a report.
//! Within a lane, senders take turns.

use std::sync::Mutex;
use std::time::Duration;

use godwit_events::Actor;
use godwit_scheduler::Input;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::fairness::{FairQueue, too_busy};
use super::release::Asker;
use crate::lock;

/// Inputs that may wait in each lane. Beyond that, callers are turned away at once.
const LANE_LENGTH: usize = 32_768;
/// What one round takes from each lane, so that it stays short and its batch small.
const ROUND_INPUTS: usize = 256;
const ROUND_BYTES: usize = 512 << 10;
/// An input that has waited this long shows that the leader is short of time.
const LONG_WAIT: Duration = Duration::from_millis(10);
const CROWD_MEMORY: Duration = Duration::from_millis(200);

pub(super) struct Request {
    pub(super) input: Input,
    /// Of the message that it came in: a rough measure of the events that it can cause.
    bytes: usize,
    since: Instant,
    pub(super) asker: Asker,
}

/// The agents and the leader's own tasks count as one sender.
type Lane = Mutex<FairQueue<Option<Actor>, Request>>;

pub(super) struct Queue {
    nodes: Lane,
    jobs: Lane,
    arrived: Notify,
    crowded_at: Mutex<Option<Instant>>,
}

impl Queue {
    pub(super) fn new() -> Self {
        let lane = || Mutex::new(FairQueue::new(LANE_LENGTH));
        Self { nodes: lane(), jobs: lane(), arrived: Notify::new(), crowded_at: Mutex::default() }
    }

    pub(super) fn lengths(&self) -> [(&'static str, usize); 2] {
        [("nodes", lock(&self.nodes).places()), ("jobs", lock(&self.jobs).places())]
    }

    pub(super) fn fills_a_round(&self) -> bool {
        self.lengths().iter().any(|(_, places)| *places >= ROUND_INPUTS / 2)
    }

    pub(super) fn is_crowded(&self) -> bool {
        lock(&self.crowded_at).is_some_and(|at| at.elapsed() < CROWD_MEMORY)
    }

    /// Never waits for room.
    pub(super) async fn push(&self, input: Input, bytes: usize, asker: Asker) {
        let lane = match &input {
            Input::Requested(it) if matches!(it.input, Ok(Input::Reclaim { .. })) => &self.nodes,
            Input::Submit { .. }
            | Input::SubmitWith(_)
            | Input::Requested(_)
            | Input::Control { .. }
            | Input::Migrate { .. }
            | Input::Forget(_) => &self.jobs,
            _ => &self.nodes,
        };
        let sender = match &asker {
            Asker::Client(_, by) | Asker::Relay(_, by) => Some(by.clone()),
            Asker::Nobody | Asker::Joiner(..) | Asker::Task(_) => None,
        };
        let refused =
            lock(lane).push(sender, bytes, Request { input, bytes, since: Instant::now(), asker });
        match refused {
            Some(refused) => refused.asker.refuse(too_busy()).await,
            None => self.arrived.notify_one(),
        }
    }

    pub(super) async fn wait_for_input(&self) {
        while self.lengths().iter().all(|(_, length)| *length == 0) {
            self.arrived.notified().await;
        }
    }

    /// As many as one round decides.
    pub(super) fn take(&self) -> Vec<Request> {
        let mut requests = Vec::new();
        for lane in [&self.nodes, &self.jobs] {
            let (mut lane, mut bytes) = (lock(lane), 0);
            for request in std::iter::from_fn(|| lane.pop()).take(ROUND_INPUTS) {
                bytes += request.bytes;
                requests.push(request);
                if bytes >= ROUND_BYTES {
                    break;
                }
            }
        }
        if requests.iter().any(|request| request.since.elapsed() > LONG_WAIT) {
            *lock(&self.crowded_at) = Some(Instant::now());
        }
        requests
    }
}
