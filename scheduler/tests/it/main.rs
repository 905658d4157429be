//! The scheduler, driven as a coordinator and its agents drive it.

mod agent;
mod checks;
mod cluster;
mod commands;
mod elastic;
mod moves;
mod policies;
mod queueing;
mod random;
mod scripts;
mod show;
mod trainer;
mod words;
