//! A job's folder under `checkpoint.path`, which outlives its attempts and even its cluster.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use godwit_artifacts::Fence;
use godwit_events::ClusterId;

use super::completion::Completion;
use super::entries;
use crate::folder::PRIVATE;
use crate::member::Duty;

/// With the cluster's id, this names an empty file in the job's folder.
const OWNER: &str = ".cluster-";

/// Makes an attempt's folder. Every cluster counts its jobs from 1, so the same path may already
/// hold the entries of an unrelated job, which this one would commit, resume from and delete.
pub(crate) fn claim(fence: &Fence, attempt: &Path, cluster: ClusterId) -> io::Result<()> {
    let (job, own) = (attempt.parent().unwrap_or(attempt), format!("{OWNER}{cluster}"));
    fence.create()?;
    make_own(fence, job)?;
    fence.inside(job, |held| {
        for item in fs::read_dir(held)? {
            if item?.file_name().to_str().is_some_and(|name| name.starts_with(OWNER) && name != own)
            {
                return Err(in_the_way("a job of another cluster has used", job));
            }
        }
        unless_there(File::create_new(held.join(&own)))
    })?;
    make_own(fence, attempt)
}

/// Job numbers can be guessed, so another tenant may have made the folder to get at the entries.
fn make_own(fence: &Fence, folder: &Path) -> io::Result<()> {
    let mode = if fence.user().is_some() { PRIVATE } else { 0o777 };
    fence.at(folder, |at| unless_there(DirBuilder::new().mode(mode).create(at)))?;
    let is_own = fence.inside(folder, |held| {
        // Some file systems show one owner for everything, so compare with a new file's.
        let trial = held.join(format!(".{}", uuid::Uuid::new_v4().simple()));
        let own = File::create_new(&trial)?.metadata()?.uid();
        fs::remove_file(trial)?;
        Ok(fence.user().is_none() || own == fs::metadata(held)?.uid())
    });
    match is_own {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            Err(in_the_way("a link or a file has taken the place of", folder))
        }
        Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(error),
        Ok(false) | Err(_) => Err(in_the_way("another user owns", folder)),
    }
}

fn in_the_way(what: &str, folder: &Path) -> io::Error {
    io::Error::other(format!("{what} {folder:?}; move it, or give another path"))
}

fn unless_there<T>(made: io::Result<T>) -> io::Result<()> {
    made.map(drop).or_else(|e| if e.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(e) })
}

/// Deletes the entries of earlier attempts, once all that are kept are this attempt's own. The
/// one that it resumed from stays, since the job may still be reading it.
pub(super) fn discard_earlier(fence: &Fence, duty: &Duty, newest: &Path) -> io::Result<()> {
    let assignment = &duty.assignment;
    let (Some(own), Some(terms)) = (duty.shared_checkpoints(), &assignment.spec.checkpoint) else {
        return Ok(());
    };
    if assignment.kept_entries.len() < terms.keep as usize {
        return Ok(());
    }
    for number in 1..assignment.attempt.number {
        let folder = own.with_file_name(number.to_string());
        let resumed = assignment.resume.as_ref().filter(|from| from.id.attempt == number);
        let found = match entries::scan(fence, &folder, &Completion::of(terms)) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => continue,
            found => found?.into_iter().map(|found| found.entry),
        };
        let spent = found.filter(|entry| resumed.is_none_or(|from| from.entry != *entry));
        entries::discard(fence, &folder, &spent.collect::<Vec<_>>(), newest)?;
    }
    Ok(())
}
