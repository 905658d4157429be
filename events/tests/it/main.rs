//! Tests of the vocabulary: what users write, and what must never change once stored.

mod cloudevents;
mod formats;
mod job_file;
mod messages;
mod shares;
mod tenant_file;
mod units;
