//! Jobs that resize live.
