//! From a CloudEvent to an input, by whichever way it came.

use godwit_events::Timestamp;
use godwit_events::api::{ApiError, PreemptNode};
use godwit_events::feed::FeedEvent;
use godwit_events::inbox::{Jobs, Reclaim, Request, RequestEvent};
use godwit_events::units::Span;
use godwit_scheduler::{Action, Answer, Input, Requested};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::fairness::too_busy;
use super::front::control;
use super::release::Asker;
use super::submission::{needs_store, submission};
use super::{Office, Origin, unavailable};

/// `received` is when NATS took it.
pub(crate) fn understand(origin: &Origin, event: RequestEvent, received: Timestamp) -> Requested {
    let tenant = || origin.tenant.clone();
    let act = |action, jobs: Jobs| control(tenant(), action, jobs.into());
    // A sender's clock may be fast, and nothing is made after it arrives.
    let made_at = event.time.map_or(received, |time| time.min(received));
    let input = event.request().and_then(|request| match request {
        Request::Submit(job) => submission(tenant(), job.into_submit(event.traceparent.clone())),
        Request::Cancel(jobs) => act(Action::Cancel, jobs),
        Request::Suspend(jobs) => act(Action::Suspend, jobs),
        Request::Resume(jobs) => act(Action::Resume, jobs),
        Request::Reclaim(Reclaim { node, within, deadline }) => {
            let advice = "name a node, or set the subject to nodes/NAME";
            let node = node.ok_or_else(|| ApiError::invalid("data.node", advice))?;
            let notice = PreemptNode { node, within: within.unwrap_or(Span::ZERO) };
            let PreemptNode { node, within } = origin.allow(notice)?;
            Ok(Input::Reclaim { node, made_at, deadline: deadline.unwrap_or(made_at + within) })
        }
    });
    Requested {
        by: origin.by.clone(),
        tenant: tenant(),
        content: event.content(),
        traceparent: event.traceparent.and_then(|text| text.parse().ok()),
        about: event.about,
        input,
    }
}

/// Only such an event can be put off once it is in the queue.
pub(crate) fn rests_on_store(event: &Requested) -> bool {
    event.input.as_ref().is_ok_and(needs_store)
}

type Promise = oneshot::Receiver<Result<Answer, ApiError>>;

/// An event that is queued, or already answered.
pub(crate) enum Pending {
    Queued(Promise),
    Answered(Answer),
}

impl Office {
    /// Events are decided in the order of these calls. After an error, this one is yet to be
    /// decided, and so those behind it must wait.
    pub(crate) async fn queue_event(&self, event: Requested) -> Result<Pending, ApiError> {
        let (by, bytes) = (event.by.clone(), event.content.len());
        let may_be_put_off = rests_on_store(&event);
        let input = Input::Requested(event.into());
        let (sender, mut answer) = oneshot::channel();
        self.queue.push(self.vet(input).await?, bytes, Asker::Relay(sender, by)).await;
        match answer.try_recv() {
            Ok(answer) => Ok(Pending::Answered(answer?)),
            Err(TryRecvError::Closed) => Err(too_busy()),
            Err(TryRecvError::Empty) if may_be_put_off => {
                Ok(Pending::Answered(committed(answer).await?))
            }
            Err(TryRecvError::Empty) => Ok(Pending::Queued(answer)),
        }
    }
}

impl Pending {
    /// Its `accepted` or `rejected` event, once that is committed.
    pub(crate) async fn outcome(self) -> Result<FeedEvent, ApiError> {
        let answer = match self {
            Self::Queued(answer) => committed(answer).await?,
            Self::Answered(answer) => answer,
        };
        let Answer::Event(event) = answer else { unreachable!("an event is answered by an event") };
        Ok(*event)
    }
}

async fn committed(answer: Promise) -> Result<Answer, ApiError> {
    answer.await.unwrap_or_else(|_| Err(unavailable("the leader is changing")))
}
