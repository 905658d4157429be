//! Tests of the store, on real folders.

mod checkpoints;
mod fixture;
mod history;
mod logs;
mod store;
mod workdirs;
