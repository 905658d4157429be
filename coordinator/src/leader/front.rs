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
use super::{Caller, Office};
use crate::reads::{Reads, internal};

pub(super) async fn listen(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let bus = &office.coordinator.bus;
    let mut requests = bus.listen(subjects::all_api(), MAX_REQUEST_BYTES).await?;
    let mut reads = Reads::new(office.clone());
    loop {
        let incoming = requests.next().await.context("the bus is closed")?;
        let caller = Caller::new(bus, incoming.reply.clone());
        match subjects::parse_api(&incoming.subject) {
            Ok((tenant, operation)) => {
                route(&office, &mut reads, tenant, operation, &incoming, caller).await;
            }
            Err(error) => caller.refuse(ApiError::invalid("tenant", error.to_string())).await,
        }
    }
}

async fn route(
    office: &Arc<Office>,
    reads: &mut Reads,
    tenant: TenantName,
    operation: &str,
    Incoming { payload, .. }: &Incoming,
    caller: Caller,
) {
    let input = match operation {
        Status::NAME => return reads.ask::<Status>(tenant, parse(payload), caller).await,
        ListJobs::NAME => return reads.ask::<ListJobs>(tenant, parse(payload), caller).await,
        Why::NAME => return reads.ask::<Why>(tenant, parse(payload), caller).await,
        ListNodes::NAME => return reads.ask::<ListNodes>(tenant, parse(payload), caller).await,
        ClusterStatus::NAME => {
            return reads.ask::<ClusterStatus>(tenant, parse(payload), caller).await;
        }
        GetPolicy::NAME => return reads.ask::<GetPolicy>(tenant, parse(payload), caller).await,
        ReadUsage::NAME => return reads.ask::<ReadUsage>(tenant, parse(payload), caller).await,
        ReadTop::NAME => return reads.ask::<ReadTop>(tenant, parse(payload), caller).await,
        ListTenants::NAME => return reads.ask::<ListTenants>(tenant, parse(payload), caller).await,
        Plan::NAME => return reads.ask::<Plan>(tenant, parse(payload), caller).await,
        ReadEvents::NAME => return reads.ask::<ReadEvents>(tenant, parse(payload), caller).await,
        Replay::NAME => return reads.ask::<Replay>(tenant, parse(payload), caller).await,
        ReadLog::NAME => return reads.ask::<ReadLog>(tenant, parse(payload), caller).await,
        PutBlob::NAME => return reads.ask::<PutBlob>(tenant, parse(payload), caller).await,
        MissingBlobs::NAME => {
            return reads.ask::<MissingBlobs>(tenant, parse(payload), caller).await;
        }

        Submit::NAME => parse(payload).and_then(|request| submission(tenant, request)),
        Cancel::NAME => parse(payload).and_then(|jobs| control(tenant, Action::Cancel, jobs)),
        Suspend::NAME => parse(payload).and_then(|jobs| control(tenant, Action::Suspend, jobs)),
        Resume::NAME => parse(payload).and_then(|jobs| control(tenant, Action::Resume, jobs)),
        Migrate::NAME => parse(payload).map(|request| Input::Migrate { tenant, request }),
        SetPolicy::NAME => parse(payload).map(Input::AdjustPolicy),
        DrainNode::NAME => {
            parse(payload).map(|DrainNode { node, within }| Input::Drain { node, within })
        }
        PreemptNode::NAME => {
            parse(payload).map(|PreemptNode { node, within }| Input::Notice { node, within })
        }
        UncordonNode::NAME => parse(payload).map(|UncordonNode { node }| Input::Uncordon(node)),
        RemoveNode::NAME => parse(payload).map(|RemoveNode { node }| Input::RemoveNode(node)),
        QuarantineGpu::NAME => parse(payload).map(Input::Quarantine),
        ReleaseGpu::NAME => parse(payload).map(Input::Release),
        ApplyTenants::NAME => parse(payload).and_then(|ApplyTenants { file, dry_run }| {
            Ok(Input::SetTenants { tenants: Tenants::from_value(file)?, dry_run })
        }),
        unknown => Err(ApiError::invalid(
            "operation",
            format!("{unknown:?} is unknown to Godwit {}", env!("CARGO_PKG_VERSION")),
        )),
    };
    let bytes = payload.as_ref().map_or(0, |payload| payload.len());
    let input = match input {
        Ok(input) => input,
        Err(error) => return caller.refuse(error).await,
    };
    let Input::Submit { tenant, workdir: Some(workdir), .. } = &input else {
        return office.queue.push(input, bytes, Asker::Client(caller)).await;
    };
    // Looking in the store takes time, which other requests should not spend waiting.
    let (office, tenant, workdir) = (office.clone(), tenant.clone(), *workdir);
    let check_then_queue =
        async move |caller: Caller| match check_uploaded(&office, &tenant, workdir).await {
            Ok(()) => office.queue.push(input, bytes, Asker::Client(caller)).await,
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
