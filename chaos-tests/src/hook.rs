//! What an admin asks of a daemon that was started with `--allow-chaos`, and its answer.

use godwit_events::Timestamp;
use godwit_events::units::Span;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The longest that a daemon lets any one fault last.
pub const LONGEST_FAULT: Span = Span::from_secs(600);

/// It is answered with a [`godwit_events::api::Reply`] that holds a [`Standing`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    pub order: Option<Order>,
}

/// Safe to repeat: it acts once, and only on the life that it names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub id: Uuid,
    pub life: Uuid,
    pub effect: Effect,
    /// After this the daemon undoes it, whether or not anybody is still there to ask.
    pub lasting: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Kill,
    Pause,
    Restart,
    Partition(Direction),
    /// Each way.
    Delay(Span),
    FullDisk,
    ClockJump {
        millis: i64,
    },
    StoreOutage,
    Reclaim {
        notice: Span,
    },
}

/// The traffic that is held, as the daemon sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Both,
    In,
    Out,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// New at each start of the daemon.
    pub life: Uuid,
    pub region: Option<String>,
    /// By the daemon's clock.
    pub now: Timestamp,
    /// The newest fault of this life.
    pub fault: Option<Course>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    pub id: Uuid,
    /// Set once it is undone: how many bytes, calls or milliseconds it cost the daemon.
    pub toll: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Coordinator,
    Agent,
    /// It has no hook.
    Nats,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Coordinator => "coordinator",
            Self::Agent => "agent",
            Self::Nats => "nats",
        }
    }
}
