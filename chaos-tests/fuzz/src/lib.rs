//! Feeds any bytes to what Godwit reads, and checks more than that nothing panics: what is accepted
//! must read back equal, and a leader must be able to act on it.
//!
//! `./x fuzz` searches with libFuzzer. What it finds goes in `found/TARGET/`, which the tests replay.

mod cluster;
mod folders;
mod messages;
mod raft_log;
mod stored;
mod typed;

/// One reader.
pub struct Target {
    pub name: &'static str,
    /// Says whether the input was accepted, and panics if anything is amiss.
    pub try_input: fn(&[u8]) -> bool,
    /// Good inputs to start from. They are made afresh, so that a new format cannot outdate them.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 15] = [
    typed::JOB_FILE,
    typed::TENANT_FILE,
    typed::SCENARIO,
    typed::WORD,
    messages::CLOUD_EVENT,
    messages::POLICY,
    messages::JOIN,
    messages::REPORT,
    stored::BATCH,
    stored::SNAPSHOT,
    stored::OUTPUT,
    stored::BACKUP,
    raft_log::SEGMENT,
    folders::MANIFEST,
    folders::TAR,
];

/// In memory if it can be, since the readers that need one sync what they write.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("there is a /tmp")
}

fn bytes_of(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}
