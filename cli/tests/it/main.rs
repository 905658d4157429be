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
mod job_walls;
mod nodes;
mod reclaims;
mod settings;
mod shards;
mod sharing;
mod sim;
mod sim_pack;
mod tenants;
mod walls;
