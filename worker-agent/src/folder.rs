//! One attempt's folder. It is all that the agent, the supervisor and the job share.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use godwit_artifacts::{Fence, HeldFolder, User};
use godwit_events::AttemptId;

/// The mode of a folder that only its owner can enter.
pub(crate) const PRIVATE: u32 = 0o700;
/// The mode of a folder that others can pass through, and can neither list nor change.
pub(crate) const PASSABLE: u32 = 0o711;
/// How many folders [`remove_tree`] is inside at once.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

macro_rules! places {
    ($within:literal: $($(#[$doc:meta])* $place:ident),* $(,)?) => {
        $($(#[$doc])*
        pub(crate) fn $place(&self) -> PathBuf {
            self.0.join(concat!($within, stringify!($place)))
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

    /// Nobody else can enter it until [`Self::open_to_the_job`].
    pub(crate) fn create(&self) -> io::Result<()> {
        [self.0.clone(), self.agent(), self.control(), self.checkpoints()]
            .iter()
            .try_for_each(|f| make_private(f))
    }

    pub(crate) fn open_to_the_job(&self) -> io::Result<()> {
        fs::set_permissions(&self.0, Permissions::from_mode(PASSABLE))
    }

    pub(crate) fn of_the_job(&self) -> [PathBuf; 6] {
        [self.work(), self.control(), self.checkpoints(), self.resume(), self.home(), self.tmp()]
    }

    /// The way into those, for a job that runs as `user`.
    pub(crate) fn fence(&self, user: Option<User>) -> Fence {
        Fence::new(&self.0, user)
    }

    places! {
        "agent/":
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
        /// What the member was given of its GPUs.
        gpus,
        /// Exists once the leader no longer wants the attempt.
        dropped,
    }

    places! {
        "":
        /// What the job must neither read nor change.
        agent,
        /// The job's working directory.
        work,
        control,
        checkpoints,
        /// Holds the restored entry.
        resume,
        home,
        tmp,
        /// FIFOs that bring the output out of a container.
        streams,
        /// What a launcher needs to start workers on other nodes.
        launcher,
    }
}

/// Makes a folder, and any above it, for the owner alone. One that exists is left as it is.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(path)
}

/// Deletes a folder, however deep or read-only the job made it. No link in it is followed, even
/// one that takes a folder's place meanwhile.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let top = match unlock(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return fs::remove_file(path),
        top => top?,
    };
    while !empty(&top, &top, 0)? {}
    fs::remove_dir(path)
}

/// False if it moved some folders up to `top`, because they lay too deep.
fn empty(folder: &HeldFolder, top: &HeldFolder, depth: usize) -> io::Result<bool> {
    let mut is_done = true;
    for item in fs::read_dir(folder.path())? {
        let item = item?;
        if !item.file_type()?.is_dir() {
            fs::remove_file(item.path())?;
            continue;
        }
        if fs::remove_dir(item.path()).is_ok() {
            continue;
        }
        let inner = unlock(&item.path())?;
        if depth < MAX_DEPTH {
            is_done &= empty(&inner, top, depth + 1)?;
            fs::remove_dir(item.path())?;
        } else {
            fs::rename(item.path(), top.path().join(uuid::Uuid::new_v4().to_string()))?;
            is_done = false;
        }
    }
    Ok(is_done)
}

fn unlock(path: &Path) -> io::Result<HeldFolder> {
    let folder = HeldFolder::open(path)?;
    // If this is both needed and refused, the next step says so.
    let _ = fs::set_permissions(folder.path(), Permissions::from_mode(PRIVATE));
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_is_removed_and_nothing_that_it_links_to() {
        let root = tempfile::tempdir().unwrap();
        let (tree, outside) = (root.path().join("tree"), root.path().join("outside"));
        [&tree, &outside.join("kept")].iter().for_each(|path| fs::create_dir_all(path).unwrap());
        let mut deepest = HeldFolder::open(&tree).unwrap();
        // Deeper than a path can name, or a process usually has descriptors for.
        for _ in 0..2100 {
            let inner = deepest.path().join("d");
            fs::create_dir(&inner).unwrap();
            std::os::unix::fs::symlink(&outside, deepest.path().join("link")).unwrap();
            fs::set_permissions(deepest.path(), Permissions::from_mode(0o500)).unwrap();
            deepest = HeldFolder::open(&inner).unwrap();
        }
        remove_tree(&tree).unwrap();
        assert!(!tree.exists() && outside.join("kept").exists());
    }
}
