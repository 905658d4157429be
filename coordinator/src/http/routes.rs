//! Every route. A plain one is an operation of the bus, whose fields the path and the query give.

use axum::http::Method;
use godwit_events::api::{
    AddCoordinator, Cancel, ClusterStatus, DrainNode, GetPolicy, InspectJob, ListCheckpoints,
    ListJobs, ListNodes, ListTenants, Migrate, PreemptNode, QuarantineGpu, ReadOverview, ReadTop,
    ReadUsage, ReleaseGpu, RemoveCoordinator, RemoveNode, Replay, Resume, Save, SearchJobs,
    SetPolicy, Status, Suspend, SuspendNow, TransferLeader, UncordonNode, Why,
};

use super::endpoint::Api;
use super::{checkpoints, events, inbox, jobs, logs, tenants, tokens, workdirs};

pub(super) const GET: Method = Method::GET;
pub(super) const POST: Method = Method::POST;
pub(super) const PUT: Method = Method::PUT;
const PATCH: Method = Method::PATCH;
pub(super) const DELETE: Method = Method::DELETE;

#[rustfmt::skip]
pub(super) fn all() -> Api {
    let mut api = Api::new();

    jobs::add_to(&mut api);
    api.plain::<ListJobs>(GET, "/v1/jobs", "List jobs, a page at a time");
    api.plain::<SearchJobs>(GET, "/v1/search", "Search jobs, newest first, now or in the past");
    api.plain::<Status>(GET, "/v1/jobs/{job}", "Show a job, or wait for it to change");
    api.plain::<Why>(GET, "/v1/jobs/{job}/why", "Explain why a job waits");
    api.plain::<InspectJob>(GET, "/v1/jobs/{job}/inspect", "Show a job and why it waits, now or in the past");
    api.plain::<ListCheckpoints>(GET, "/v1/jobs/{job}/checkpoints", "List a job's checkpoints");
    api.plain::<Migrate>(POST, "/v1/jobs/{job}/migrate", "Move a running job to other nodes");
    api.plain::<Cancel>(POST, "/v1/cancel", "Cancel jobs by id, label or key");
    api.plain::<Suspend>(POST, "/v1/suspend", "Suspend jobs by id, label or key");
    api.plain::<Resume>(POST, "/v1/resume", "Resume jobs by id, label or key");
    api.plain::<SuspendNow>(POST, "/v1/suspend-now", "Stop jobs unsaved, by id, label or key");
    api.plain::<Save>(POST, "/v1/save", "Have jobs save, by id, label or key");
    logs::add_to(&mut api);
    checkpoints::add_to(&mut api);
    workdirs::add_to(&mut api);
    events::add_to(&mut api);
    inbox::add_to(&mut api);

    api.plain::<ListNodes>(GET, "/v1/nodes", "List the nodes");
    api.plain::<RemoveNode>(DELETE, "/v1/nodes/{node}", "Forget a node that is gone");
    api.plain::<DrainNode>(POST, "/v1/nodes/{node}/drain", "Move work off a node");
    api.plain::<PreemptNode>(POST, "/v1/nodes/{node}/preempt", "Announce a node's reclaim");
    api.plain::<UncordonNode>(POST, "/v1/nodes/{node}/uncordon", "Let a node take work again");
    api.plain::<QuarantineGpu>(POST, "/v1/nodes/{node}/gpus/{gpu}/quarantine", "Move work off a GPU");
    api.plain::<ReleaseGpu>(POST, "/v1/nodes/{node}/gpus/{gpu}/release", "Let a GPU take work again");

    api.plain::<ListTenants>(GET, "/v1/tenants", "List the tenants, with their shares");
    tenants::add_to(&mut api);
    api.plain::<GetPolicy>(GET, "/v1/policy", "Show the scheduling policy");
    api.plain::<SetPolicy>(PATCH, "/v1/policy", "Change the policy or its settings");
    api.plain::<ReadUsage>(GET, "/v1/usage", "Report GPU-time");
    api.plain::<ReadTop>(GET, "/v1/top", "Show how hard running jobs work their GPUs");
    api.plain::<ReadOverview>(GET, "/v1/overview", "Show who has which GPU, and the queue, now or in the past");
    api.plain::<Replay>(GET, "/v1/replay", "Show the cluster as it was");
    api.plain::<ClusterStatus>(GET, "/v1/cluster", "Show the coordinators and the totals");
    api.plain::<AddCoordinator>(PUT, "/v1/cluster/coordinators/{name}", "Add a coordinator to the group");
    api.plain::<RemoveCoordinator>(DELETE, "/v1/cluster/coordinators/{name}", "Remove a coordinator");
    api.plain::<TransferLeader>(POST, "/v1/cluster/transfer-leader", "Have another coordinator lead");
    tokens::add_to(&mut api);

    api
}
