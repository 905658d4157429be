//! The deciding loop: inputs in, batches out.
//!
//! Each round takes whatever is queued, decides it on the tip (the committed state plus the
//! batches still in flight), plans, and proposes the events as one batch. An idle leader gives each
//! input a round of its own. A busy one finds many waiting, and they share one sync: that is all
//! there is to group commit. Anything that wants to change the state sends an [`Input`] here.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_events::{Actor, Timestamp};
use godwit_scheduler::{Decided, Draft, Input, Settings, State};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::Office;
use super::queue::Request;
use super::release::{Answers, Asker, Round};
use super::submission::recheck_seed;

/// Much of a round's cost, here and on every replica, is the same for one input as for many. So one
/// that took this long is followed by a pause of twice its length, in which inputs gather.
const COSTLY_ROUND: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(6);

pub(super) async fn decide(
    office: Arc<Office>,
    mut tip: State,
    author: u64,
    rounds: Sender<Round>,
) -> anyhow::Result<Infallible> {
    // The last leader may have died with planning still to do.
    let mut patience = Some(Duration::ZERO);
    loop {
        match patience {
            Some(patience) => drop(timeout(patience, office.queue.wait_for_input()).await),
            None => office.queue.wait_for_input().await,
        }
        let slot = rounds.reserve().await.context("nothing releases decisions")?;
        let requests = office.queue.take();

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
            Some(batch) => {
                Some((office.coordinator.member.propose(batch.clone(), &state).await?, batch))
            }
            None if answers.is_empty() => continue,
            None => None,
        };
        slot.send(Round { proposed, state, changed_nodes, answers, decided_at });
        let took = decided_at - began;
        if took >= COSTLY_ROUND && !office.queue.fills_a_round() {
            sleep(LONGEST_PAUSE.min(2 * took)).await;
        }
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
