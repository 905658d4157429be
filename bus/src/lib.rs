//! Godwit's messaging over NATS.
//!
//! [`Bus`] is a connection that carries messages of any size. [`Client`] asks the leader typed
//! questions over it, and keeps asking through a change of leader. [`Identity`] holds the table of
//! who may use which subjects. [`Session`] is the calling end of a command inside a job.
//! [`Streams`] carries CloudEvents, and is all that uses JetStream.

mod authority;
mod client;
mod connection;
mod identity;
mod listener;
mod nearest;
mod parts;
mod relayed;
mod requests;
mod retry;
mod sender;
mod servers;
mod session;
mod streams;
mod transport;

pub use authority::Authority;
pub use client::{CallError, Client};
pub use connection::{Bus, BusError};
pub use identity::{Identity, Permissions};
pub use listener::{Incoming, Listener, Oversized};
pub use retry::Retry;
pub use servers::Servers;
pub use session::Session;
pub use streams::{Feed, Inbox, Letter, Senders, StreamError, StreamSettings, Streams};
pub use transport::{Messages, Transport};
