//! Opening a store, and one cluster's corner of it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use godwit_events::ClusterId;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use crate::error::Result;
use crate::objects::{MARKER, Objects};
use crate::tasks::blocking;
use crate::{
    Checkpoints, History, Location, Logs, StoreAccess, StoreError, Workdirs, bucket, versioned,
};

/// A place for objects, which several clusters may share.
#[derive(Clone, Debug)]
pub struct Store {
    durable: Arc<dyn ObjectStore>,
    /// The same objects, written without waiting for the disk.
    quick: Arc<dyn ObjectStore>,
    location: Arc<Location>,
}

impl Store {
    /// Opens a folder, given as a path or a `file://` URL, and creates it if it is absent.
    pub fn open(location: impl AsRef<str>) -> Result<Self> {
        Self::open_with(location, &StoreAccess::default())
    }

    /// Opens a folder or a bucket. It sends nothing, and fails at once without credentials.
    pub fn open_with(location: impl AsRef<str>, access: &StoreAccess) -> Result<Self> {
        match location.as_ref().parse()? {
            Location::Folder(folder) => Self::open_folder(&folder),
            ref location @ Location::Bucket { cloud, ref bucket, .. } => {
                let quick = bucket::open(cloud, bucket, access)?;
                Ok(Self { durable: Arc::clone(&quick), quick, location: location.clone().into() })
            }
        }
    }

    fn open_folder(folder: &Path) -> Result<Self> {
        let folder = create_durably(folder)
            .map_err(|error| StoreError::Unavailable(format!("cannot open {folder:?}: {error}")))?;
        let quick = LocalFileSystem::new_with_prefix(&folder).map_err(StoreError::unavailable)?;
        let durable = quick.clone().with_fsync(true);
        let location = Location::Folder(folder).into();
        Ok(Self { durable: Arc::new(durable), quick: Arc::new(quick), location })
    }

    /// What another process, in any working directory, should open.
    pub fn location(&self) -> String {
        self.location.to_string()
    }

    /// Does each thing that a cluster needs to, with an object of its own.
    pub async fn check(&self) -> Result<()> {
        let name = format!(".check-{}", uuid::Uuid::new_v4().simple());
        let objects = Objects::new(Arc::clone(&self.durable), Arc::clone(&self.location), "");
        let (key, bytes) = (format!("{name}/probe"), name.clone().into_bytes());
        let tried = async {
            objects.put(&key, bytes.clone()).await?;
            let (read, listed) = (objects.get(&key).await, objects.list(&name).await);
            objects.delete_under(&name).await?;
            match read?.is_some_and(|read| read == bytes) && listed?.len() == 1 {
                true => Ok(()),
                false => Err(StoreError::unavailable("it does not give back what it was given")),
            }
        };
        let remedy = match *self.location {
            Location::Folder(_) => "check that it is mounted, has room, and can be written to",
            Location::Bucket { .. } => {
                "check the endpoint, that the bucket exists, and that the credentials may write, \
                 read, list and delete"
            }
        };
        tried.await.map_err(|error| match error {
            StoreError::Unavailable(why) => StoreError::Unavailable(format!("{why}; {remedy}")),
            other => other,
        })
    }

    pub fn cluster(&self, cluster: ClusterId) -> ClusterStore {
        let objects = |store: &Arc<_>| {
            Objects::new(Arc::clone(store), Arc::clone(&self.location), &cluster.to_string())
        };
        ClusterStore { cluster, durable: objects(&self.durable), quick: objects(&self.quick) }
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
            let Some(folder) = folder else { return Ok(()) };
            let found = create_durably(&folder).and_then(fs::metadata);
            let mode = found.map_err(StoreError::unavailable)?.mode();
            // Some file systems have no modes. An agent checks for itself that jobs are kept out.
            let _ = fs::set_permissions(folder, Permissions::from_mode(mode & 0o7770));
            Ok(())
        })
        .await?;
        self.durable.put(MARKER, versioned::to_json(&self.cluster)).await
    }

    /// Where this machine sees the cluster's objects, unless they are in a bucket.
    pub fn folder(&self) -> Option<PathBuf> {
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
