//! The snapshot file: one frame, whose body is `metadata length: u64 | metadata | data`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::folder::{At, FolderLock, replace_file};
use crate::format::{Cursor, Frame, HEADER_BYTES, Magic, damaged};

const MAGIC: Magic = Magic(*b"GDWTSNAP");

pub(crate) struct SnapshotFile {
    path: PathBuf,
    _lock: Arc<FolderLock>,
}

pub(crate) struct StoredSnapshot {
    pub(crate) meta: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

impl SnapshotFile {
    pub(crate) fn new(folder: &Path, lock: Arc<FolderLock>) -> Self {
        Self { path: folder.join("snapshot"), _lock: lock }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn exists(&self) -> io::Result<bool> {
        self.path.try_exists().at(&self.path)
    }

    pub(crate) fn read(&self) -> io::Result<Option<StoredSnapshot>> {
        if !self.exists()? {
            return Ok(None);
        }
        let mut data = fs::read(&self.path).at(&self.path)?;
        let parts = Frame::parse(MAGIC.strip(&self.path, &data)?).and_then(|frame| {
            let mut body = Cursor(frame.body);
            let meta_length = body.u64()?;
            let end = HEADER_BYTES + frame.stored_len();
            Some((body.take(meta_length)?.to_vec(), end - body.0.len()..end))
        });
        let (meta, within) =
            parts.ok_or_else(|| damaged(&self.path, HEADER_BYTES, "the checksum fails"))?;
        // In place, since it may be hundreds of megabytes.
        data.truncate(within.end);
        data.drain(..within.start);
        Ok(Some(StoredSnapshot { meta, data }))
    }

    pub(crate) fn replace(&self, meta: &[u8], data: &[u8]) -> io::Result<()> {
        let meta_length = (meta.len() as u64).to_le_bytes();
        let head = Frame::head(0, &[&meta_length, meta, data]);
        replace_file(&self.path, &[&MAGIC.header(), &head, &meta_length, meta, data]).map(drop)
    }
}
