//! What a disk is sure to keep, and what a power cut makes of the rest.
//!
//! A file's bytes and its name are kept apart, as POSIX allows: the name belongs to the folder,
//! which needs a sync of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use godwit_events::planted::Bug;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::{journal, kernel};

/// tmpfs never uses one twice.
type Inode = u64;

#[derive(Clone, PartialEq)]
struct Name {
    name: OsString,
    inode: Inode,
    kind: FileType,
}

/// One file or folder as it was when a sync began.
pub(super) enum Copy {
    File(Inode, Vec<u8>),
    Folder(Inode, Names),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Names(Vec<Name>);

impl Copy {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let found = fs::metadata(path)?;
        Ok(match found.is_dir() {
            true => Self::Folder(found.ino(), list(path)?),
            false => Self::File(found.ino(), fs::read(path)?),
        })
    }
}

#[derive(Default)]
pub(super) struct Platter {
    files: BTreeMap<Inode, Vec<u8>>,
    folders: BTreeMap<Inode, Names>,
    /// Each with the time at which it lands.
    on_the_way: Vec<(Duration, Copy)>,
}

impl Platter {
    pub(super) fn store(&mut self, copy: Copy, lands: Duration) {
        self.on_the_way.push((lands, copy));
        // Writes land in order, so one that lands now takes the earlier ones with it.
        self.on_the_way.iter_mut().for_each(|earlier| earlier.0 = earlier.0.min(lands));
        self.land();
    }

    fn land(&mut self) {
        let now = kernel::elapsed();
        for (_, copy) in self.on_the_way.extract_if(.., |(lands, _)| *lands <= now) {
            match copy {
                Copy::File(inode, bytes) => drop(self.files.insert(inode, bytes)),
                Copy::Folder(inode, names) => drop(self.folders.insert(inode, names)),
            }
        }
    }

    /// Replaces the tree at `root` with what survives, all of which is then on the platter.
    pub(super) fn recover(&mut self, root: &Path) -> io::Result<()> {
        self.land();
        let cache = root.with_extension("cache");
        fs::rename(root, &cache)?;
        let mut rng = kernel::random(Rng::fork);
        let before = std::mem::take(self);
        self.rebuild(&before, fs::metadata(&cache)?.ino(), Some(&cache), root, &mut rng)?;
        fs::remove_dir_all(cache)
    }

    fn rebuild(
        &mut self,
        before: &Self,
        folder: Inode,
        cached_at: Option<&Path>,
        dest: &Path,
        rng: &mut Rng,
    ) -> io::Result<()> {
        fs::create_dir(dest)?;
        let synced = before.folders.get(&folder).cloned().unwrap_or_default();
        let cached = cached_at.map(list).transpose()?.unwrap_or_else(|| synced.clone());
        let survivors = if rng.bool() { &synced } else { &cached };
        if *survivors != cached {
            journal::count("folders that lost unsynced names");
        }
        for item in &survivors.0 {
            let dest = dest.join(&item.name);
            let same = cached.0.iter().find(|other| other.inode == item.inode);
            let cached_at = cached_at.zip(same).map(|(folder, same)| folder.join(&same.name));
            if item.kind.is_dir() {
                self.rebuild(before, item.inode, cached_at.as_deref(), &dest, rng)?;
            } else if item.kind.is_file() {
                let synced = before.files.get(&item.inode).map_or(&[][..], Vec::as_slice);
                let cached = cached_at.map(fs::read).transpose()?;
                let bytes = survive(synced, cached.as_deref().unwrap_or(synced), rng);
                fs::write(&dest, &bytes)?;
                self.files.insert(fs::metadata(&dest)?.ino(), bytes);
            } else {
                mkfifoat(CWD, &dest, Mode::RUSR | Mode::WUSR)?;
            }
        }
        self.folders.insert(fs::metadata(dest)?.ino(), list(dest)?);
        Ok(())
    }
}

/// Of the bytes that were not synced, none, all, the first or the last have reached the disk.
fn survive(synced: &[u8], cached: &[u8], rng: &mut Rng) -> Vec<u8> {
    if synced == cached {
        return cached.into();
    }
    let mut bytes = synced.to_vec();
    bytes.resize(cached.len(), 0);
    let differs = |at: &usize| bytes[*at] != cached[*at];
    let first = (0..cached.len()).find(differs).unwrap_or(0);
    let end = (first..cached.len()).rfind(differs).map_or(first, |last| last + 1);
    let cut = rng.usize(first..=end);
    let written = match rng.u8(..6) {
        0 => return cached.into(),
        1 => first..cut,
        // With several frames unsynced this is damage, which only stops the group.
        2 if !Bug::AcknowledgeBeforeSync.is_planted() => cut..end,
        _ => {
            journal::count("files that lost unsynced writes");
            return synced.into();
        }
    };
    journal::count("files that were torn");
    bytes[written.clone()].copy_from_slice(&cached[written]);
    bytes
}

fn list(folder: &Path) -> io::Result<Names> {
    let name = |item: io::Result<fs::DirEntry>| {
        let item = item?;
        Ok(Name { name: item.file_name(), inode: item.ino(), kind: item.file_type()? })
    };
    let mut names = fs::read_dir(folder)?.map(name).collect::<io::Result<Vec<_>>>()?;
    names.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Names(names))
}
