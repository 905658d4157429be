//! The one gate through which decisions leave the leader: in order, and only once committed.
//!
//! An answer that made no event waits here too. "That key is taken" may rest on a batch that is
//! still in flight, and "no such job" on a state that a newer leader has moved past.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::bail;
use godwit_events::agent::Welcome;
use godwit_events::api::ApiError;
use godwit_events::planted::Bug;
use godwit_events::{Actor, Batch, NodeName};
use godwit_scheduler::{Answer, State};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::collection::Settled;
use super::{Caller, Office, unavailable};
use crate::raft::Commit;
use crate::telemetry::Telemetry;

/// Who waits for the outcome of an input.
pub(super) enum Asker {
    Nobody,
    Client(Caller, Actor),
    Joiner(Caller, NodeName),
    /// A task that passes on a sender's CloudEvent. If it is turned away, this is dropped.
    Relay(oneshot::Sender<Result<Answer, ApiError>>, Actor),
    /// One of the leader's own tasks.
    Task(oneshot::Sender<()>),
}

impl Asker {
    pub(super) async fn refuse(self, error: ApiError) {
        if let Self::Client(caller, _) | Self::Joiner(caller, _) = self {
            caller.refuse(error).await;
        }
    }
}

pub(super) type Answers = Vec<(Asker, Result<Answer, ApiError>)>;

/// All that one pass of the deciding loop holds back.
pub(super) struct Round {
    pub(super) proposed: Option<(Commit, Arc<Batch>)>,
    /// As it is after the batch.
    pub(super) state: State,
    pub(super) changed_nodes: Vec<NodeName>,
    pub(super) answers: Answers,
    pub(super) decided_at: Instant,
}

pub(super) async fn release(
    office: Arc<Office>,
    mut rounds: mpsc::Receiver<Round>,
    to_collect: mpsc::UnboundedSender<Settled>,
) -> anyhow::Result<Infallible> {
    while let Some(round) = rounds.recv().await {
        let Round { proposed, state, changed_nodes, answers, decided_at } = round;
        let mut committed = None;
        match proposed {
            Some((commit, batch)) => {
                if !Bug::ReplyBeforeCommit.is_planted() {
                    commit.applied().await?;
                }
                office.coordinator.telemetry.timings.commit.time(decided_at.elapsed(), &[]);
                // Before any answer, so that a caller's next read sees what it did.
                office.committed.send_replace(state.clone());
                for event in &batch.events {
                    if let Some(settled) = Settled::by(event, &state) {
                        to_collect.send(settled)?;
                    }
                }
                committed = Some(batch);
            }
            None => office.coordinator.member.confirm(office.term).await?,
        }
        // A job's start is more urgent than its receipt.
        for node in &changed_nodes {
            office.assign(&state, node).await;
        }
        for (asker, answer) in answers {
            match asker {
                Asker::Client(caller, _) => caller.answer(answer).await,
                Asker::Joiner(caller, node) => {
                    caller.answer(answer.and_then(|_| welcome(&office, &state, &node))).await;
                }
                Asker::Relay(task, _) => drop(task.send(answer)),
                Asker::Task(done) => drop(done.send(())),
                Asker::Nobody => {}
            }
        }
        if let Some(batch) = committed {
            Telemetry::committed(&office.coordinator, batch, state);
        }
    }
    bail!("the deciding loop has ended")
}

fn welcome(office: &Office, state: &State, node: &NodeName) -> Result<Welcome, ApiError> {
    let traced = |set| office.coordinator.telemetry.traced(set, state);
    let assignments = state.assignments(node, office.clock.now()).map(traced);
    Ok(Welcome {
        store: office.coordinator.store.location(),
        heartbeat: office.coordinator.config.heartbeat(),
        assignments: assignments.ok_or_else(|| unavailable("the node was just removed"))?,
    })
}
