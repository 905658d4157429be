//! Coordinators in this process, on a real nats-server, with agents that follow a script.

mod agent;
mod bad_input;
mod cluster;
mod history;
mod jobs;
#[path = "../../../bus/tests/it/nats.rs"]
mod nats;
mod nodes;
mod overview;
mod replication;
