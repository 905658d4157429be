//! One attempt's folder. It is all that the agent, the supervisor and the job share.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use godwit_events::AttemptId;

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

macro_rules! places {
    ($($(#[$doc:meta])* $place:ident),* $(,)?) => {
        $($(#[$doc])*
        pub(crate) fn $place(&self) -> PathBuf {
            self.0.join(stringify!($place))
        })*
    };
}

impl Folder {
    /// The name is unique, because a restored cluster may reuse an id while its old folder lingers.
    pub(crate) fn new(attempts: &Path, attempt: AttemptId) -> Self {
        Self(attempts.join(format!("{attempt}-{:08x}", uuid::Uuid::new_v4().as_fields().0)))
    }

    pub(crate) fn all(attempts: &Path) -> io::Result<Vec<Self>> {
        match fs::read_dir(attempts) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(Self(entry?.path()))).collect(),
        }
    }

    places! {
        /// Whose attempt this is. Written before anything else happens.
        intent,
        /// What the supervisor is to run. Once this exists, the attempt is never started again.
        launch,
        /// How far the command got.
        fate,
        /// A FIFO from the agent to the supervisor.
        orders,
        /// A FIFO from the supervisor to the agent.
        news,
        output,
        /// Which checkpoint entries have been dealt with.
        ledger,
        /// Exists once the leader no longer wants the attempt.
        dropped,
        /// The job's working directory.
        work,
        control,
        checkpoints,
        /// Holds the restored entry.
        resume,
    }
}

/// Deletes a folder, even if the job made parts of it read-only.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
                let entries = fs::read_dir(folder)?.flatten();
                let inner = entries.filter(|entry| entry.file_type().is_ok_and(|t| t.is_dir()));
                folders.extend(inner.map(|entry| entry.path()));
            }
            fs::remove_dir_all(path)
        }
        done => done,
    }
}
