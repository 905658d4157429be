//! The real binary, in real clusters. `cluster` is the harness; the rest are tests by topic.

mod cluster;

mod bad_input;
mod chaos;
mod checkpoints;
mod cloudevents;
mod comforts;
mod commands;
mod containers;
mod cut_off;
mod dev;
mod doctor;
mod drill;
mod elastic;
mod examples;
mod exec;
mod failover;
mod gangs;
mod group;
mod http;
mod job_walls;
mod live;
mod nodes;
mod notices;
mod pytorch;
mod reclaims;
mod regions;
mod settings;
mod shards;
mod sharing;
mod sim;
mod sim_pack;
mod stores;
mod telemetry;
mod tenants;
mod walls;
