//! Godwit's messaging over NATS.
//!
//! [`Bus`] is a connection that carries messages of any size. [`Client`] asks the leader typed
//! questions over it, and keeps asking through a change of leader.

mod client;
mod connection;
mod parts;
mod requests;
mod retry;

pub use client::{CallError, Client};
pub use connection::{Bus, BusError, Incoming, Listener, Oversized, Servers};
pub use retry::Retry;
