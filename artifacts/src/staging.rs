//! Building a folder from names that cannot be trusted, out of sight until it is whole.
//!
//! One rule keeps every write inside: a new thing's parent must be a real folder that was made
//! here, and nothing is ever replaced. So no path leads through a link.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use crate::StoreError;
use crate::error::{AtPath, Result};

/// Whether a path is one or more ordinary names, with no root and no `..`.
pub(crate) fn is_plain(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    !bytes.is_empty()
        && !bytes.contains(&0)
        && path.components().all(|component| matches!(component, Component::Normal(_)))
}

/// Dropping it removes what was built.
pub(crate) struct Staging {
    root: TempDir,
    dest: PathBuf,
    folders: HashSet<PathBuf>,
}

impl Staging {
    /// Beside `dest`, so that a rename can put it in place.
    pub(crate) fn new(dest: &Path) -> Result<Self> {
        let dest = std::path::absolute(dest).at(dest)?;
        let Some(parent) = dest.parent().filter(|_| dest.file_name().is_some()) else {
            return Err(StoreError::Refused(format!("{dest:?} does not name a new folder")));
        };
        fs::create_dir_all(parent).at(parent)?;
        let root = TempDir::with_prefix_in(".partial-", parent).at(parent)?;
        Ok(Self { root, dest, folders: HashSet::from([PathBuf::new()]) })
    }

    pub(crate) fn root(&self) -> &Path {
        self.root.path()
    }

    pub(crate) fn has_folder(&self, path: &Path) -> bool {
        self.folders.contains(path)
    }

    /// The owner can always enter and change a folder, or it could be neither filled nor removed.
    pub(crate) fn folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.create(path, |at| DirBuilder::new().mode(mode & 0o777 | 0o700).create(at))?;
        self.folders.insert(path.into());
        Ok(())
    }

    pub(crate) fn file(&self, path: &Path, mode: u32) -> Result<File> {
        self.create(path, |at| {
            OpenOptions::new().write(true).create_new(true).mode(mode & 0o777).open(at)
        })
    }

    pub(crate) fn link(&self, path: &Path, target: &Path) -> Result<()> {
        self.create(path, |at| symlink(target, at))
    }

    fn create<T>(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        if !is_plain(path) || !path.parent().is_some_and(|parent| self.folders.contains(parent)) {
            return Err(StoreError::Damaged(format!("{path:?} is not inside its folder")));
        }
        let at = self.root().join(path);
        match make(&at) {
            // These are the name's fault. Blaming the disk would send the job from node to node.
            Err(error) if is_bad_name(&error) => {
                Err(StoreError::Damaged(format!("{path:?} cannot be created: {error}")))
            }
            made => made.at(&at),
        }
    }

    /// Puts the folder in place of any that was there.
    pub(crate) fn finish(self) -> Result<()> {
        match fs::remove_dir_all(&self.dest) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.at(&self.dest)?,
        }
        self.finish_as_new()
    }

    /// Fails if anything but an empty folder is in the way.
    pub(crate) fn finish_as_new(mut self) -> Result<()> {
        fs::rename(self.root(), &self.dest).at(&self.dest)?;
        self.root.disable_cleanup(true);
        Ok(())
    }
}

fn is_bad_name(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput};
    matches!(error.kind(), AlreadyExists | InvalidFilename | InvalidInput)
}
