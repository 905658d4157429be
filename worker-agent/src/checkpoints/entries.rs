//! The entries in a job's checkpoint folder.

use std::cmp::Ordering;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use godwit_artifacts::Fence;
use godwit_events::limits::MAX_ENTRY_BYTES;
use serde::{Deserialize, Serialize};

use super::completion::{Completion, best_named_by, written};
use crate::folder::remove_tree;

/// One completion of an entry. If the job writes the same name again, that is another marker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Marker {
    pub(super) entry: String,
    /// Seconds and nanoseconds.
    pub(super) modified: (i64, i64),
    pub(super) inode: u64,
}

/// Names that are hidden or end in `.tmp` are for work that is renamed when it is done.
pub(crate) fn is_entry_name(name: &str) -> bool {
    (1..=MAX_ENTRY_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && !name.ends_with(".tmp")
        && !name.contains(|c: char| c == '/' || c.is_control())
}

/// The complete entries, oldest first. A link such as `latest` is not an entry.
pub(super) fn scan(
    fence: &Fence,
    folder: &Path,
    completion: &Completion,
) -> io::Result<Vec<Marker>> {
    if let Err(error) = completion.gather(fence, folder) {
        tracing::warn!("cannot make an entry of a file in {folder:?}: {error}");
    }
    let mut found = Vec::new();
    let listed = fence.inside(folder, |held| {
        for item in fs::read_dir(held)? {
            if let Some(entry) = item?.file_name().to_str().filter(|name| is_entry_name(name)) {
                found.extend(marker_of(fence, folder, entry, completion));
            }
        }
        Ok(())
    });
    match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed?,
    }
    found.sort_by(|a, b| a.modified.cmp(&b.modified).then_with(|| natural(&a.entry, &b.entry)));
    Ok(found)
}

pub(super) fn marker_of(
    fence: &Fence,
    folder: &Path,
    entry: &str,
    completion: &Completion,
) -> Option<Marker> {
    let file = completion.proof(fence, &folder.join(entry))?;
    Some(Marker { entry: entry.into(), modified: written(&file), inode: file.ino() })
}

/// Orders `step-9` before `step-10`.
pub(super) fn natural(a: &str, b: &str) -> Ordering {
    fn pieces(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|piece| {
            let digits = &piece[piece.iter().take_while(|byte| **byte == b'0').count()..];
            if piece[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, piece) }
        })
    }
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

/// Deletes those of `spent` in which nothing is newer than the entry `newest`. One that has
/// changed since is being written again under the same name.
pub(super) fn discard(
    fence: &Fence,
    folder: &Path,
    spent: &[String],
    newest: &Path,
) -> io::Result<()> {
    let Ok(cutoff) = last_change(fence, newest) else { return Ok(()) };
    let best = best_named_by(fence, newest);
    for name in spent.iter().filter(|name| Some(*name) != best.as_ref()) {
        if last_change(fence, &folder.join(name)).is_ok_and(|changed| changed <= cutoff) {
            fence.inside(folder, |held| {
                // Renamed first, so that half an entry never looks complete.
                let hidden = held.join(format!(".discarded-{}", uuid::Uuid::new_v4().simple()));
                fs::rename(held.join(name), &hidden)?;
                remove_tree(&hidden)
            })?;
        }
    }
    Ok(())
}

fn last_change(fence: &Fence, entry: &Path) -> io::Result<(i64, i64)> {
    let own = written(&fence.at(entry, |at| fs::symlink_metadata(at))?);
    Ok(newest_inside(fence, entry, true)?.map_or(own, |(inside, _)| own.max(inside)))
}

/// What was written last, at any depth, and when.
pub(super) fn newest_inside(
    fence: &Fence,
    entry: &Path,
    with_folders: bool,
) -> io::Result<Option<((i64, i64), PathBuf)>> {
    let (mut newest, mut folders) = (None, vec![entry.to_owned()]);
    while let Some(folder) = folders.pop() {
        if folder.as_os_str().len() > libc::PATH_MAX as usize {
            return Err(ErrorKind::InvalidFilename.into());
        }
        fence.inside(&folder, |held| {
            for item in fs::read_dir(held)? {
                let item = item?;
                let (found, path) = (item.metadata()?, folder.join(item.file_name()));
                if with_folders || !found.is_dir() {
                    newest = newest.take().max(Some((written(&found), path.clone())));
                }
                folders.extend(found.is_dir().then_some(path));
            }
            Ok(())
        })?;
    }
    Ok(newest)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn write(folder: &Path, entry: &str, file: &str, second: u64) {
        let entry = folder.join(entry);
        fs::create_dir_all(&entry).unwrap();
        for item in [File::create(entry.join(file)), File::open(&entry)] {
            item.unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
    }

    fn complete(folder: &Path) -> Vec<String> {
        scan(&Fence::new(folder, None), folder, &Completion::of(&Default::default()))
            .unwrap()
            .into_iter()
            .map(|marker| marker.entry)
            .collect()
    }

    #[test]
    fn complete_entries_are_ordered_by_time_and_then_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        for (entry, second) in [("step-10", 2), ("step-9", 2), ("z", 1), ("a.tmp", 3), (".b", 3)] {
            write(folder, entry, "DONE", second);
        }
        write(folder, "step-11", "shard", 4);
        std::os::unix::fs::symlink("step-10", folder.join("latest")).unwrap();
        fs::write(folder.join("notes"), "").unwrap();
        assert_eq!(complete(folder), ["z", "step-9", "step-10"]);
    }

    #[test]
    fn an_entry_that_is_being_written_again_is_not_discarded() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        for (entry, second) in [("a", 1), ("b", 2), ("c", 3)] {
            write(folder, entry, "DONE", second);
        }
        write(folder, "b", "shard", 4);
        discard(&Fence::new(folder, None), folder, &["a".into(), "b".into()], &folder.join("c"))
            .unwrap();
        assert_eq!(complete(folder), ["b", "c"]);
    }
}
