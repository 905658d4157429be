//! `godwit exec` and interactive jobs.
