//! Godwit's typed messaging over NATS.
