//! The deciding loop: inputs in, batches out.
//!
//! Each round takes whatever is queued, decides it on the tip (the committed state plus the
//! batches still in flight), plans, and proposes the events as one batch. An idle leader gives each
//! input a round of its own. A busy one finds many waiting, and they share one sync: that is all
//! there is to group commit. Anything that wants to change the state sends an [`Input`] here.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_events::{Actor, Timestamp};
use godwit_scheduler::{Decided, Draft, Input, Settings, State};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::Instant;

use super::release::{Answers, Asker, Round};
use super::submission::recheck_seed;
use super::{Office, unavailable};

/// Inputs that may wait in each lane. Beyond that, callers are turned away at once.
const LANE_LENGTH: usize = 16_384;
/// What one round takes from each lane, so that it stays short and its batch small.
const ROUND_INPUTS: usize = 512;
const ROUND_BYTES: usize = 512 << 10;

struct Request {
    input: Input,
    /// Of the message that it came in: a rough measure of the events that it can cause.
    bytes: usize,
    asker: Asker,
}

/// Two lanes, so that a flood of submissions cannot delay a notice or crowd out a report.
pub(super) struct Queue {
    nodes: Sender<Request>,
    jobs: Sender<Request>,
}

pub(super) struct Inputs {
    nodes: Receiver<Request>,
    jobs: Receiver<Request>,
}

pub(super) fn queue() -> (Queue, Inputs) {
    let (nodes, jobs) = (mpsc::channel(LANE_LENGTH), mpsc::channel(LANE_LENGTH));
    (Queue { nodes: nodes.0, jobs: jobs.0 }, Inputs { nodes: nodes.1, jobs: jobs.1 })
}

impl Queue {
    pub(super) fn lengths(&self) -> [(&'static str, usize); 2] {
        let lanes = [("nodes", &self.nodes), ("jobs", &self.jobs)];
        lanes.map(|(name, lane)| (name, LANE_LENGTH - lane.capacity()))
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
        if let Err(refused) = lane.try_send(Request { input, bytes, asker }) {
            refused.into_inner().asker.refuse(unavailable("too many requests are waiting")).await;
        }
    }
}

impl Inputs {
    /// Waits for an input, or for `patience` to run out.
    async fn first(&mut self, patience: Option<Duration>) -> Option<Request> {
        let timer = async {
            match patience {
                Some(patience) => tokio::time::sleep(patience).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            request = self.nodes.recv() => request,
            request = self.jobs.recv() => request,
            () = timer => None,
        }
    }

    fn take_waiting(&mut self, requests: &mut Vec<Request>) {
        for lane in [&mut self.nodes, &mut self.jobs] {
            let mut bytes = 0;
            for _ in 0..ROUND_INPUTS {
                let Ok(request) = lane.try_recv() else { break };
                bytes += request.bytes;
                requests.push(request);
                if bytes >= ROUND_BYTES {
                    break;
                }
            }
        }
    }
}

pub(super) async fn decide(
    office: Arc<Office>,
    mut tip: State,
    author: u64,
    mut inputs: Inputs,
    rounds: Sender<Round>,
) -> anyhow::Result<Infallible> {
    // The last leader may have died with planning still to do.
    let mut patience = Some(Duration::ZERO);
    loop {
        let mut requests = Vec::from_iter(inputs.first(patience).await);
        let slot = rounds.reserve().await.context("nothing releases decisions")?;
        inputs.take_waiting(&mut requests);

        // A long plan must not hold up the threads that carry Raft's heartbeats.
        let (coordinator, began) = (office.coordinator.clone(), Instant::now());
        let now = office.clock.now();
        let work = move || decide_round(tip, &coordinator.config.scheduling, now, author, requests);
        let (Decided { state, batch, changed_nodes }, answers) =
            tokio::task::spawn_blocking(work).await.context("the scheduler failed")?;

        let decided_at = Instant::now();
        office.coordinator.telemetry.timings.decide.time(decided_at - began, &[]);

        tip = state.clone();
        patience = tip.next_deadline().map(|at| at.since(office.clock.now()).as_duration());
        let proposed = match batch.map(Arc::new) {
            Some(batch) => Some((office.coordinator.member.propose(batch.clone()).await?, batch)),
            None if answers.is_empty() => continue,
            None => None,
        };
        slot.send(Round { proposed, state, changed_nodes, answers, decided_at });
    }
}

fn decide_round(
    tip: State,
    settings: &Settings,
    now: Timestamp,
    author: u64,
    requests: Vec<Request>,
) -> (Decided, Answers) {
    let mut draft = Draft::new(tip, settings, now);
    let mut answers = Vec::new();
    for Request { mut input, asker, .. } in requests {
        recheck_seed(draft.state(), &mut input);
        let answer = match (&asker, &input) {
            (Asker::Client(_, by) | Asker::Relay(_, by), _) => draft.decide_for(by.clone(), input),
            (_, Input::Join { node, .. } | Input::Report { node, .. }) => {
                draft.decide_for(Actor::Node(node.clone()), input)
            }
            _ => draft.decide(input),
        };
        if !matches!(asker, Asker::Nobody) {
            answers.push((asker, answer));
        }
    }
    draft.plan();
    (draft.finish(author), answers)
}
