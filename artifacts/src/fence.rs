//! The one way into folders that a job can change at any moment.
//!
//! Two rules hold, each enough against most tricks and together against all. No link is followed,
//! and a folder is held open while it is used, so a swap leads nowhere. And the work is done as
//! the job's user, so a hard link or a chosen path gives only what the job could take itself.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::User;

const HOLD: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Everything under one folder, as a job's user may see it. All calls block.
#[derive(Clone, Debug)]
pub struct Fence {
    base: PathBuf,
    user: Option<User>,
}

impl Fence {
    /// Links are followed in `base`, which is absolute, and nowhere beneath it. With no user, the
    /// work is done with the process's own rights.
    pub fn new(base: impl Into<PathBuf>, user: Option<User>) -> Self {
        Self { base: base.into(), user }
    }

    pub fn user(&self) -> Option<User> {
        self.user
    }

    /// Makes the base, if it is absent.
    pub fn create(&self) -> io::Result<()> {
        self.act(|| std::fs::create_dir_all(&self.base))
    }

    /// Gives `work` a path that stays with `folder` wherever that is moved. It may add one name
    /// to it, and must not follow a link of that name.
    ///
    /// A link on the way is [`ErrorKind::NotADirectory`], and so is a way out of the base.
    pub fn inside<T>(
        &self,
        folder: &Path,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.act(|| work(&self.hold(folder)?.path()))
    }

    /// The same for one item, which `work` must not follow if it is a link.
    pub fn at<T>(&self, path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or_else(outside)?;
        self.inside(folder, |folder| work(&folder.join(name)))
    }

    fn act<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match self.user {
            Some(user) => user.act(work),
            None => work(),
        }
    }

    fn hold(&self, folder: &Path) -> io::Result<HeldFolder> {
        let beneath = folder.strip_prefix(&self.base).map_err(|_| outside())?;
        // The usual path has no link in it anywhere, and one call shows that.
        let is_plain = beneath.components().all(|step| matches!(step, Component::Normal(_)));
        if is_plain
            && let Ok(held) = openat2(CWD, folder, HOLD, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        {
            return Ok(HeldFolder(held));
        }
        // Resolved as text and then walked, since the kernel's own links under /proc would lead
        // past the permissions of the folders on the way.
        let real = self.base.canonicalize()?.join(beneath);
        let mut held = HeldFolder::open(Path::new("/"))?;
        for step in real.components().skip(1) {
            let Component::Normal(name) = step else { return Err(outside()) };
            held = HeldFolder::open_in(&held.0, name.as_ref())?;
        }
        Ok(held)
    }
}

fn outside() -> io::Error {
    io::Error::new(ErrorKind::NotADirectory, "it is outside the job's folders")
}

/// A real folder, whatever becomes of its name.
#[derive(Debug)]
pub struct HeldFolder(OwnedFd);

impl HeldFolder {
    /// Fails if the last name in the path is a link.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_in(CWD, path)
    }

    fn open_in(parent: impl AsFd, path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(parent, path, HOLD, Mode::empty())?))
    }

    /// Good in this process, for as long as the folder is held.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}
