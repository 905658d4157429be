//! What Godwit wrote itself. Checksums stand before these readers, and they do not rely on that.

use godwit_artifacts::digest;
use godwit_coordinator::Backup;
use godwit_events::output::{FrameReader, Stream, write_frames};
use godwit_events::{Batch, Timestamp, codec};
use godwit_scheduler::State;

use crate::Target;
use crate::cluster::BUSY;

pub(crate) const BATCH: Target = Target {
    name: "batch",
    try_input: |bytes| {
        codec::decode(bytes).is_ok_and(|batch: Batch| {
            assert_eq!(codec::decode(&codec::encode(&batch)), Ok(batch));
            true
        })
    },
    seeds: || BUSY.log.iter().map(codec::encode).collect(),
};

pub(crate) const SNAPSHOT: Target = Target {
    name: "snapshot",
    try_input: |bytes| State::from_snapshot(bytes).is_ok(),
    seeds: || vec![BUSY.state.to_snapshot(), State::default().to_snapshot()],
};

/// The input is all that lies between the magic and the checksum.
pub(crate) const BACKUP: Target = Target {
    name: "backup",
    try_input: |bytes| {
        let file = [b"GDWTBKUP", bytes].concat();
        Backup::decode(&[&file[..], &digest(&file).0].concat()).is_ok()
    },
    seeds: || {
        let (version, taken_at) = (1_u32.to_le_bytes(), 7_u64.to_le_bytes());
        vec![[&version[..], &taken_at, &BUSY.state.to_snapshot()].concat()]
    },
};

pub(crate) const OUTPUT: Target = Target {
    name: "output",
    try_input: |bytes| {
        let (whole, mut reader) = (FrameReader::default().push(bytes), FrameReader::default());
        let pieces: Result<Vec<_>, _> = bytes.chunks(5).map(|piece| reader.push(piece)).collect();
        assert_eq!(pieces.map(|frames| frames.concat()), whole, "it matters where it is cut");
        whole.is_ok()
    },
    seeds: || {
        let mut output = Vec::new();
        write_frames(&mut output, Stream::Stdout, Timestamp(1), b"step 1\n");
        write_frames(&mut output, Stream::Note, Timestamp(2), b"a note");
        vec![output]
    },
};
