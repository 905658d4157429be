//! Godwit's replicated coordinator.
