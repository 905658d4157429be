//! Leases for the members of jobs with `on_disconnect: stop`.
//!
//! A lease counts from before it was asked for. It is renewed only from committed state, and only
//! by a leader that a majority then confirms. So when a leader sees a member cut off, every lease
//! that it or an earlier leader gave began in the past, and waiting out one is enough.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_bus::Incoming;
use godwit_events::agent::Renew;
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::planted::Bug;
use godwit_events::subjects;
use godwit_scheduler::{CutOff, Input};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::caller::parse;
use super::release::Asker;
use super::{Caller, Office, unavailable};

const MAX_RENEWAL_BYTES: usize = 4096;
const MAX_CONFIRMING: usize = 16_384;
/// The queue turns an input away when it is full.
const TELL_AGAIN_AFTER: Duration = Duration::from_millis(250);

pub(super) async fn keep_leases(office: Arc<Office>) -> anyhow::Result<Infallible> {
    tokio::select! {
        failure = answer_renewals(&office) => failure,
        never = wait_out_leases(&office) => Ok(never),
    }
}

async fn answer_renewals(office: &Arc<Office>) -> anyhow::Result<Infallible> {
    let bus = &office.coordinator.bus;
    let mut requests = bus.listen(subjects::all_renewals(), MAX_RENEWAL_BYTES).await?;
    let mut confirming = JoinSet::new();
    loop {
        let request = requests.next().await.context("the bus is closed")?;
        let (office, caller) = (office.clone(), Caller::new(bus, request.reply.clone()));
        while confirming.try_join_next().is_some() {}
        if confirming.len() < MAX_CONFIRMING {
            confirming.spawn(async move { caller.answer(renew(&office, request).await).await });
        } else {
            caller.refuse(unavailable("too many leases are being renewed")).await;
        }
    }
}

async fn renew(office: &Office, incoming: Incoming) -> Result<(), ApiError> {
    let (node, _) = subjects::parse_from_node(&incoming.subject)
        .map_err(|error| ApiError::invalid("node", error.to_string()))?;
    let request: Renew = parse(&incoming.payload)?;
    office.confirm().await?;
    match office.state().may_renew(&node, &request) {
        true => Ok(()),
        false => Err(ApiError::new(ErrorCode::Conflict, "the member is not wanted there")),
    }
}

async fn wait_out_leases(office: &Office) -> Infallible {
    let mut ends = BTreeMap::<CutOff, Instant>::new();
    let mut committed = office.committed.subscribe();
    loop {
        // In this order, so that no wait counts from before its event was seen.
        let state = committed.borrow_and_update().clone();
        let now = Instant::now();
        let end = |cut, wait: Duration| {
            let wait = if Bug::IgnoreLeases.is_planted() { Duration::ZERO } else { wait };
            (cut, ends.get(&cut).copied().unwrap_or(now + wait))
        };
        ends = state.cut_off().map(|(cut, it)| end(cut, it.surely_over().as_duration())).collect();
        for (cut, end) in ends.iter_mut().filter(|(_, end)| **end <= now) {
            office.queue.push(Input::LeasesOver(*cut), 0, Asker::Nobody).await;
            *end = now + TELL_AGAIN_AFTER;
        }
        let next = ends.values().min().copied();
        tokio::select! {
            _ = committed.changed() => {}
            () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
        }
    }
}
