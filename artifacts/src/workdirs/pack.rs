//! Packing a folder into blobs, on the submitter's machine.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use godwit_events::Digest;
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_WORKDIR_BYTES};
use godwit_events::units::ByteSize;
use ignore::WalkBuilder;
use tar::{EntryType, Header};

use super::{Index, MAX_ITEMS};
use crate::error::{AtPath, Result};
use crate::{StoreError, digest, versioned};

/// A folder as blobs, held in a temporary file that goes when this is dropped.
#[derive(Debug)]
pub struct PackedWorkdir {
    tar: File,
    tar_bytes: u64,
    pieces: Vec<Digest>,
    index: Vec<u8>,
    id: Digest,
}

impl PackedWorkdir {
    /// What a job names its workdir by.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// Every blob, once each. The index comes last.
    pub fn digests(&self) -> Vec<Digest> {
        let mut seen = HashSet::new();
        self.pieces.iter().copied().chain([self.id]).filter(|blob| seen.insert(*blob)).collect()
    }

    /// The size of all the blobs, repeats included.
    pub fn size(&self) -> ByteSize {
        ByteSize(self.tar_bytes + self.index.len() as u64)
    }

    /// The bytes of one of [`Self::digests`].
    pub fn blob(&self, digest: Digest) -> Result<Vec<u8>> {
        match self.pieces.iter().position(|piece| *piece == digest) {
            Some(number) => read_piece(&self.tar, self.tar_bytes, number),
            None if digest == self.id => Ok(self.index.clone()),
            None => Err(StoreError::Refused(format!("{digest} is not a blob of this workdir"))),
        }
    }
}

/// Packs what git would see in `folder`, whether or not it is in a repository. This blocks.
///
/// Links stay links. Pipes, sockets and devices are left out. A folder past the limits is refused
/// before any file is read.
pub fn pack(folder: &Path) -> Result<PackedWorkdir> {
    let folder = folder.canonicalize().at(folder)?;
    if !folder.is_dir() {
        return Err(StoreError::Refused(format!("the workdir {folder:?} is not a folder")));
    }
    let items = walk(&folder)?;
    check_limits(&folder, &items)?;

    let scratch = std::env::temp_dir();
    let tar = tempfile::tempfile().at(&scratch)?;
    let mut builder = tar::Builder::new(BufWriter::with_capacity(MAX_BLOB_BYTES, &tar));
    for (path, found) in &items {
        append(&mut builder, &folder, path, found)?;
    }
    builder.into_inner().and_then(|mut out| io::Write::flush(&mut out)).at(&scratch)?;

    let tar_bytes = tar.metadata().at(&scratch)?.len();
    let pieces: Vec<_> = (0..tar_bytes.div_ceil(MAX_BLOB_BYTES as u64) as usize)
        .map(|number| Ok(digest(&read_piece(&tar, tar_bytes, number)?)))
        .collect::<Result<_>>()?;
    let index = workdir_index(pieces.clone());
    Ok(PackedWorkdir { tar, tar_bytes, pieces, id: digest(&index), index })
}

/// The blob that lists the pieces of a tar, and whose digest names the workdir.
pub fn workdir_index(blobs: Vec<Digest>) -> Vec<u8> {
    versioned::to_json(&Index { blobs })
}

fn read_piece(tar: &File, tar_bytes: u64, number: usize) -> Result<Vec<u8>> {
    let start = (number * MAX_BLOB_BYTES) as u64;
    let mut piece = vec![0; MAX_BLOB_BYTES.min((tar_bytes - start) as usize)];
    tar.read_exact_at(&mut piece, start).at(&std::env::temp_dir())?;
    Ok(piece)
}

/// What is to be packed, by relative path. It stops one item past the limit.
fn walk(folder: &Path) -> Result<BTreeMap<PathBuf, Metadata>> {
    // Outside a repository, a stray .gitignore further up has no claim on this folder.
    let in_repository = folder.ancestors().any(|ancestor| ancestor.join(".git").exists());
    let walker = WalkBuilder::new(folder)
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(in_repository)
        .parents(in_repository)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();

    let mut items = BTreeMap::new();
    for entry in walker {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.is_io() => return Err(io::Error::other(error)).at(folder),
            // As git does, carry on past a pattern that makes no sense.
            Err(_) => continue,
        };
        let found = fs::symlink_metadata(entry.path()).at(entry.path())?;
        if let Ok(path) = entry.path().strip_prefix(folder)
            && entry.depth() > 0
            && (found.is_file() || found.is_dir() || found.is_symlink())
        {
            items.insert(path.to_owned(), found);
        }
        if items.len() > MAX_ITEMS {
            break;
        }
    }
    Ok(items)
}

fn check_limits(folder: &Path, items: &BTreeMap<PathBuf, Metadata>) -> Result<()> {
    let size = |found: &Metadata| if found.is_file() { found.len() } else { 0 };
    let total = items.values().map(size).fold(0, u64::saturating_add);
    let problem = if total > MAX_WORKDIR_BYTES {
        let largest = largest(items, size, |bytes| ByteSize(bytes).to_string());
        format!("more than {}; the largest entries are {largest}", ByteSize(MAX_WORKDIR_BYTES))
    } else if items.len() > MAX_ITEMS {
        let largest = largest(items, |_| 1, |count| format!("at least {count}"));
        format!("more than {MAX_ITEMS} files; the largest entries are {largest}")
    } else {
        return Ok(());
    };
    Err(StoreError::Refused(format!(
        "the workdir {folder:?} holds {problem}. List what the job does not need in .gitignore"
    )))
}

/// The heaviest few entries at the top of the folder, since those are what a user would ignore.
fn largest(
    items: &BTreeMap<PathBuf, Metadata>,
    weigh: impl Fn(&Metadata) -> u64,
    show: impl Fn(u64) -> String,
) -> String {
    let mut weights = BTreeMap::<_, u64>::new();
    for (path, found) in items {
        let weight = weights.entry(path.iter().next().unwrap_or_default()).or_default();
        *weight = weight.saturating_add(weigh(found));
    }
    let mut weights: Vec<_> = weights.into_iter().filter(|(_, weight)| *weight > 0).collect();
    weights.sort_by_key(|(_, weight)| Reverse(*weight));
    let named =
        weights.iter().take(3).map(|(name, weight)| format!("{name:?} ({})", show(*weight)));
    named.collect::<Vec<_>>().join(", ")
}

/// Owners and times are left at zero, so that equal folders give equal bytes.
fn append(
    builder: &mut tar::Builder<impl io::Write>,
    folder: &Path,
    path: &Path,
    found: &Metadata,
) -> Result<()> {
    let at = folder.join(path);
    let mut header = Header::new_gnu();
    header.set_mode(found.mode() & 0o777);
    header.set_size(0);
    if found.is_dir() {
        header.set_entry_type(EntryType::Directory);
        builder.append_data(&mut header, path, io::empty()).at(&at)
    } else if found.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        builder.append_link(&mut header, path, fs::read_link(&at).at(&at)?).at(&at)
    } else {
        header.set_entry_type(EntryType::Regular);
        header.set_size(found.len());
        // A file that is growing, such as a log, is cut at the size that its header gives.
        let mut data = File::open(&at).at(&at)?.take(found.len());
        builder.append_data(&mut header, path, &mut data).at(&at)?;
        if data.limit() > 0 {
            return Err(StoreError::Changed { path: at });
        }
        Ok(())
    }
}
