//! Listens to clients. It reads and checks each request, so that the deciding loop need not.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use godwit_bus::Incoming;
use godwit_events::agent::exec::Exec;
use godwit_events::api::{
    AddCoordinator, ApiError, ApplyTenants, Cancel, ClusterStatus, DrainNode, GetPolicy,
    InspectJob, IssueToken, ListCheckpoints, ListJobs, ListNodes, ListTenants, ListTokens, Migrate,
    MissingBlobs, Operation, Plan, PreemptNode, PutBlob, QuarantineGpu, ReadBackup, ReadCheckpoint,
    ReadEvents, ReadFeed, ReadLog, ReadOverview, ReadStreams, ReadTop, ReadUsage, ReleaseGpu,
    RemoveCoordinator, RemoveNode, Replay, Resume, RevokeToken, Save, SearchJobs, Selection,
    SendEvent, SetPolicy, Status, Submit, Suspend, SuspendNow, TransferLeader, UncordonNode,
    Verify, Why,
};
use godwit_events::inbox::RequestEvent;
use godwit_events::limits::{MAX_KEY_BYTES, MAX_REQUEST_BYTES};
use godwit_events::tenants::Tenants;
use godwit_events::{TenantName, subjects};
use godwit_scheduler::{Action, Input};

use super::caller::parse;
use super::cloudevents::understand;
use super::fairness::{FairQueue, too_busy};
use super::release::Asker;
use super::submission::{needs_store, submission};
use super::{Caller, Office, Origin};
use crate::now;
use crate::reads::{Read, Reads};

/// Requests that may wait to be read.
const UNREAD: usize = 32_768;
/// Taking a message costs far less than reading it, so a flood is met where senders are told apart.
const TAKEN_FOR_EACH_READ: usize = 256;

#[derive(Clone, Copy)]
enum Door {
    Tenants,
    Admins,
    Launchers,
}

pub(super) async fn listen(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let bus = &office.coordinator.bus;
    let mut tenants = bus.listen(subjects::all_api(), MAX_REQUEST_BYTES).await?;
    let mut admins = bus.listen(subjects::all_admin(), MAX_REQUEST_BYTES).await?;
    let mut launchers = bus.listen(subjects::all_from_launchers(), MAX_REQUEST_BYTES).await?;
    let (mut reads, mut unread) = (Reads::new(office.clone()), FairQueue::new(UNREAD));
    loop {
        for _ in 0..TAKEN_FOR_EACH_READ {
            let next = async {
                tokio::select! {
                    incoming = tenants.next() => (incoming, Door::Tenants),
                    incoming = admins.next() => (incoming, Door::Admins),
                    incoming = launchers.next() => (incoming, Door::Launchers),
                }
            };
            let next = if unread.places() == 0 { Some(next.await) } else { next.now_or_never() };
            let Some((incoming, door)) = next else { break };
            let incoming = incoming.context("the bus is closed")?;
            let sender = incoming.subject.rsplit_once('.').unwrap_or_default().0.to_owned();
            let bytes = incoming.payload.as_ref().map_or(0, |payload| payload.len());
            let caller = Caller::new(bus, incoming.reply.clone());
            if let Some((.., caller)) = unread.push(sender, bytes, (incoming, door, caller)) {
                caller.refuse(too_busy()).await;
            }
        }
        match unread.pop() {
            Some((incoming, Door::Launchers, caller)) => {
                hear_launcher(&mut reads, incoming, caller).await
            }
            Some((incoming, door, caller)) => {
                hear(&office, &mut reads, incoming, door, caller).await
            }
            None => {}
        }
        tokio::task::consume_budget().await;
    }
}

async fn hear(
    office: &Arc<Office>,
    reads: &mut Reads,
    incoming: Incoming,
    door: Door,
    caller: Caller,
) {
    // JetStream sends empty answers to any subject that a tenant names, and those read as `{}`.
    if incoming.reply.is_none() && incoming.payload.as_ref().is_ok_and(|it| it.is_empty()) {
        return;
    }
    let identify = if matches!(door, Door::Admins) { Origin::of_admin } else { Origin::of_tenant };
    match identify(&incoming.subject) {
        Ok((origin, operation)) => {
            let request = Request { origin, incoming: &incoming };
            let caller = caller.timed(office.coordinator.telemetry.timings.request(operation));
            route(office, reads, operation, request, caller).await;
        }
        Err(error) => caller.refuse(error).await,
    }
}

async fn hear_launcher(reads: &mut Reads, incoming: Incoming, caller: Caller) {
    let node = subjects::parse_from_node(&incoming.subject)
        .map_err(|error| ApiError::invalid("node", error.to_string()));
    match node.and_then(|(node, _)| Ok((node, parse(&incoming.payload)?))) {
        Ok((node, step)) => reads.relay(node, step, caller).await,
        Err(error) => caller.refuse(error).await,
    }
}

struct Request<'a> {
    origin: Origin,
    incoming: &'a Incoming,
}

impl Request<'_> {
    /// The only way to a request's contents, so that no operation can miss the check.
    fn open<O: Operation>(&self) -> Result<O, ApiError> {
        self.origin.allow(parse(&self.incoming.payload)?)
    }

    async fn read<R: Read>(self, reads: &mut Reads, caller: Caller) {
        match self.open::<R>() {
            Ok(read) => reads.ask(self.origin, read, caller).await,
            Err(error) => caller.refuse(error).await,
        }
    }
}

async fn route(
    office: &Arc<Office>,
    reads: &mut Reads,
    operation: &str,
    request: Request<'_>,
    caller: Caller,
) {
    let Origin { tenant, by } = request.origin.clone();
    let input = match operation {
        Status::NAME => return request.read::<Status>(reads, caller).await,
        ListJobs::NAME => return request.read::<ListJobs>(reads, caller).await,
        Why::NAME => return request.read::<Why>(reads, caller).await,
        ListNodes::NAME => return request.read::<ListNodes>(reads, caller).await,
        ClusterStatus::NAME => return request.read::<ClusterStatus>(reads, caller).await,
        AddCoordinator::NAME => return request.read::<AddCoordinator>(reads, caller).await,
        RemoveCoordinator::NAME => return request.read::<RemoveCoordinator>(reads, caller).await,
        TransferLeader::NAME => return request.read::<TransferLeader>(reads, caller).await,
        ReadBackup::NAME => return request.read::<ReadBackup>(reads, caller).await,
        Verify::NAME => return request.read::<Verify>(reads, caller).await,
        GetPolicy::NAME => return request.read::<GetPolicy>(reads, caller).await,
        ReadUsage::NAME => return request.read::<ReadUsage>(reads, caller).await,
        ReadTop::NAME => return request.read::<ReadTop>(reads, caller).await,
        ListTenants::NAME => return request.read::<ListTenants>(reads, caller).await,
        ListTokens::NAME => return request.read::<ListTokens>(reads, caller).await,
        Plan::NAME => return request.read::<Plan>(reads, caller).await,
        ReadEvents::NAME => return request.read::<ReadEvents>(reads, caller).await,
        ReadFeed::NAME => return request.read::<ReadFeed>(reads, caller).await,
        ReadStreams::NAME => return request.read::<ReadStreams>(reads, caller).await,
        Replay::NAME => return request.read::<Replay>(reads, caller).await,
        ReadOverview::NAME => return request.read::<ReadOverview>(reads, caller).await,
        SearchJobs::NAME => return request.read::<SearchJobs>(reads, caller).await,
        InspectJob::NAME => return request.read::<InspectJob>(reads, caller).await,
        ReadLog::NAME => return request.read::<ReadLog>(reads, caller).await,
        Exec::NAME => return request.read::<Exec>(reads, caller).await,
        PutBlob::NAME => return request.read::<PutBlob>(reads, caller).await,
        MissingBlobs::NAME => return request.read::<MissingBlobs>(reads, caller).await,
        ListCheckpoints::NAME => return request.read::<ListCheckpoints>(reads, caller).await,
        ReadCheckpoint::NAME => return request.read::<ReadCheckpoint>(reads, caller).await,

        Submit::NAME => request.open().and_then(|request| submission(tenant, request)),
        SendEvent::NAME => request.open().and_then(|SendEvent(event)| {
            let requested = understand(&request.origin, RequestEvent::read(event)?, now());
            Ok(Input::Requested(requested.into()))
        }),
        Cancel::NAME => {
            request.open().and_then(|Cancel(jobs)| control(tenant, Action::Cancel, jobs))
        }
        Suspend::NAME => {
            request.open().and_then(|Suspend(jobs)| control(tenant, Action::Suspend, jobs))
        }
        Resume::NAME => {
            request.open().and_then(|Resume(jobs)| control(tenant, Action::Resume, jobs))
        }
        SuspendNow::NAME => {
            request.open().and_then(|SuspendNow(jobs)| control(tenant, Action::SuspendNow, jobs))
        }
        Save::NAME => request.open().and_then(|Save(jobs)| control(tenant, Action::Save, jobs)),
        Migrate::NAME => request.open().map(|request| Input::Migrate { tenant, request }),
        SetPolicy::NAME => request.open().map(Input::AdjustPolicy),
        DrainNode::NAME => {
            request.open().map(|DrainNode { node, within }| Input::Drain { node, within })
        }
        PreemptNode::NAME => {
            request.open().map(|PreemptNode { node, within }| Input::Notice { node, within })
        }
        UncordonNode::NAME => request.open().map(|UncordonNode { node }| Input::Uncordon(node)),
        RemoveNode::NAME => request.open().map(|RemoveNode { node }| Input::RemoveNode(node)),
        QuarantineGpu::NAME => request.open().map(Input::Quarantine),
        ReleaseGpu::NAME => request.open().map(Input::Release),
        IssueToken::NAME => request.open().map(Input::IssueToken),
        RevokeToken::NAME => request.open().map(|RevokeToken { name }| Input::RevokeToken(name)),
        ApplyTenants::NAME => request.open().and_then(|ApplyTenants { file, dry_run }| {
            Ok(Input::SetTenants { tenants: Tenants::from_value(file)?, dry_run })
        }),
        unknown => Err(ApiError::invalid(
            "operation",
            format!("{unknown:?} is unknown to Godwit {}", env!("CARGO_PKG_VERSION")),
        )),
    };
    let bytes = request.incoming.payload.as_ref().map_or(0, |payload| payload.len());
    let input = match input {
        Ok(input) => input,
        Err(error) => return caller.refuse(error).await,
    };
    if !needs_store(&input) {
        return office.queue.push(input, bytes, Asker::Client(caller, by)).await;
    }
    // Looking in the store takes time, which other requests should not spend waiting.
    let (office, sender) = (office.clone(), by.clone());
    let check_then_queue = async move |caller: Caller| match office.vet(input).await {
        Ok(input) => office.queue.push(input, bytes, Asker::Client(caller, by)).await,
        Err(error) => caller.refuse(error).await,
    };
    reads.run_beside(sender, caller, check_then_queue).await;
}

pub(super) fn control(
    tenant: TenantName,
    action: Action,
    selection: Selection,
) -> Result<Input, ApiError> {
    check_key(selection.key.as_deref())?;
    Ok(Input::Control { tenant, action, selection })
}

pub(super) fn check_key(key: Option<&str>) -> Result<(), ApiError> {
    match key.map(str::len) {
        None | Some(1..=MAX_KEY_BYTES) => Ok(()),
        Some(bytes) => {
            Err(ApiError::invalid("key", format!("use 1 to {MAX_KEY_BYTES} bytes, not {bytes}")))
        }
    }
}
