//! The agent's small files: JSON with a version and a checksum.
//!
//! Those about an attempt are never synced. They need only outlast the agent, because a power
//! loss ends the attempt and changes the boot id.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use godwit_artifacts::digest;
use godwit_events::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u32,
    record: Box<RawValue>,
    /// Of the record's text.
    blake3: Option<Digest>,
}

pub(crate) fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let record = to_raw_value(record)?;
    let blake3 = Some(digest(record.get().as_bytes()));
    Ok(serde_json::to_vec(&Versioned { version: VERSION, record, blake3 })?)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let Versioned { version, record, blake3 } = serde_json::from_slice(bytes)?;
    if version != VERSION {
        return Err(io::Error::other(format!(
            "format version {version} is unknown to this release, which reads {VERSION}; \
             upgrade Godwit"
        )));
    }
    if blake3 != Some(digest(record.get().as_bytes())) {
        return Err(io::Error::new(ErrorKind::InvalidData, "it fails its checksum"));
    }
    Ok(serde_json::from_str(record.get())?)
}

/// A reader sees the old record or the new, never a part.
pub(crate) fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    replace(path, &encode(record)?)
}

/// For a record that must outlast a power loss.
pub(crate) fn write_durably(path: &Path, record: &impl Serialize) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&encode(record)?)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => decode(&bytes?).map(Some),
    }
}

/// Writes a file whole, for its owner alone. It never opens what a job may have left at the path,
/// such as a FIFO.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}", uuid::Uuid::new_v4().simple()));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft);
    let written = file.and_then(|mut file| file.write_all(bytes));
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_goes_unnoticed() {
        let bytes = encode(&("exit", 137)).unwrap();
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 1;
            assert!(decode::<(String, u32)>(&flipped).is_err(), "at {position}");
        }
    }

    #[test]
    fn a_later_version_is_refused_before_its_shape_is_judged() {
        assert_eq!(decode::<u32>(&encode(&7).unwrap()).unwrap(), 7);
        let error = decode::<u32>(br#"{"version": 2, "record": "seven"}"#).unwrap_err();
        assert!(error.to_string().contains("upgrade Godwit"), "{error}");
    }
}
