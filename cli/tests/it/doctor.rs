//! `godwit doctor`.
