//! Reading an entry that a job may still be writing to: its listing, and its files.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use godwit_events::Digest;

use super::manifest::link_stays_inside;
use super::pieces::{Buffer, PIECE_BYTES};
use crate::error::{AtPath, Result};
use crate::tasks::blocking;
use crate::{Fence, StoreError};

/// Past this, the manifests of a gang would no longer be small.
const MAX_ITEMS: usize = 1_000_000;
/// Half of what the system allows, which leaves room for the folder that it is restored in.
const MAX_PATH_BYTES: usize = 2048;

/// By path within the entry, so a folder comes before what is in it.
pub(super) type Listing = BTreeMap<PathBuf, Found>;

#[derive(Debug, PartialEq)]
pub(super) enum Found {
    Folder,
    File(Stamp),
    Link(PathBuf),
}

/// What shows that a file was written to or replaced, without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    pub(super) size: u64,
    pub(super) executable: bool,
    modified: (i64, i64),
    inode: (u64, u64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            size: file.len(),
            executable: file.mode() & 0o100 != 0,
            modified: (file.mtime(), file.mtime_nsec()),
            inode: (file.dev(), file.ino()),
        }
    }
}

/// Everything under `entry`, with no link followed. An absent entry is an empty one.
pub(super) async fn list(fence: &Fence, entry: &Path) -> Result<Listing> {
    let (fence, entry) = (fence.clone(), entry.to_owned());
    blocking(move || match fence.at(&entry, |entry| fs::symlink_metadata(entry)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Listing::new()),
        Err(error) => Err(error).at(&entry),
        Ok(found) if found.is_dir() => walk(&fence, &entry),
        Ok(_) => Err(StoreError::Refused(format!(
            "{entry:?} is a file or a link; save each checkpoint as a folder"
        ))),
    })
    .await
}

fn walk(fence: &Fence, entry: &Path) -> Result<Listing> {
    let mut listing = Listing::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let at = entry.join(&folder);
        let mut add_children = |held: &Path| {
            for child in still_there(fs::read_dir(held), &at)? {
                let name = still_there(child, &at)?.file_name();
                let path = folder.join(&name);
                let found = examine(&held.join(name), entry, &path)?;
                if found == Found::Folder {
                    folders.push(path.clone());
                }
                listing.insert(path, found);
                if listing.len() > MAX_ITEMS {
                    return Err(StoreError::Refused(format!(
                        "{entry:?} holds more than {MAX_ITEMS} files; save fewer, larger ones"
                    )));
                }
            }
            Ok(())
        };
        still_there(fence.inside(&at, |held| Ok(add_children(held))), &at)??;
    }
    Ok(listing)
}

/// `held` is the safe way to the item at `path`.
fn examine(held: &Path, entry: &Path, path: &Path) -> Result<Found> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(StoreError::Refused(format!(
            "{entry:?} holds a path of more than {MAX_PATH_BYTES} bytes; use fewer folders"
        )));
    }
    let at = entry.join(path);
    let found = still_there(fs::symlink_metadata(held), &at)?;
    if found.is_dir() {
        Ok(Found::Folder)
    } else if found.is_file() {
        Ok(Found::File(Stamp::from(&found)))
    } else if found.is_symlink() {
        let target = still_there(fs::read_link(held), &at)?;
        if !link_stays_inside(path, &target) {
            return Err(StoreError::Refused(format!(
                "{path:?} links to {target:?}, which may be outside the checkpoint; \
                 copy the file, or link to it by a direct relative path"
            )));
        }
        Ok(Found::Link(target))
    } else {
        Err(StoreError::Refused(format!(
            "{path:?} is a pipe, socket or device; a checkpoint holds files, folders and links"
        )))
    }
}

/// Something that was listed a moment ago and is gone now has changed. The disk is fine.
fn still_there<T>(result: io::Result<T>, path: &Path) -> Result<T> {
    let gone = |error: &io::Error| {
        matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
    };
    match result {
        Err(error) if gone(&error) => Err(StoreError::Changed { path: path.into() }),
        result => result.at(path),
    }
}

/// A path that was added, removed or written to.
pub(super) fn difference<'a>(before: &'a Listing, after: &'a Listing) -> Option<&'a PathBuf> {
    before.keys().chain(after.keys()).find(|path| before.get(*path) != after.get(*path))
}

/// Reads a listed file in chunks, hashing as it goes.
pub(super) struct HashingReader {
    path: PathBuf,
    file: File,
    left: u64,
    hasher: blake3::Hasher,
}

impl HashingReader {
    /// Opens the very file that was listed, and not a link or a pipe that has taken its place.
    /// This blocks, as does a read.
    pub(super) fn open(fence: &Fence, path: PathBuf, stamp: Stamp) -> Result<Self> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = fence.at(&path, |at| OpenOptions::new().read(true).custom_flags(flags).open(at));
        let file = still_there(file, &path)?;
        let found = file.metadata().at(&path)?;
        if !found.is_file() || Stamp::from(&found) != stamp {
            return Err(StoreError::Changed { path });
        }
        Ok(Self { path, file, left: stamp.size, hasher: blake3::Hasher::new() })
    }

    /// Fills what room is left in a piece. Gives the file's digest once all of it has been read.
    pub(super) fn read_into(&mut self, piece: &mut Vec<u8>) -> Result<Option<Digest>> {
        let start = piece.len();
        let wanted = self.left.min(PIECE_BYTES - start as u64);
        if (&self.file).take(wanted).read_to_end(piece).at(&self.path)? as u64 != wanted {
            return Err(StoreError::Changed { path: self.path.clone() });
        }
        self.left -= wanted;
        self.hasher.update(&piece[start..]);
        Ok((self.left == 0).then(|| Digest(self.hasher.finalize().into())))
    }
}

/// A piece at a time, so that the reading stops soon after the call is dropped.
pub(super) async fn digest_of(fence: &Fence, path: PathBuf, stamp: Stamp) -> Result<Digest> {
    let fence = fence.clone();
    let mut reader =
        blocking(move || HashingReader::open(&fence, path, stamp).map(Box::new)).await?;
    loop {
        let mut piece = Buffer::take().await;
        match blocking(move || Ok((reader.read_into(&mut piece)?, reader))).await? {
            (Some(digest), _) => return Ok(digest),
            (None, unfinished) => reader = unfinished,
        }
    }
}
