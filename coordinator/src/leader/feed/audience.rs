//! Who is told of which events, and how much.

use std::fmt;

use godwit_events::feed::{FeedEvent, JobTag, Timeline};
use godwit_events::{Actor, Event, Record, TenantName};

use crate::reads::kin_of;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Audience {
    Admins,
    Tenant(TenantName),
}

impl Audience {
    pub(super) fn tenant(&self) -> Option<&TenantName> {
        match self {
            Self::Admins => None,
            Self::Tenant(tenant) => Some(tenant),
        }
    }

    /// `tag` is that of the event's job.
    pub(crate) fn tell(
        &self,
        timeline: Timeline,
        record: Record<'_>,
        tag: Option<&JobTag>,
    ) -> Option<FeedEvent> {
        let Self::Tenant(tenant) = self else { return Some(FeedEvent::new(timeline, record, tag)) };
        let is_its_business = match tag.map(|tag| &tag.tenant).or(record.event.tenant()) {
            Some(owner) => owner == tenant,
            None => is_public(record.event),
        };
        let by = record.by.filter(|by| !matches!(by, Actor::Tenant(other) if other != tenant));
        is_its_business.then(|| match record.event {
            Event::TenantsSet { tenants } => {
                let event = &Event::TenantsSet { tenants: kin_of(tenant, tenants).into() };
                FeedEvent::new(timeline, Record { by, event, ..record }, tag)
            }
            _ => FeedEvent::new(timeline, Record { by, ..record }, tag),
        })
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admins => f.write_str("the admins' feed"),
            Self::Tenant(tenant) => write!(f, "the feed of {tenant}"),
        }
    }
}

/// A kind of event that is nobody's own is hidden from tenants until it is listed here.
fn is_public(event: &Event) -> bool {
    let is_about_cluster = matches!(
        event,
        Event::ClusterFormed { .. }
            | Event::ClusterRestored { .. }
            | Event::StoreReached { .. }
            | Event::StoreLost { .. }
            | Event::StoreEmptied { .. }
            | Event::PolicySet { .. }
            | Event::TenantsSet { .. }
    );
    is_about_cluster || (event.node().is_some() && event.job().is_none())
}
