//! Telling a job why what it wrote on a stop was not kept. Its folder is about to be deleted, and
//! with it the only evidence.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use godwit_events::spec::CheckpointSpec;
use godwit_events::{Exit, StopManner};

use super::entries;
use super::late_writes::{self, MARKED_TOO_SOON};
use super::ledger::Needs;
use super::terms::{Start, Terms};
use crate::member::{Member, Wish, blocking};
use crate::supervisor::note_in;

/// Starts the note in a job's output. `godwit drill` looks for it.
pub const NOT_A_CHECKPOINT: &str = "not a checkpoint: ";
const MAX_NAMES: usize = 6;

/// For a member whose processes have just gone, before its output is closed.
pub(crate) async fn note_leftovers(member: &Member, exit: &Exit) {
    let Wish::Assigned(duty) = member.wish.borrow().clone() else { return };
    let (assignment, folder) = (&duty.assignment, member.folder.clone());
    let Some(spec) = assignment.spec.checkpoint.clone() else { return };
    let was_asked = assignment.stop.as_ref().is_some_and(|stop| stop.manner == StopManner::Save);
    let Ok(start) = Start::of(&folder) else { return };
    let terms = Terms::of(&folder, &duty, start);
    // The other nodes' shards need no marker, and nor do these if another node has written it.
    let needs_marker = assignment.rank == 0 || terms.needs == Needs::OwnMarker;
    let was_to_save = exit.stopped && was_asked && needs_marker;
    let mut taken = assignment.kept_entries.clone();
    taken.extend(assignment.upload.as_ref().map(|upload| upload.entry.clone()));
    blocking(move || {
        // A later agent that comes this way again must not add to a log that has been stored.
        if File::create_new(folder.agent().join("leftovers")).is_err() {
            return;
        }
        if was_to_save && let Ok(Some(what)) = newest_leftover(&terms, &taken, &spec) {
            note_in(&folder.output(), &format!("{NOT_A_CHECKPOINT}{what}"));
        }
        // A preset knows its library's own order of writing.
        if spec.preset.is_none()
            && let Some(what) = late_writes::describe(&terms)
        {
            note_in(&folder.output(), &format!("{MARKED_TOO_SOON}{what}"));
        }
    })
    .await;
}

/// Describes the newest thing in the folder, unless that is a checkpoint.
fn newest_leftover(
    terms: &Terms,
    taken: &[String],
    spec: &CheckpointSpec,
) -> io::Result<Option<String>> {
    let items = terms.fence.inside(&terms.folder, |held| {
        let item = |item: fs::DirEntry| Some((item.metadata().ok()?, item.file_name()));
        let items = fs::read_dir(held)?.flatten().filter_map(item);
        Ok(items.filter(|(found, _)| !found.is_symlink()).collect::<Vec<_>>())
    })?;
    let complete = entries::scan(&terms.fence, &terms.folder, &terms.completion)?;
    let is_checkpoint = |name: &str| {
        taken.iter().any(|entry| entry == name) || complete.iter().any(|one| one.entry == name)
    };
    let items = items.iter().map(|(found, name)| (found, name.to_string_lossy()));
    // A file beside the entries, such as a log or `latest`, is no attempt at a checkpoint.
    let newest = items.max_by_key(|(found, name)| {
        let is_entry = found.is_dir() || is_checkpoint(name);
        (is_entry, found.mtime(), found.mtime_nsec(), is_checkpoint(name))
    });
    let Some((found, name)) = newest.filter(|(_, name)| !is_checkpoint(name)) else {
        return Ok(None);
    };
    if !found.is_dir() {
        return Ok(Some(format!("{name:?} is a file, and an entry is a folder")));
    }
    if !entries::is_entry_name(&name) {
        return Ok(Some(format!("{name:?} has a hidden or temporary name")));
    }
    let mut names = terms.fence.inside(&terms.folder.join(&*name), |held| {
        let names = fs::read_dir(held)?.flatten().take(MAX_NAMES + 1);
        Ok(names.map(|item| format!("{:?}", item.file_name())).collect::<Vec<_>>())
    })?;
    names.sort();
    names.get_mut(MAX_NAMES).into_iter().for_each(|last| *last = "...".into());
    let lack = match spec.preset {
        Some(preset) => format!("is not a whole {preset} checkpoint"),
        None => format!("has no {:?}", spec.complete),
    };
    let holds = if names.is_empty() { "nothing".into() } else { names.join(", ") };
    Ok(Some(format!("{name:?} {lack}; it holds {holds}")))
}
