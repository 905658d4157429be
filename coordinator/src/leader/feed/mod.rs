//! History as CloudEvents. The read operation and the JetStream streams both take it from here.

mod audience;
mod health;
mod tags;

pub(crate) use self::audience::Audience;
pub(crate) use self::health::Health;
pub(crate) use self::tags::Tags;
