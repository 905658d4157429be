//! Coordinators in this process, on a real nats-server, with agents that follow a script.

mod agent;
mod bad_input;
mod cluster;
mod feed;
mod group;
mod history;
mod jobs;
mod load;
mod log_editor;
#[path = "../../../bus/tests/it/nats.rs"]
mod nats;
mod nodes;
mod overview;
mod replication;
