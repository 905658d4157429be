//! A bounded number of requests in progress, of which no sender can take all.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use godwit_events::Actor;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::MAX_COMPUTING;
use crate::leader::Caller;
use crate::leader::fairness::{has_room, too_busy};

pub(super) struct Pool {
    limit: usize,
    tasks: JoinSet<Actor>,
    senders: HashMap<Actor, Sender>,
}

struct Sender {
    requests: usize,
    turns: Arc<Semaphore>,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, tasks: JoinSet::new(), senders: HashMap::new() }
    }

    /// `work` is given the sender's turns at computing.
    pub(super) async fn start<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        by: Actor,
        caller: Caller,
        work: impl FnOnce(Caller, Arc<Semaphore>) -> F,
    ) {
        self.forget_those_done();
        let own = self.senders.get(&by).map_or(0, |sender| sender.requests);
        if !has_room(own, self.tasks.len(), self.limit) {
            return caller.refuse(too_busy()).await;
        }
        let idle = || Sender { requests: 0, turns: Semaphore::new(MAX_COMPUTING / 2).into() };
        let sender = self.senders.entry(by.clone()).or_insert_with(idle);
        sender.requests += 1;
        // A panic must not cost the sender its place for good.
        let work = AssertUnwindSafe(work(caller, sender.turns.clone())).catch_unwind();
        self.tasks.spawn(work.map(|_| by));
    }

    fn forget_those_done(&mut self) {
        while let Some(Ok(by)) = self.tasks.try_join_next() {
            match self.senders.get_mut(&by) {
                Some(Sender { requests: requests @ 2.., .. }) => *requests -= 1,
                _ => drop(self.senders.remove(&by)),
            }
        }
    }
}
