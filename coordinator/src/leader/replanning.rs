//! Runs the re-optimiser beside the deciding loop.
//!
//! It reads a committed state on a thread of its own, so it can take its time, or even panic, and
//! no submission or notice waits for it. Its proposal queues like any other input, and is checked
//! against the state that it then meets.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use godwit_events::Timestamp;
use godwit_events::policy::PolicySettings;
use godwit_scheduler::{Input, Proposal, State, replan};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Office;
use super::release::Asker;
use crate::{background, now};

/// Changes that come this close together are looked at together.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// A run is brought forward only after this many times the length of the last.
const REST_FACTOR: u32 = 9;

pub(super) async fn keep_replanning(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let mut committed = office.committed.subscribe();
    let timings = &office.coordinator.telemetry.timings;
    loop {
        let state = committed.borrow_and_update().clone();
        let (policy, started) = (state.policy().clone(), Instant::now());
        let interval = policy.interval.as_duration();
        let proposal = propose(state.clone(), replan).await;
        timings.policy_ran(&state, started.elapsed(), proposal.is_none());
        drop(state);
        // A state that made it panic is likely to do so again.
        let rest = if proposal.is_some() { started.elapsed() * REST_FACTOR } else { interval };

        if let Some(proposal) = proposal.filter(|proposal| !proposal.is_empty()) {
            let (done, decided) = oneshot::channel();
            office.queue.push(Input::Replan(proposal), 0, Asker::Task(done)).await;
            // If the queue was full, the next run proposes it again.
            let _ = decided.await;
        }
        timings.replan.time(started.elapsed(), &[]);
        let early = async {
            sleep(rest).await;
            pressing_change(&mut committed, &policy).await;
        };
        let _ = timeout(interval, early).await;
    }
}

/// `None` if `replan` panicked.
async fn propose(state: State, replan: fn(&State, Timestamp) -> Proposal) -> Option<Proposal> {
    let outcome = background::beside(&state.clone(), move || replan(&state, now())).await;
    let complain = |error: &_| tracing::error!("cannot re-optimise, so no job is moved: {error}");
    outcome.inspect_err(complain).ok()
}

/// Waits until the policy is another, or the state changes while jobs wait.
async fn pressing_change(committed: &mut watch::Receiver<State>, policy: &PolicySettings) {
    while committed.changed().await.is_ok() {
        sleep(DEBOUNCE).await;
        let state = committed.borrow_and_update().clone();
        if state.policy() != policy || state.totals().jobs.pending > 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_costs_only_that_proposal() {
        assert!(propose(State::default(), |_, _| panic!("a fault in a policy")).await.is_none());
        assert!(propose(State::default(), replan).await.is_some());
    }
}
