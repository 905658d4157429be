//! `member.json`, which says whose a data folder is.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use godwit_artifacts::digest;
use godwit_events::{Digest, codec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::seat::{Seat, Standing};

pub(super) const FILE: &str = "member.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) seat: Seat,
    pub(super) standing: Standing,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    version: u32,
    member: Value,
    blake3: Digest,
}

fn checksum(version: u32, member: &Value) -> Digest {
    digest(&codec::to_json(&(version, member)))
}

impl Owner {
    /// Damage is [`ErrorKind::InvalidData`].
    pub(super) fn read(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join(FILE);
        let fault = |kind, what: &str| io::Error::new(kind, format!("{} {what}", path.display()));
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(fault(error.kind(), &format!("cannot be read: {error}"))),
            Ok(bytes) => bytes,
        };
        let sealed = codec::from_json::<Sealed>(&bytes).ok();
        let Some(sealed) = sealed.filter(|it| checksum(it.version, &it.member) == it.blake3) else {
            return Err(fault(ErrorKind::InvalidData, "is damaged: it fails its checksum"));
        };
        let owner =
            serde_json::from_value(sealed.member).ok().filter(|_| sealed.version == VERSION);
        let newer = || fault(ErrorKind::Unsupported, "is of a newer release; upgrade Godwit");
        owner.map(Some).ok_or_else(newer)
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        let member = serde_json::to_value(self)?;
        let sealed = Sealed { version: VERSION, blake3: checksum(VERSION, &member), member };
        let (path, draft) = (folder.join(FILE), folder.join("member.draft"));
        let mut file = File::create(&draft)?;
        file.write_all(&codec::to_json(&sealed))?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_goes_unnoticed() {
        let folder = tempfile::tempdir().unwrap();
        let owner = Owner { seat: Seat::fresh("a".parse().unwrap()), standing: Standing::New };
        owner.write(folder.path()).unwrap();
        assert_eq!(Owner::read(folder.path()).unwrap(), Some(owner));
        let bytes = fs::read(folder.path().join(FILE)).unwrap();
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 1;
            fs::write(folder.path().join(FILE), flipped).unwrap();
            assert_eq!(Owner::read(folder.path()).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }
}
