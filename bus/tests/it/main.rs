//! Tests of the bus, each against its own nats-server on a free loopback port.

mod calls;
mod connection;
mod nats;
mod server;
mod streams;
