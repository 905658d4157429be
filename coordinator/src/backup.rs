//! The backup file: the whole replicated state at one event.
//!
//! ```text
//! "GDWTBKUP" | version: u32 | taken at, in ms: u64 | the state's snapshot | BLAKE3 of all that
//! ```
//!
//! Integers are little-endian. Every version begins and ends the same way.

use anyhow::{Context, bail, ensure};
use godwit_artifacts::digest;
use godwit_events::{ClusterId, Seq, Timestamp};
use godwit_scheduler::State;
use serde::Serialize;

const MAGIC: &[u8; 8] = b"GDWTBKUP";
const VERSION: u32 = 1;

/// A backup that has passed every check.
#[derive(Debug, Serialize)]
pub struct Backup {
    pub cluster: ClusterId,
    pub epoch: u32,
    /// Its last event.
    pub seq: Seq,
    pub taken_at: Timestamp,
    pub unfinished_jobs: u32,
    #[serde(skip)]
    pub(crate) state: State,
}

impl Backup {
    pub(crate) fn encode(taken_at: Timestamp, snapshot: &[u8]) -> Vec<u8> {
        let mut file =
            [MAGIC, &VERSION.to_le_bytes()[..], &taken_at.0.to_le_bytes(), snapshot].concat();
        file.extend(digest(&file).0);
        file
    }

    pub fn decode(file: &[u8]) -> anyhow::Result<Self> {
        ensure!(file.starts_with(MAGIC), "it is not a file that `godwit cluster backup` wrote");
        let sealed = file.split_last_chunk().filter(|(body, sum)| digest(body).0 == **sum);
        let body = sealed.and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first_chunk());
        let Some((version, body)) = body else {
            bail!("it is damaged or cut short: it fails its checksum; use another copy");
        };
        let version = u32::from_le_bytes(*version);
        ensure!(
            version == VERSION,
            "it has format version {version}, and this release reads {VERSION}; upgrade Godwit"
        );
        let (taken_at, snapshot) = body.split_first_chunk().context("it holds no state")?;
        let state = State::from_snapshot(snapshot).context("its state cannot be read")?;
        Self::of(state, Timestamp(u64::from_le_bytes(*taken_at))).context("it holds no cluster")
    }

    pub(crate) fn of(state: State, taken_at: Timestamp) -> Option<Self> {
        let (cluster, epoch, seq) = (state.cluster()?, state.epoch(), state.head().seq);
        let unfinished_jobs = state.totals().jobs.unfinished();
        Some(Self { cluster, epoch, seq, taken_at, unfinished_jobs, state })
    }
}

#[cfg(test)]
mod tests {
    use godwit_scheduler::{Draft, Input, Settings};

    use super::*;

    #[test]
    fn only_a_whole_file_of_a_known_version_is_read() {
        let settings = Settings::default();
        let mut draft = Draft::new(State::default(), &settings, Timestamp(5));
        draft.decide(Input::FormCluster(ClusterId::default())).unwrap();
        let state = draft.finish(1).state;
        let file = Backup::encode(Timestamp(7), &state.to_snapshot());
        let backup = Backup::decode(&file).unwrap();
        assert_eq!((backup.state, backup.taken_at), (state, Timestamp(7)));

        for position in 0..file.len() {
            let mut flipped = file.clone();
            flipped[position] ^= 1;
            assert!(
                Backup::decode(&flipped).is_err() && Backup::decode(&file[..position]).is_err()
            );
        }
        let mut newer = file[..file.len() - 32].to_vec();
        newer[MAGIC.len()] = 2;
        newer.extend(digest(&newer).0);
        assert!(Backup::decode(&newer).unwrap_err().to_string().contains("upgrade Godwit"));
    }
}
