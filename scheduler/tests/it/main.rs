//! The scheduler, driven as a coordinator and its agents drive it.

mod agent;
mod census;
mod checks;
mod cluster;
mod commands;
mod elastic;
mod kubernetes;
mod large;
mod moves;
mod policies;
mod queueing;
mod quotas;
mod random;
mod scripts;
mod sharing;
mod show;
mod stores;
mod trainer;
mod words;
