//! Takes up the CloudEvents that are published to NATS.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::bail;
use futures_util::StreamExt;
use godwit_bus::{Inbox, Letter, Retry, Senders, StreamError, Streams};
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::feed::channels::{self, INBOX, REQUEST};
use godwit_events::inbox::{DeadLetter, RequestEvent, structured};
use godwit_events::{Actor, TenantName, codec};
use tokio::task::JoinSet;

use super::PAUSE;
use crate::leader::cloudevents::{Pending, understand};
use crate::leader::{Office, Origin};

/// Beyond this many senders that wait, one hears nothing, and asks again.
const MAX_WAITING: usize = 16_384;

/// What is to become of a letter. One with a sound envelope and bad data has both.
struct Opened {
    pending: Option<Pending>,
    /// With the tenant that is told, or none for the admins.
    dead: Option<(Option<TenantName>, DeadLetter)>,
}

/// An error means that it was not queued, and is to be tried again.
async fn open(office: &Office, prefix: &str, letter: &Letter) -> Result<Opened, ApiError> {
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
    Ok(match event {
        Err(fault) => Opened { pending: None, dead: Some(dead(fault)) },
        Ok(event) => {
            let fault = event.input.as_ref().err().filter(|it| it.code == ErrorCode::Invalid);
            let dead = fault.cloned().map(dead);
            Opened { pending: Some(office.queue_event(event).await?), dead }
        }
    })
}

pub(super) async fn empty_inbox(
    office: &Office,
    streams: &Streams,
    senders: Senders,
) -> Infallible {
    let part = match senders {
        Senders::Tenants => "the tenants' inbox",
        Senders::Admins => "the admins' inbox",
    };
    let mut retry = Retry::new(PAUSE / 10, PAUSE * 4);
    loop {
        let Err::<Infallible, anyhow::Error>(trouble) = async {
            // Opening takes the inbox from its reader, which may be a newer leader.
            office.coordinator.member.confirm(office.term).await?;
            let mut inbox = streams.open_inbox(senders).await?;
            loop {
                let letters = inbox.next().await?;
                office.streams.report(part, None::<&str>);
                take_up(office, streams, &inbox, letters).await?;
                retry.reset();
            }
        }
        .await;
        office.streams.report(part, Some(trouble));
        retry.pause().await;
    }
}

/// They share commits. None is acknowledged before its outcome is committed, and after an error
/// the rest come again in the same order.
async fn take_up(
    office: &Office,
    streams: &Streams,
    inbox: &Inbox,
    letters: Vec<Letter>,
) -> anyhow::Result<()> {
    let mut opened = Vec::new();
    let mut turned_away = Ok(());
    for letter in letters {
        match open(office, INBOX, &letter).await {
            Ok(fate) => opened.push((letter, fate)),
            Err(refusal) => {
                turned_away = Err(refusal);
                break;
            }
        }
    }
    for (letter, Opened { pending, dead }) in opened {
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
        if waiting.len() < MAX_WAITING
            && let Ok(opened) = open(office, REQUEST, &letter).await
        {
            waiting.spawn(answer(office.clone(), streams.clone(), letter, opened));
        }
    }
    bail!("the bus is closed")
}

async fn answer(office: Arc<Office>, streams: Streams, letter: Letter, opened: Opened) {
    let answer = match opened.pending {
        Some(pending) => pending.outcome().await.ok().map(|event| codec::to_json(&event)),
        None => opened.dead.as_ref().map(|(_, dead)| codec::to_json(dead)),
    };
    if let Some(answer) = answer {
        streams.answer(&letter, answer).await;
        let _logged = bury(&office, &streams, opened.dead.as_ref()).await;
    }
}
