//! Which of the node's folders a job may have in its container.
//!
//! The engine mounts as root, and a mount passes over the permissions of the folders above it. So
//! the job's user must be able to reach the source, and unable to put a link in its place between
//! our look and the engine's.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use godwit_artifacts::User;
use godwit_events::spec::Mount;
use rustix::fs::{Access, AtFlags, CWD, accessat};

pub(super) struct Allowed {
    folders: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    read_only: bool,
}

impl Allowed {
    /// Each entry is `PATH` or `PATH:ro`.
    pub(super) fn new(entries: &[String]) -> anyhow::Result<Self> {
        let folder = |entry: &String| {
            let (path, mode) = entry.trim().split_once(':').unwrap_or((entry.trim(), "rw"));
            let read_only = mode.eq_ignore_ascii_case("ro");
            ensure!(
                path.starts_with('/') && (read_only || mode.eq_ignore_ascii_case("rw")),
                "container_mounts: {entry:?} is not a folder; write one such as /data or /data:ro"
            );
            Ok(Folder { path: path.into(), read_only })
        };
        Ok(Self { folders: entries.iter().map(folder).collect::<anyhow::Result<_>>()? })
    }

    /// The mount with the links in its source resolved. `user` is `None` where there are no walls.
    pub(super) fn admit(&self, mount: &Mount, user: Option<User>) -> Result<Mount, String> {
        let source = resolve(&mount.source, user)?;
        let admitted = self.permit(&source, mount, user)?;
        match fixed_part(&source, user)? {
            fixed if fixed == source => Ok(admitted),
            fixed => Err(format!(
                "the job's user could replace {source:?} while it is being mounted; mount {fixed:?}"
            )),
        }
    }

    /// A mount through which the job writes to `path` under that very name.
    pub(super) fn reach(&self, path: &str, user: Option<User>) -> Result<Mount, String> {
        let source = resolve(path, user)?;
        let fixed = fixed_part(&source, user)?;
        if fixed != source && source != Path::new(path) {
            return Err(format!("{path:?} goes through a link; write {source:?}"));
        }
        let target = if fixed == source { path.into() } else { text(&fixed)? };
        let mount = Mount { source: text(&fixed)?, target, read_only: false };
        // This holds the target to the rules for any other.
        let mount = mount.to_string().parse::<Mount>().map_err(|error| error.to_string())?;
        self.admit(&mount, user).and_then(|admitted| match admitted.read_only {
            true => Err(format!("{path:?} has a name that cannot be mounted; give another")),
            false => Ok(admitted),
        })
    }

    fn permit(&self, source: &Path, mount: &Mount, user: Option<User>) -> Result<Mount, String> {
        let admitted = Mount { source: text(source)?, ..mount.clone() };
        if user.is_none() && self.folders.is_empty() {
            return Ok(admitted);
        }
        // A file system may have been mounted since the agent started. No job has a say in these
        // links, or it could aim an allowed folder anywhere.
        let real = |folder: &Folder| {
            let is_fixed = fixed_part(&folder.path, user).is_ok_and(|fixed| fixed == folder.path);
            if is_fixed { folder.path.canonicalize().ok() } else { Some(folder.path.clone()) }
        };
        let all = self.folders.iter().filter_map(|folder| Some((real(folder)?, folder.read_only)));
        let around: Vec<_> = all.clone().filter(|(path, _)| source.starts_with(path)).collect();
        let Some((_, read_only)) = around.iter().max() else {
            let allowed: Vec<_> = self.folders.iter().map(|folder| &folder.path).collect();
            return Err(format!(
                "{source:?} is not in a folder that this node allows, which are {allowed:?}; ask \
                 an admin to add it to the agent's container_mounts"
            ));
        };
        let holds_read_only = all.clone().any(|(path, only)| only && path.starts_with(source));
        if !mount.read_only && (*read_only || holds_read_only) {
            return Err(format!("this node allows {source:?} only for reading; add :ro"));
        }
        Ok(admitted)
    }
}

fn as_user<T>(user: Option<User>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    match user {
        Some(user) => user.act(work),
        None => work(),
    }
}

fn resolve(path: &str, user: Option<User>) -> Result<PathBuf, String> {
    as_user(user, || fs::canonicalize(path))
        .map_err(|error| format!("the job's user cannot reach {path:?} on this node: {error}"))
}

fn text(path: &Path) -> Result<String, String> {
    let plain = path.to_str().filter(|text| !text.contains(|c: char| c == ':' || c.is_control()));
    plain.map(Into::into).ok_or_else(|| format!("{path:?} has a name that cannot be mounted"))
}

/// The longest start of `path` in which the user can rename nothing.
fn fixed_part(path: &Path, user: Option<User>) -> Result<PathBuf, String> {
    let Some(user) = user else { return Ok(path.into()) };
    let mut fixed = PathBuf::from("/");
    let walked = user.act(|| {
        for name in path.iter().skip(1) {
            let (above, next) = (fs::metadata(&fixed)?, fs::symlink_metadata(fixed.join(name))?);
            let is_shielded = above.mode() & libc::S_ISVTX != 0 && next.uid() != user.uid;
            let may_write = accessat(CWD, &fixed, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
            if above.uid() == user.uid || (may_write && !is_shielded) {
                break;
            }
            fixed.push(name);
        }
        Ok(())
    });
    walked.map(|()| fixed).map_err(|error| format!("cannot look at {path:?}: {error}"))
}
