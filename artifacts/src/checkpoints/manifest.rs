//! The list of what one member holds of a checkpoint, and the union of such lists.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use godwit_events::{Digest, Rank};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::staging::is_plain;
use crate::{StoreError, versioned};

/// Keeps sums of sizes and offsets from overflowing.
const MAX_PART_BYTES: u64 = 1 << 60;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The entry's absolute path, if its files were left there and not copied.
    pub(super) in_place: Option<Name>,
    /// The file that marks the entry complete. Ranks may write different things in it.
    pub(super) marker: Name,
    /// A folder comes before what is in it.
    pub(super) items: Vec<Item>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) path: Name,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Content {
    Folder,
    File { size: u64, blake3: Digest, executable: bool },
    Link { target: Name },
}

impl Content {
    fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Folder | Self::Link { .. } => 0,
        }
    }

    pub(super) fn same_bytes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { blake3: ours, .. }, Self::File { blake3: theirs, .. }) => ours == theirs,
            _ => self == other,
        }
    }
}

/// A path that need not be UTF-8, percent-encoded in JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) struct Name(pub(super) PathBuf);

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(OsString::from_vec(percent_decode_str(&text).collect()).into())
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        percent_encode(name.0.as_os_str().as_bytes(), ESCAPED).to_string()
    }
}

impl Manifest {
    /// Reads a manifest, and refuses one that points outside its entry.
    pub(super) fn from_json(bytes: &[u8], rank: Rank) -> Result<Self> {
        let manifest: Self = versioned::from_json(bytes, format!("the manifest of rank {rank}"))?;
        let mut folders = HashSet::from([Path::new("")]);
        for Item { path: Name(path), content } in &manifest.items {
            let inside = is_plain(path)
                && path.parent().is_some_and(|parent| folders.contains(parent))
                && match content {
                    Content::Folder => folders.insert(path),
                    Content::File { .. } => true,
                    Content::Link { target } => link_stays_inside(path, &target.0),
                };
            if !inside {
                return Err(StoreError::Damaged(format!(
                    "the manifest of rank {rank} lists {path:?}, which is not inside the entry"
                )));
            }
        }
        let sizes = manifest.items.iter().map(|item| item.content.size());
        if sizes.fold(0, u64::saturating_add) > MAX_PART_BYTES {
            let why = format!("the manifest of rank {rank} lists more bytes than any disk holds");
            return Err(StoreError::Damaged(why));
        }
        Ok(manifest)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.items.iter().map(|item| item.content.size()).sum()
    }
}

/// Whether a link at `path` can only lead to somewhere in the entry.
///
/// `..` may only lead the target. After a name it could step back out of another link, and so
/// climb further than the text shows.
pub(super) fn link_stays_inside(path: &Path, target: &Path) -> bool {
    let steps = || target.components().filter(|step| *step != Component::CurDir);
    let climbs = steps().take_while(|step| *step == Component::ParentDir).count();
    !target.as_os_str().is_empty()
        && climbs < path.components().count()
        && steps().skip(climbs).all(|step| matches!(step, Component::Normal(_)))
}

/// One item of the union, and the part that it is taken from.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) rank: Rank,
    /// Where its bytes begin in that part.
    pub(super) offset: u64,
    pub(super) content: Content,
    pub(super) is_marker: bool,
}

/// The whole entry by path, folders first. Where parts agree, or differ only in what the marker
/// says, the first to be added is used.
#[derive(Clone, Default)]
pub(super) struct Union(pub(super) BTreeMap<PathBuf, Origin>);

impl Union {
    pub(super) fn add(&mut self, rank: Rank, manifest: &Manifest) -> Result<()> {
        self.check(rank, manifest)?;
        let mut offset = 0;
        for Item { path, content } in &manifest.items {
            let is_marker = *path == manifest.marker;
            let origin = || Origin { rank, offset, content: content.clone(), is_marker };
            self.0.entry(path.0.clone()).or_insert_with(origin);
            offset += content.size();
        }
        Ok(())
    }

    /// Fails if this part holds something else at a path that is already taken.
    pub(super) fn check(&self, rank: Rank, manifest: &Manifest) -> Result<()> {
        for Item { path: Name(path), content } in &manifest.items {
            let Some(first) = self.0.get(path) else { continue };
            let both_markers =
                first.is_marker && ![&first.content, content].contains(&&Content::Folder);
            if !both_markers && !first.content.same_bytes(content) {
                let ranks = [first.rank.min(rank), first.rank.max(rank)];
                return Err(StoreError::Clash { path: path.clone(), ranks });
            }
        }
        Ok(())
    }
}
