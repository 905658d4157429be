//! Opening a store, and one cluster's corner of it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use godwit_events::ClusterId;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use percent_encoding::percent_decode_str;

use crate::error::Result;
use crate::objects::{MARKER, Objects};
use crate::tasks::blocking;
use crate::{Checkpoints, History, Logs, StoreError, Workdirs, versioned};

/// A place for objects, which several clusters may share.
#[derive(Clone, Debug)]
pub struct Store {
    durable: Arc<dyn ObjectStore>,
    /// The same objects, written without waiting for the disk.
    quick: Arc<dyn ObjectStore>,
    folder: PathBuf,
}

impl Store {
    /// Opens a folder, given as a path or a `file://` URL, and creates it if it is absent.
    pub fn open(location: impl AsRef<str>) -> Result<Self> {
        let folder = parse_location(location.as_ref())?;
        let folder = create_durably(&folder)
            .map_err(|error| StoreError::Unavailable(format!("cannot open {folder:?}: {error}")))?;
        let quick = LocalFileSystem::new_with_prefix(&folder).map_err(StoreError::unavailable)?;
        let durable = quick.clone().with_fsync(true);
        Ok(Self { durable: Arc::new(durable), quick: Arc::new(quick), folder })
    }

    /// What another process, in any working directory, should pass to [`Store::open`].
    pub fn location(&self) -> String {
        self.folder.display().to_string()
    }

    pub fn cluster(&self, cluster: ClusterId) -> ClusterStore {
        let objects = |store: &Arc<_>| Objects::new(Arc::clone(store), &self.folder, cluster);
        ClusterStore { cluster, durable: objects(&self.durable), quick: objects(&self.quick) }
    }
}

fn parse_location(location: &str) -> Result<PathBuf> {
    let refuse = |why: String| Err(StoreError::Refused(why));
    match location.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        None if location.is_empty() => refuse("the store is empty; give a folder's path".into()),
        None => Ok(location.into()),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = rest.strip_prefix("localhost").unwrap_or(rest);
            if !path.starts_with('/') {
                return refuse(format!("{location:?} names a host; write file:///absolute/path"));
            }
            Ok(OsString::from_vec(percent_decode_str(path).collect()).into())
        }
        // Only the scheme is repeated, because the rest may hold a password.
        Some((scheme, _)) => refuse(format!(
            "{}:// stores are not supported by this version; give a folder that every node mounts",
            scheme.escape_debug()
        )),
    }
}

/// A folder's name is on disk only once its parent is synced.
fn create_durably(folder: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let absent = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    for parent in folder.ancestors().skip(1).take(absent) {
        File::open(parent)?.sync_all()?;
    }
    folder.canonicalize()
}

/// One cluster's objects.
#[derive(Clone, Debug)]
pub struct ClusterStore {
    cluster: ClusterId,
    durable: Objects,
    quick: Objects,
}

impl ClusterStore {
    /// Leaves the mark that [`Self::is_marked`] looks for, and closes the cluster's folder to all
    /// but its owner and group.
    ///
    /// Until then, data that is absent counts as a failing store and not as damage: an empty
    /// folder is more likely a missing mount than a loss.
    pub async fn mark(&self) -> Result<()> {
        let folder = self.folder();
        blocking(move || {
            let found = create_durably(&folder).and_then(fs::metadata);
            let mode = found.map_err(StoreError::unavailable)?.mode();
            // Some file systems have no modes. An agent checks for itself that jobs are kept out.
            let _ = fs::set_permissions(folder, Permissions::from_mode(mode & 0o7770));
            Ok(())
        })
        .await?;
        self.durable.put(MARKER, versioned::to_json(&self.cluster)).await
    }

    /// Where this machine sees the cluster's objects.
    pub fn folder(&self) -> PathBuf {
        self.durable.folder()
    }

    /// Whether this is the store that the leader uses, and not a private folder of the same name.
    pub async fn is_marked(&self) -> Result<bool> {
        Ok(self.durable.size(MARKER).await?.is_some())
    }

    pub fn logs(&self) -> Logs {
        Logs { objects: self.quick.clone() }
    }

    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints { objects: self.durable.clone() }
    }

    pub fn workdirs(&self) -> Workdirs {
        Workdirs { objects: self.durable.clone() }
    }

    pub fn history(&self) -> History {
        History { objects: self.durable.clone() }
    }
}
