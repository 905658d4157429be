//! Godwit's checkpoints, logs, workdirs and history in an object store.
