//! Durable log, vote and snapshot storage for openraft.
