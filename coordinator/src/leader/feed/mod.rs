//! CloudEvents out and in.
//!
//! ```text
//! history ──▶ audience ──┬─▶ the feed operation        inbox stream ──┬─▶ mail ─▶ intake
//!                        └─▶ publisher ─▶ streams      requests ──────┘    └────▶ dead letters
//! ```
//!
//! Scheduling waits for nothing here, and no failure here ends a spell as leader. A part that
//! JetStream fails says so, and tries again.

mod audience;
mod health;
mod mail;
mod outlet;
mod publisher;
mod put_off;
mod tags;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use godwit_bus::{Senders, StreamSettings, Streams};

pub(crate) use self::audience::Audience;
pub(crate) use self::health::Health;
pub(crate) use self::tags::Tags;
use super::Office;

/// Before a part that failed tries again.
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn serve(
    office: Arc<Office>,
    settings: StreamSettings,
) -> anyhow::Result<Infallible> {
    let config = &office.coordinator.config;
    let name = format!("godwit {} events", config.name);
    let streams = loop {
        let connected = Streams::connect(&config.servers, &name, settings).await;
        office.streams.report("the link for events", connected.as_ref().err());
        match connected {
            Ok(streams) => break streams,
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    };
    tokio::select! {
        never = publisher::keep_publishing(&office, &streams, settings) => Ok(never),
        never = mail::empty_inbox(&office, &streams, Senders::Tenants) => Ok(never),
        never = mail::empty_inbox(&office, &streams, Senders::Admins) => Ok(never),
        closed = mail::answer_requests(&office, &streams, Senders::Tenants) => closed,
        closed = mail::answer_requests(&office, &streams, Senders::Admins) => closed,
    }
}
