//! What the bridge tells an object's owner, as Kubernetes events.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::bridge::Bridge;
use crate::cluster::{Object, View};

/// A reason to wait has figures in it, which may change at every look.
const BETWEEN_WAITS: Duration = Duration::from_secs(10);
/// Kubernetes forgets an event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(1800);
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Admitted,
    NotHonoured,
    Refused,
    Waiting,
    Bound,
    Resized,
    Stopping,
    RolledBack,
    Cancelled,
    Failed,
}

pub(super) struct Events {
    bridge: Arc<Bridge>,
    /// The last of each object, by uid.
    said: HashMap<String, (Reason, String, Instant)>,
}

impl Events {
    pub(super) fn new(bridge: &Arc<Bridge>) -> Self {
        Self { bridge: Arc::clone(bridge), said: HashMap::new() }
    }

    /// Says nothing that it has just said.
    pub(super) async fn say(&mut self, object: &Object, reason: Reason, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let is_said = |(before, text, at): &(Reason, String, Instant)| {
            let pause = match reason {
                _ if *text == message => REPEAT_AFTER,
                Reason::Waiting => BETWEEN_WAITS,
                _ => Duration::ZERO,
            };
            *before == reason && at.elapsed() < pause
        };
        if self.said.get(&object.uid).is_some_and(is_said) {
            return;
        }
        tracing::info!("{object}: {reason:?}: {}", message.escape_debug());
        let is_warning = matches!(
            reason,
            Reason::NotHonoured | Reason::Refused | Reason::RolledBack | Reason::Failed
        );
        if let Err(trouble) =
            self.bridge.server.record(object, is_warning, &format!("{reason:?}"), &message).await
        {
            tracing::warn!("cannot record an event for {object}: {trouble}");
        }
        self.said.insert(object.uid.clone(), (reason, message, Instant::now()));
    }

    pub(super) fn forget_the_deleted(&mut self, view: &View) {
        self.said.retain(|uid, _| view.objects.contains_key(uid));
    }
}
