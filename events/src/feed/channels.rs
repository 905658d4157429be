//! The NATS subjects and JetStream streams of CloudEvents. Without a tenant, one is the admins'.
//!
//! Each tenant has streams of its own, because NATS grants rights by a stream's name, and whoever
//! may read a stream can take messages from any of its consumers.

use crate::{AdminName, TenantName};

/// Events are published under this to be kept until a leader has taken them up.
pub const INBOX: &str = "godwit.v1.inbox";
/// Events are published under this by a sender that waits for the outcome.
pub const REQUEST: &str = "godwit.v1.request";
pub const INBOX_STREAM: &str = "GODWIT_INBOX";
/// What every tenant's feed stream is named, before the tenant.
pub const FEED_STREAM_PREFIX: &str = "GODWIT_FEED_";
/// A header of each message in a feed: a cursor that it follows with no event missing between.
pub const AFTER_HEADER: &str = "Godwit-After";

/// The tenant and any admin in a subject such as `godwit.v1.inbox.TENANT.ADMIN`.
pub fn sender(prefix: &str, subject: &str) -> Option<(TenantName, Option<AdminName>)> {
    let names = subject.strip_prefix(prefix)?.strip_prefix('.')?;
    Some(match names.split_once('.') {
        Some((tenant, admin)) => (tenant.parse().ok()?, Some(admin.parse().ok()?)),
        None => (names.parse().ok()?, None),
    })
}

pub fn feed_stream(tenant: Option<&TenantName>) -> String {
    tenant.map_or("GODWIT_FEED".into(), |tenant| format!("{FEED_STREAM_PREFIX}{tenant}"))
}

/// An event's subject is this, and then its type without `godwit.v1`.
pub fn feed(tenant: Option<&TenantName>) -> String {
    tenant.map_or("godwit.v1.admin-feed".into(), |tenant| format!("godwit.v1.feed.{tenant}"))
}

pub fn dead_letter_stream(tenant: Option<&TenantName>) -> String {
    tenant.map_or("GODWIT_DEAD".into(), |tenant| format!("GODWIT_DEAD_{tenant}"))
}

pub fn dead_letters(tenant: Option<&TenantName>) -> String {
    tenant.map_or("godwit.v1.admin-dead".into(), |tenant| format!("godwit.v1.dead.{tenant}"))
}
