//! Listens to clients. It reads and checks each request, so that the deciding loop need not.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use godwit_bus::Incoming;
use godwit_events::api::{
    ApiError, ApplyTenants, Cancel, ClusterStatus, DrainNode, GetPolicy, ListJobs, ListNodes,
    ListTenants, Migrate, MissingBlobs, Operation, Plan, PreemptNode, PutBlob, QuarantineGpu,
    ReadEvents, ReadLog, ReadTop, ReadUsage, ReleaseGpu, RemoveNode, Replay, Resume, Selection,
    SetPolicy, Status, Submit, Suspend, UncordonNode, Why,
};
use godwit_events::limits::{MAX_KEY_BYTES, MAX_REQUEST_BYTES};
use godwit_events::spec::JobSpec;
use godwit_events::tenants::Tenants;
use godwit_events::{Digest, Key, TenantName, subjects};
use godwit_scheduler::{Action, Input};

use super::caller::parse;
use super::release::Asker;
use super::{Caller, Office, Origin};
use crate::reads::{Read, Reads, internal};

pub(super) async fn listen(office: Arc<Office>) -> anyhow::Result<Infallible> {
    const CLOSED: &str = "the bus is closed";
    let bus = &office.coordinator.bus;
    let mut tenants = bus.listen(subjects::all_api(), MAX_REQUEST_BYTES).await?;
    let mut admins = bus.listen(subjects::all_admin(), MAX_REQUEST_BYTES).await?;
    let mut reads = Reads::new(office.clone());
    loop {
        let (incoming, is_admin) = tokio::select! {
            incoming = tenants.next() => (incoming.context(CLOSED)?, false),
            incoming = admins.next() => (incoming.context(CLOSED)?, true),
        };
        let caller = Caller::new(bus, incoming.reply.clone());
        let identify = if is_admin { Origin::of_admin } else { Origin::of_tenant };
        match identify(&incoming.subject) {
            Ok((origin, operation)) => {
                let request = Request { origin, incoming: &incoming };
                route(&office, &mut reads, operation, request, caller).await;
            }
            Err(error) => caller.refuse(error).await,
        }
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
        GetPolicy::NAME => return request.read::<GetPolicy>(reads, caller).await,
        ReadUsage::NAME => return request.read::<ReadUsage>(reads, caller).await,
        ReadTop::NAME => return request.read::<ReadTop>(reads, caller).await,
        ListTenants::NAME => return request.read::<ListTenants>(reads, caller).await,
        Plan::NAME => return request.read::<Plan>(reads, caller).await,
        ReadEvents::NAME => return request.read::<ReadEvents>(reads, caller).await,
        Replay::NAME => return request.read::<Replay>(reads, caller).await,
        ReadLog::NAME => return request.read::<ReadLog>(reads, caller).await,
        PutBlob::NAME => return request.read::<PutBlob>(reads, caller).await,
        MissingBlobs::NAME => return request.read::<MissingBlobs>(reads, caller).await,

        Submit::NAME => request.open().and_then(|request| submission(tenant, request)),
        Cancel::NAME => {
            request.open().and_then(|Cancel(jobs)| control(tenant, Action::Cancel, jobs))
        }
        Suspend::NAME => {
            request.open().and_then(|Suspend(jobs)| control(tenant, Action::Suspend, jobs))
        }
        Resume::NAME => {
            request.open().and_then(|Resume(jobs)| control(tenant, Action::Resume, jobs))
        }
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
    let Input::Submit { tenant, workdir: Some(workdir), .. } = &input else {
        return office.queue.push(input, bytes, Asker::Client(caller, by)).await;
    };
    // Looking in the store takes time, which other requests should not spend waiting.
    let (office, tenant, workdir) = (office.clone(), tenant.clone(), *workdir);
    let check_then_queue =
        async move |caller: Caller| match check_uploaded(&office, &tenant, workdir).await {
            Ok(()) => office.queue.push(input, bytes, Asker::Client(caller, by)).await,
            Err(error) => caller.refuse(error).await,
        };
    reads.run_beside(caller, check_then_queue).await;
}

fn submission(tenant: TenantName, request: Submit) -> Result<Input, ApiError> {
    let Submit { spec, key, request, workdir } = request;
    check_key(key.as_deref())?;
    let key = key.map(Key::User).or(request.map(Key::Request));
    Ok(Input::Submit { tenant, spec: JobSpec::from_value(spec)?, key, workdir })
}

fn control(tenant: TenantName, action: Action, selection: Selection) -> Result<Input, ApiError> {
    check_key(selection.key.as_deref())?;
    Ok(Input::Control { tenant, action, selection })
}

fn check_key(key: Option<&str>) -> Result<(), ApiError> {
    match key.map(str::len) {
        None | Some(1..=MAX_KEY_BYTES) => Ok(()),
        Some(bytes) => {
            Err(ApiError::invalid("key", format!("use 1 to {MAX_KEY_BYTES} bytes, not {bytes}")))
        }
    }
}

async fn check_uploaded(
    office: &Office,
    tenant: &TenantName,
    workdir: Digest,
) -> Result<(), ApiError> {
    let missing = office.store.workdirs().missing(tenant, &[workdir]).await;
    if missing.map_err(internal)?.is_empty() {
        return Ok(());
    }
    let advice = format!("{workdir} is not in the store; upload it with {} first", PutBlob::NAME);
    Err(ApiError::invalid("workdir", advice))
}
