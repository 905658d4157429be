//! Godwit's node agent: devices, job supervision and checkpoints.
