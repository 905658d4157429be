//! Another system's CloudEvent is acted on once, and its outcome logged.
//!
//! A refusal is logged like the rest. Otherwise a suspend that came before its job, and was
//! delivered again afterwards, would be both rejected and carried out.

use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::feed::FeedEvent;
use godwit_events::inbox::{Acceptance, Receipt, RequestRef};
use godwit_events::limits::MAX_PAGE_ITEMS;
use godwit_events::units::Span;
use godwit_events::{Actor, Digest, Event, Record, TenantName, TraceParent};

use crate::state::fingerprint;
use crate::{Answer, Draft, Input};

/// Far longer than the inbox keeps a message.
const RECEIPT_LIFE: Span = Span::from_secs(30 * 24 * 3600);

/// A CloudEvent whose envelope is sound.
#[derive(Clone, Debug)]
pub struct Requested {
    pub by: Actor,
    /// Its own, or the one that an admin acts as.
    pub tenant: TenantName,
    pub about: RequestRef,
    /// What a repeat must have in common with it.
    pub content: Vec<u8>,
    pub traceparent: Option<TraceParent>,
    /// What it asks, or why it is refused.
    pub input: Result<Input, ApiError>,
}

impl Draft<'_> {
    /// Gives its `accepted` or `rejected` event. An error means that it is to be tried again.
    pub(crate) fn settle_request(&mut self, request: Requested) -> Result<FeedEvent, ApiError> {
        let Requested { by, tenant, about, content, traceparent, mut input } = request;
        let content = Digest(blake3::hash(&content).into());
        // Each sender has ids of its own, so none can use up another's.
        let mut claim = fingerprint(&(&by, &tenant, &about.source, &about.id));
        if let Some(first) = self.state.receipts.get(&claim)
            && first.receipt.content != content
        {
            input = Err(conflict(first.seq));
            claim = fingerprint(&(claim, content));
        }
        if let Some(answer) = self.answer_under(claim) {
            return Ok(answer);
        }

        let events = self.event_count();
        let outcome = match input.and_then(|input| self.decide(input)) {
            Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
            outcome => outcome.map(|answer| acceptance(answer, self.event_count() > events)),
        };
        let kept_until = self.now + RECEIPT_LIFE;
        let receipt = Receipt { by, request: about, content, traceparent, kept_until, outcome };
        self.emit(Event::RequestSettled { claim, receipt: receipt.into() });
        Ok(self.answer_under(claim).expect("the receipt was just filed"))
    }

    fn answer_under(&self, claim: Digest) -> Option<FeedEvent> {
        let filed = self.state.receipts.get(&claim)?;
        let event = &Event::RequestSettled { claim, receipt: filed.receipt.clone() };
        let record = Record { seq: filed.seq, at: filed.at, by: Some(&filed.receipt.by), event };
        Some(FeedEvent::new(self.state.timeline(), record, None))
    }
}

fn conflict(first: u64) -> ApiError {
    let advice = format!(
        "an event with this source and id, and another type, subject or data, was answered by \
         event {first}; use a new id"
    );
    ApiError { code: ErrorCode::Conflict, ..ApiError::invalid("id", advice) }
}

fn acceptance(answer: Answer, changed: bool) -> Acceptance {
    let plain = Acceptance { changed, ..Acceptance::default() };
    match answer {
        Answer::Submitted(job) => {
            Acceptance { jobs: vec![job.id], warnings: job.warnings, ..plain }
        }
        Answer::Controlled(all) => {
            let jobs = all.changed.into_iter().chain(all.unchanged.iter().map(|job| job.id));
            Acceptance { jobs: jobs.take(MAX_PAGE_ITEMS).collect(), ..plain }
        }
        Answer::Node(node) => Acceptance { node: Some(node.name), ..plain },
        _ => plain,
    }
}
