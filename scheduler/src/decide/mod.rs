//! From inputs to events. Each file tells one story, as methods of [`crate::Draft`].

mod checkpoint;
mod control;
mod cordon;
mod finish;
mod forget;
mod gpu_health;
mod live;
mod membership;
mod policy;
mod report;
mod settle;
mod stall;
mod stop;
mod submit;
mod tenants;
mod timers;
mod warning;
