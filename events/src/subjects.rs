//! NATS subjects. A sender's identity is a token of the subject and never part of the payload,
//! so that the server's publish permissions can vouch for it.

use crate::{AdminName, CoordinatorName, InvalidName, NodeName, TenantName};

const API: &str = "godwit.v1.api";
const ADMIN: &str = "godwit.v1.admin";
const FROM_NODE: &str = "godwit.v1.node";

/// Every tenant's request. Only the leader subscribes.
pub fn all_api() -> String {
    format!("{API}.*.*")
}

/// A tenant's request; see [`crate::api::Operation`].
pub fn api(tenant: &TenantName, operation: &str) -> String {
    format!("{API}.{tenant}.{operation}")
}

/// The tenant and operation of a subject that matched [`all_api`].
pub fn parse_api(subject: &str) -> Result<(TenantName, &str), InvalidName> {
    let (tenant, operation) = last_two(subject);
    Ok((tenant.parse()?, operation))
}

/// Every admin's request. Only the leader subscribes.
pub fn all_admin() -> String {
    format!("{ADMIN}.*.*.*")
}

/// An admin's request, made as `tenant`.
pub fn admin(admin: &AdminName, tenant: &TenantName, operation: &str) -> String {
    format!("{ADMIN}.{admin}.{tenant}.{operation}")
}

/// The admin of a subject that matched [`all_admin`]. [`parse_api`] gives the rest.
pub fn parse_admin(subject: &str) -> Result<AdminName, InvalidName> {
    subject.rsplit('.').nth(2).unwrap_or_default().parse()
}

/// The last token of an agent's [`crate::agent::Join`].
pub const JOIN: &str = "join";
/// The last token of an agent's [`crate::agent::Report`].
pub const REPORT: &str = "report";
/// The last token of an empty request that is answered with [`crate::agent::Probed`].
pub const PROBE: &str = "probe";
/// The last token of a launcher's [`crate::agent::exec::Exec`].
pub const EXEC: &str = "exec";
/// The last token of an agent's [`crate::agent::Renew`].
pub const LEASE: &str = "lease";

/// Every message from an agent. Only the leader subscribes.
pub fn all_from_nodes() -> String {
    format!("{FROM_NODE}.*.*")
}

/// Every agent's reports. Nothing answers those, so an onlooker may subscribe too.
pub fn all_reports() -> String {
    format!("{FROM_NODE}.*.{REPORT}")
}

/// Every step that a launcher takes. Only the leader subscribes.
pub fn all_from_launchers() -> String {
    format!("{FROM_NODE}.*.{EXEC}")
}

/// Every request to renew a member's lease. Only the leader subscribes.
pub fn all_renewals() -> String {
    format!("{FROM_NODE}.*.{LEASE}")
}

/// An agent's message, where `kind` is [`JOIN`] or [`REPORT`].
pub fn from_node(node: &NodeName, kind: &str) -> String {
    format!("{FROM_NODE}.{node}.{kind}")
}

/// The node and kind of a subject that matched [`all_from_nodes`].
pub fn parse_from_node(subject: &str) -> Result<(NodeName, &str), InvalidName> {
    let (node, kind) = last_two(subject);
    Ok((node.parse()?, kind))
}

/// A [`crate::agent::Command`] for one agent.
pub fn commands(node: &NodeName) -> String {
    format!("godwit.v1.agent.{node}.command")
}

/// Every node's commands. [`parse_from_node`] gives the node.
pub fn all_commands() -> String {
    "godwit.v1.agent.*.command".into()
}

/// A [`crate::agent::ReadOutput`] for one agent.
pub fn output(node: &NodeName) -> String {
    format!("godwit.v1.agent.{node}.output")
}

/// A [`crate::agent::exec::Relayed`] for one agent.
pub fn sessions(node: &NodeName) -> String {
    format!("godwit.v1.agent.{node}.exec")
}

/// Raft's own messages for one coordinator.
pub fn raft(to: &CoordinatorName) -> String {
    format!("godwit.v1.raft.{to}")
}

/// Where a coordinator asks whoever leads how it sees the group. No member's name has a `~`.
pub fn raft_leader() -> String {
    "godwit.v1.raft.~leader".into()
}

/// An admin's word to the fault hook of one daemon, whose `role` is `coordinator` or `agent`.
pub fn chaos(admin: &str, role: &str, daemon: &str) -> String {
    format!("godwit.v1.chaos.{admin}.{role}.{daemon}")
}

/// Where each coordinator tells all the others that it is there. No name has an `@`.
pub fn all_coordinators() -> String {
    "godwit.v1.raft.@all".into()
}

/// Answered by every coordinator that has, or had, a group.
pub fn formed_coordinators() -> String {
    "godwit.v1.raft.@formed".into()
}

/// Where the coordinators of a region are asked to copy checkpoints.
pub fn copiers(region: &str) -> String {
    format!("godwit.v1.raft.~copy-{region}")
}

fn last_two(subject: &str) -> (&str, &str) {
    let mut tokens = subject.rsplit('.');
    let last = tokens.next().unwrap_or_default();
    (tokens.next().unwrap_or_default(), last)
}
