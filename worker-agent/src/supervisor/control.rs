//! The job's control folder. It is the job's own, so anything may be found there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use godwit_artifacts::{Fence, User};
use godwit_events::Timestamp;
use godwit_events::units::Span;

use crate::folder::Folder;
use crate::records;

#[derive(Clone)]
pub(crate) struct Control {
    fence: Fence,
    folder: PathBuf,
}

impl Control {
    pub(crate) fn new(folder: &Folder, user: Option<User>) -> Self {
        Self { fence: folder.fence(user), folder: folder.control() }
    }

    /// `work` must not follow a link.
    pub(crate) fn at<T>(
        &self,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.fence.at(&self.folder.join(name), work)
    }

    pub(crate) fn ask_to_save(&self) {
        // If it is there already, the job has yet to act on the last request.
        let _ = self.at("save", |path| File::create_new(path));
    }

    pub(super) fn announce_stop(&self, reason: &str, left: Duration) -> io::Result<()> {
        let notice = serde_json::json!({
            "reason": reason,
            "deadline": Timestamp::from(SystemTime::now()) + Span::from(left),
            "seconds_left": left.as_secs_f64().round() as u64,
        });
        self.at("stop", |path| {
            records::replace(path, format!("{notice}\n").as_bytes()).inspect_err(|_| {
                // Its existence is the message, and an empty file needs no disk space.
                let _ = File::create_new(path);
            })
        })
    }

    pub(super) fn says_finished(&self) -> bool {
        self.at("finished", |path| fs::symlink_metadata(path)).is_ok()
    }
}
