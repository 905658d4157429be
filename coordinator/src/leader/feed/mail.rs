//! Takes up the CloudEvents that are published to NATS.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::bail;
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, StreamExt};
use godwit_bus::{Inbox, Letter, Retry, Senders, StreamError, Streams};
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::feed::channels::{self, INBOX, REQUEST};
use godwit_events::inbox::{DeadLetter, RequestEvent, structured};
use godwit_events::{Actor, TenantName, codec};
use godwit_scheduler::Requested;
use tokio::task::JoinSet;

use super::PAUSE;
use super::put_off::PutOff;
use crate::leader::cloudevents::{rests_on_store, understand};
use crate::leader::{Office, Origin};

/// Beyond this many senders that wait, one hears nothing, and asks again.
const MAX_WAITING: usize = 16_384;

/// What is to become of a letter. One with a sound envelope and bad data has both.
struct Opened {
    event: Option<Requested>,
    /// With the tenant that is told, or none for the admins.
    dead: Option<(Option<TenantName>, DeadLetter)>,
}

fn open(office: &Office, prefix: &str, letter: &Letter) -> Opened {
    let sender = channels::sender(prefix, &letter.subject);
    let dead = |fault: ApiError| {
        let tenant = sender.clone().and_then(|(tenant, admin)| admin.is_none().then_some(tenant));
        let Letter { id, subject, at, headers, payload, .. } = letter;
        let timeline = office.state().timeline();
        (tenant, DeadLetter::new(timeline, (id, subject, *at), headers, payload, fault))
    };
    let event = match sender.clone() {
        _ if letter.is_garbled => {
            Err(ApiError::invalid("headers", "write each as Name: value, in UTF-8"))
        }
        None => Err(ApiError::invalid("subject", format!("use {prefix}.TENANT"))),
        Some((tenant, admin)) => {
            let by = admin.map_or_else(|| Actor::Tenant(tenant.clone()), Actor::Admin);
            let event = structured(&letter.headers, &letter.payload).and_then(RequestEvent::read);
            event.map(|event| understand(&Origin { tenant, by }, event, letter.at))
        }
    };
    match event {
        Err(fault) => Opened { event: None, dead: Some(dead(fault)) },
        Ok(event) => {
            let fault = event.input.as_ref().err().filter(|it| it.code == ErrorCode::Invalid);
            Opened { dead: fault.cloned().map(dead), event: Some(event) }
        }
    }
}

pub(super) async fn empty_inbox(
    office: &Arc<Office>,
    streams: &Streams,
    senders: Senders,
) -> Infallible {
    let part = match senders {
        Senders::Tenants => "the tenants' inbox",
        Senders::Admins => "the admins' inbox",
    };
    let mut retry = Retry::new(PAUSE / 10, PAUSE * 4);
    loop {
        let read = async {
            // Opening takes the inbox from its reader, which may be a newer leader.
            office.coordinator.member.confirm(office.term).await?;
            let (mut inbox, mut put_off) = (streams.open_inbox(senders).await?, PutOff::default());
            while !put_off.can_go_on() {
                let letters = inbox.next().await?;
                office.streams.report(part, put_off.trouble());
                take_up(office, streams, &inbox, letters, &mut put_off).await?;
                retry.reset();
            }
            anyhow::Ok(())
        };
        if let Err(trouble) = read.await {
            office.streams.report(part, Some(trouble));
            retry.pause().await;
        }
    }
}

/// They share commits. None is acknowledged before its outcome is committed, and after an error
/// the rest come again in the same order.
async fn take_up(
    office: &Arc<Office>,
    streams: &Streams,
    inbox: &Inbox,
    letters: Vec<Letter>,
    put_off: &mut PutOff,
) -> anyhow::Result<()> {
    let mut taken = Vec::new();
    let mut turned_away = Ok(());
    for letter in letters {
        let Opened { event, dead } = open(office, INBOX, &letter);
        let Some(event) = event else {
            taken.push((letter, None, dead));
            continue;
        };
        if put_off.holds_back(&letter.subject, &event) {
            continue;
        }
        let spare = rests_on_store(&event).then(|| event.clone());
        match (office.queue_event(event).await, spare) {
            (Ok(pending), _) => taken.push((letter, Some(pending), dead)),
            (Err(why), Some(event)) => put_off.add(office.clone(), letter.subject, event, why),
            (Err(refusal), None) => {
                turned_away = Err(refusal);
                break;
            }
        }
    }
    for (letter, pending, dead) in taken {
        if let Some(pending) = pending {
            pending.outcome().await?;
        }
        // One that cannot be kept as a dead letter stays, to come again behind the others. That
        // cannot be done with one that is garbled.
        if bury(office, streams, dead.as_ref()).await.is_ok() || letter.is_garbled {
            inbox.acknowledge(letter).await?;
            office.coordinator.telemetry.letter_taken(dead.is_some());
        }
    }
    Ok(turned_away?)
}

async fn bury(
    office: &Office,
    streams: &Streams,
    dead: Option<&(Option<TenantName>, DeadLetter)>,
) -> Result<(), StreamError> {
    let Some((tenant, letter)) = dead else { return Ok(()) };
    tracing::debug!("a message on {:?} is malformed: {:?}", letter.subject, letter.data.reason);
    let buried = streams.bury(tenant.as_ref(), letter).await;
    office.streams.report("keeping dead letters", buried.as_ref().err());
    buried
}

pub(super) async fn answer_requests(
    office: &Arc<Office>,
    streams: &Streams,
    senders: Senders,
) -> anyhow::Result<Infallible> {
    let (mut requests, mut waiting) = (streams.requests(senders).await?, JoinSet::new());
    while let Some(letter) = requests.next().await {
        while waiting.try_join_next().is_some() {}
        if waiting.len() >= MAX_WAITING {
            continue;
        }
        let Opened { event, dead } = open(office, REQUEST, &letter);
        let (office, streams) = (office.clone(), streams.clone());
        let answer = match event {
            Some(event) => outcome(office.clone(), event).await,
            None => ready(dead.as_ref().map(|(_, dead)| codec::to_json(dead))).boxed(),
        };
        waiting.spawn(async move {
            if let Some(answer) = answer.await {
                streams.answer(&letter, answer).await;
                let _logged = bury(&office, &streams, dead.as_ref()).await;
            }
        });
    }
    bail!("the bus is closed")
}

/// Queues it before it returns, unless that means waiting for the store. The future gives nothing
/// if the sender is to ask again.
async fn outcome(office: Arc<Office>, event: Requested) -> BoxFuture<'static, Option<Vec<u8>>> {
    let (is_slow, by, own) = (rests_on_store(&event), event.by.clone(), office.clone());
    let mut queued = async move { own.queue_event(event).await }.boxed();
    if !is_slow {
        queued = ready(queued.await).boxed();
    }
    Box::pin(async move {
        let answer = queued.await.ok()?.outcome().await.ok()?;
        if let Actor::Tenant(tenant) = &by {
            office.streams.await_feed(tenant).await;
        }
        Some(codec::to_json(&answer))
    })
}
