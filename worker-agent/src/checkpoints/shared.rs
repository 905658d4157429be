//! A job's folder under `checkpoint.path`, which outlives its attempts and even its cluster.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use godwit_events::ClusterId;

use super::entries;
use crate::member::Duty;

/// With the cluster's id, this names an empty file in the job's folder.
const OWNER: &str = ".cluster-";

/// Makes an attempt's folder. Every cluster counts its jobs from 1, so the same path may already
/// hold the entries of an unrelated job, which this one would commit, resume from and delete.
pub(crate) fn claim(attempt: &Path, cluster: ClusterId) -> io::Result<()> {
    let (job, own) = (attempt.parent().unwrap_or(attempt), format!("{OWNER}{cluster}"));
    fs::create_dir_all(job)?;
    for item in fs::read_dir(job)? {
        if item?.file_name().to_str().is_some_and(|name| name.starts_with(OWNER) && name != own) {
            return Err(io::Error::other(format!(
                "a job of another cluster has used {job:?}; move that folder, or give another path"
            )));
        }
    }
    File::options().append(true).create(true).open(job.join(own))?;
    fs::create_dir_all(attempt)
}

/// Deletes the entries of earlier attempts, once all that are kept are this attempt's own. The
/// one that it resumed from stays, since the job may still be reading it.
pub(super) fn discard_earlier(duty: &Duty, newest: &Path) -> io::Result<()> {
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
        let found = entries::scan(&folder, &terms.complete)?.into_iter().map(|found| found.entry);
        let spent = found.filter(|entry| resumed.is_none_or(|from| from.entry != *entry));
        entries::discard(&folder, &spent.collect::<Vec<_>>(), newest)?;
    }
    Ok(())
}
