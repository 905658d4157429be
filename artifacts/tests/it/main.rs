//! Tests of the store, on real folders.

mod checkpoints;
mod credentials;
mod fences;
mod fixture;
mod history;
mod logs;
mod regions;
mod store;
mod workdirs;
