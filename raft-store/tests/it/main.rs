//! The store on a real file system, through its public interface.

mod damage;
mod fixture;
mod golden;
mod log;
mod processes;
mod snapshots;
