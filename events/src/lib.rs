//! Godwit's vocabulary: ids, job specs, events, messages and their encodings.
