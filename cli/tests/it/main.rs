//! The real binary, in real clusters. `cluster` is the harness; the rest are tests by topic.

mod cluster;

mod bad_input;
mod checkpoints;
mod commands;
mod dev;
mod elastic;
mod examples;
mod failover;
mod gangs;
mod nodes;
mod reclaims;
mod settings;
mod shards;
mod sim;
