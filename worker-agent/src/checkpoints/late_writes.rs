//! Telling a job that it marked an entry too soon. Its stored copy may lack what came after, and
//! nothing else would show that until a resume went wrong.
//!
//! The entry is not stored again: it may as well be half of a later save under the same name.

use super::entries;
use super::terms::Terms;

/// Starts the note in a job's output. `godwit drill` looks for it.
pub const MARKED_TOO_SOON: &str = "marked too soon: ";

/// About the newest complete entry, if a file in it is newer than its marker.
pub(super) fn describe(terms: &Terms) -> Option<String> {
    let marker = entries::scan(&terms.fence, &terms.folder, &terms.completion).ok()?.pop()?;
    let entry = terms.folder.join(&marker.entry);
    let (written, file) = entries::newest_inside(&terms.fence, &entry, false).ok()??;
    let (file, name) = (file.strip_prefix(&entry).ok()?, &terms.completion.marker);
    (written > marker.modified).then(|| {
        format!("{file:?} was written after {name:?}, so the stored {:?} may lack it", marker.entry)
    })
}
