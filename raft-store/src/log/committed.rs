//! The committed log id, which lets a restarted replica replay without waiting for a leader.
//!
//! Raft is correct without it, so it is overwritten in place and never synced. It has a file of
//! its own to keep the segments' rule that every frame is synced before the next is written.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::folder::At;
use crate::format::{Frame, Magic};

const MAGIC: Magic = Magic(*b"GDWTCMIT");

pub(crate) struct CommittedHint {
    path: PathBuf,
    file: File,
}

impl CommittedHint {
    /// Also returns the stored hint, unless it is missing or torn.
    pub(crate) fn open(folder: &Path) -> io::Result<(Self, Option<Vec<u8>>)> {
        let path = folder.join("committed");
        let opened =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut file = opened.at(&path)?;
        let mut stored = Vec::new();
        file.read_to_end(&mut stored).at(&path)?;
        let frame = MAGIC.strip(&path, &stored).ok().and_then(Frame::parse);
        Ok((Self { path, file }, frame.map(|frame| frame.body.to_vec())))
    }

    pub(crate) fn overwrite(&self, id: &[u8]) -> io::Result<()> {
        let bytes = [&MAGIC.header(), &Frame::head(0, &[id]), id].concat();
        self.file.write_all_at(&bytes, 0).at(&self.path)
    }
}
