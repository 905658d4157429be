//! A checkpoint as a tar, made as it is read, in the memory of one piece.

use std::path::{Path, PathBuf};
use std::{io, mem, vec};

use bytes::Bytes;
use godwit_events::{Checkpoint, Digest, Rank};
use tar::{EntryType, Header};

use super::download::{CheckpointSource, check_digest, contents};
use super::manifest::{Content, Origin};
use super::pieces::PIECE_BYTES;
use crate::StoreError;
use crate::error::AtPath;
use crate::tasks::blocking;

const BLOCK_BYTES: u64 = 512;

pub struct CheckpointTar<S> {
    source: S,
    mtime: u64,
    /// Folders and links first, then the files in the order of the pieces.
    items: vec::IntoIter<(PathBuf, Origin)>,
    open: Option<OpenFile>,
    /// The last that was read, with its rank and number.
    piece: Option<((Rank, u64), Bytes)>,
    is_done: bool,
}

struct OpenFile {
    path: PathBuf,
    rank: Rank,
    /// Offsets in the rank's part.
    next: u64,
    end: u64,
    padding: u64,
    hasher: blake3::Hasher,
    saved: Digest,
}

impl<S: CheckpointSource> CheckpointTar<S> {
    pub async fn open(source: S, checkpoint: &Checkpoint) -> Result<Self, S::Error> {
        let (union, in_place) = contents(&source, checkpoint).await?;
        if let Some(entry) = in_place {
            let why = format!("checkpoint.path kept it in {entry:?}, so the store has no copy");
            return Err(StoreError::Refused(why).into());
        }
        let mut items = Vec::from_iter(union.0);
        items.sort_by_key(|(_, it)| {
            matches!(it.content, Content::File { .. }).then_some((it.rank, it.offset))
        });
        let (mtime, items) = (checkpoint.taken_at.0 / 1000, items.into_iter());
        Ok(Self { source, mtime, items, open: None, piece: None, is_done: false })
    }

    /// The next bytes of the tar. A file's last bytes come only once its checksum has passed.
    pub async fn next(&mut self) -> Result<Option<Bytes>, S::Error> {
        if let Some(file) = self.open.take() {
            return self.more_of(file).await.map(Some);
        }
        let Some((path, Origin { rank, offset, content, .. })) = self.items.next() else {
            let end = zeros(2 * BLOCK_BYTES);
            return Ok((!mem::replace(&mut self.is_done, true)).then_some(end));
        };
        let header = header(&path, &content, self.mtime).at(&path)?;
        if let Content::File { size: size @ 1.., blake3: saved, .. } = content {
            let (next, end) = (offset, offset + size);
            let (padding, hasher) = (size.wrapping_neg() % BLOCK_BYTES, blake3::Hasher::new());
            self.open = Some(OpenFile { path, rank, next, end, padding, hasher, saved });
        }
        Ok(Some(header))
    }

    async fn more_of(&mut self, mut file: OpenFile) -> Result<Bytes, S::Error> {
        if file.next == file.end {
            return Ok(zeros(file.padding));
        }
        let (number, what) = (file.next / PIECE_BYTES, format!("{:?}", file.path));
        let piece = match self.piece.take() {
            Some((held, piece)) if held == (file.rank, number) => piece,
            _ => {
                let mut piece = Vec::new();
                self.source.read(file.rank, Some(number), what.clone(), &mut piece).await?;
                piece.into()
            }
        };
        let start = number * PIECE_BYTES;
        let end = file.end.min(start + PIECE_BYTES);
        if end - start > piece.len() as u64 {
            return Err(StoreError::Damaged(format!("{what} is cut short in the store")).into());
        }
        let bytes = piece.slice((file.next - start) as usize..(end - start) as usize);
        (self.piece, file.next) = (Some(((file.rank, number), piece)), end);
        let check = move || {
            file.hasher.update(&bytes);
            if file.next == file.end {
                check_digest(&file.path, Digest(file.hasher.finalize().into()), file.saved)?;
            }
            Ok((file, bytes))
        };
        let (file, bytes) = blocking(check).await?;
        self.open = Some(file);
        Ok(bytes)
    }
}

/// With whatever blocks a long name needs.
fn header(path: &Path, content: &Content, mtime: u64) -> io::Result<Bytes> {
    let (kind, mode, size) = match *content {
        Content::Folder => (EntryType::Directory, 0o755, 0),
        Content::Link { .. } => (EntryType::Symlink, 0o777, 0),
        Content::File { size, executable: true, .. } => (EntryType::Regular, 0o755, size),
        Content::File { size, .. } => (EntryType::Regular, 0o644, size),
    };
    let (mut header, mut builder) = (Header::new_gnu(), tar::Builder::new(Vec::new()));
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(mtime);
    header.set_uid(0);
    header.set_gid(0);
    match content {
        Content::Link { target } => builder.append_link(&mut header, path, &target.0)?,
        _ => builder.append_data(&mut header, path, io::empty())?,
    }
    Ok(mem::take(builder.get_mut()).into())
}

fn zeros(count: u64) -> Bytes {
    vec![0; count as usize].into()
}
