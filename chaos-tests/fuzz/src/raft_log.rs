//! A segment of the Raft log, with its checksums made good so that its records are read too.

use std::{fs, io};

use godwit_raft_store::{Application, Codec, Frozen, Options, Store};
use openraft::RaftLogReader;
use openraft::storage::RaftLogStorage;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Target, folders, scratch};

const HEADER_BYTES: usize = 12;
const FRAME_HEAD_BYTES: usize = 24;

pub(crate) const SEGMENT: Target = Target {
    name: "raft-log",
    try_input: |bytes| {
        let folder = scratch();
        fs::create_dir(folder.path().join("log")).unwrap();
        fs::write(folder.path().join(format!("log/{:020}.wal", 0)), sealed(bytes)).unwrap();
        let read = || {
            let mut store =
                Store::<Types, Json, Idle>::open(folder.path(), Options::default(), Idle).ok()?;
            Some(folders::block_on(async {
                let mut reader = store.log.get_log_reader().await;
                (reader.read_vote().await.ok(), reader.try_get_log_entries(..).await.ok())
            }))
        };
        let first = read();
        assert_eq!(read(), first, "opening the log changed what it holds");
        first.is_some()
    },
    seeds: || {
        let entry = |index: u64| {
            let id = format!(r#"{{"leader_id": {{"term": 1, "node_id": 1}}, "index": {index}}}"#);
            record(1, index, &format!(r#"{{"log_id": {id}, "payload": {{"Normal": "a"}}}}"#))
        };
        let vote = record(2, 0, r#"{"leader_id": {"term": 1, "node_id": 1}, "committed": true}"#);
        // No purge, which is read like the rest and then refused for want of a snapshot.
        let truncate = record(3, 2, "");
        let bodies = [vote, [entry(0), entry(1), entry(2)].concat(), truncate];
        let frames = (0_u64..).zip(bodies).flat_map(|(number, body)| {
            [&number.to_le_bytes()[..], &(body.len() as u64).to_le_bytes(), &[0; 8], &body].concat()
        });
        vec![b"GDWT-WAL\x01\0\0\0".iter().copied().chain(frames).collect()]
    },
};

fn record(kind: u8, index: u64, payload: &str) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&[kind][..], &index.to_le_bytes(), &length, payload.as_bytes()].concat()
}

/// Fills in the checksums that are zero. Any other value stays, and so stands for damage.
fn sealed(bytes: &[u8]) -> Vec<u8> {
    let mut file = bytes.to_vec();
    let mut rest = file.get_mut(HEADER_BYTES..).unwrap_or_default();
    while let Some(head) = rest.split_off_mut(..FRAME_HEAD_BYTES) {
        let length = usize::from_le_bytes(head[8..16].try_into().unwrap());
        let Some(body) = rest.split_off_mut(..length) else { break };
        if head[16..] == [0; 8] {
            head[16..20].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
            let of_head = crc32fast::hash(&head[..20]);
            head[20..].copy_from_slice(&of_head.to_le_bytes());
        }
    }
    file
}

openraft::declare_raft_types!(Types: D = String, R = ());

struct Json;

impl Codec for Json {
    fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

/// Nothing is applied.
struct Idle;

impl Application<Types> for Idle {
    type Frozen = Self;

    fn apply(&mut self, _: u64, _: String) {}

    fn skip(&mut self, _: u64) {}

    fn freeze(&self) -> Self {
        Self
    }

    fn restore(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

impl Frozen for Idle {
    async fn prepare(&self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
