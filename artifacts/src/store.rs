//! Opening a store, and one cluster's corner of it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use godwit_events::ClusterId;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;

use crate::error::Result;
use crate::health::Health;
use crate::objects::{MARKER, Objects};
use crate::replicas::{Replica, Replicas, nowhere};
use crate::tasks::blocking;
use crate::{
    Checkpoints, Condition, History, Location, Locations, Logs, StoreAccess, StoreError, Workdirs,
    bucket, versioned,
};

/// A place for objects, or one in each region. Several clusters may share it.
#[derive(Clone, Debug)]
pub struct Store {
    /// The nearest comes first.
    sites: Vec<Site>,
    locations: Arc<Locations>,
}

#[derive(Clone, Debug)]
struct Site {
    region: Option<String>,
    durable: Arc<dyn ObjectStore>,
    /// The same objects, written without waiting for the disk.
    quick: Arc<dyn ObjectStore>,
    location: Arc<Location>,
    health: Health,
}

impl Store {
    /// Opens a folder, given as a path or a `file://` URL, and creates it if it is absent.
    pub fn open(location: impl AsRef<str>) -> Result<Self> {
        Self::open_with(location, &StoreAccess::default())
    }

    /// Opens a folder or a bucket, or one for each region. It sends nothing, and fails at once
    /// without credentials.
    pub fn open_with(location: impl AsRef<str>, access: &StoreAccess) -> Result<Self> {
        let Locations(all) = location.as_ref().parse()?;
        let open = |(region, location)| Site::open(region, location, access);
        let sites = all.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let opened =
            sites.iter().map(|site| (site.region.clone(), Location::clone(&site.location)));
        Ok(Self { locations: Locations(opened.collect()).into(), sites })
    }

    /// Tries this region's store first, and then those that are listed after it.
    pub fn near(mut self, region: &str) -> Self {
        let region = Some(region.to_ascii_lowercase());
        let own = self.sites.iter().position(|site| site.region == region);
        self.sites.rotate_left(own.unwrap_or(0));
        self
    }

    /// What another process, in any working directory, should open.
    pub fn location(&self) -> String {
        self.locations.to_string()
    }

    /// Those that have a store. Empty if there is one for the whole cluster.
    pub fn regions(&self) -> Vec<String> {
        self.locations.0.iter().filter_map(|(region, _)| region.clone()).collect()
    }

    /// Does each thing that a cluster needs to in each store, with an object of its own.
    pub async fn check(&self) -> Result<()> {
        try_join_all(self.sites.iter().map(Site::check).collect::<Vec<_>>()).await.map(drop)
    }

    pub fn cluster(&self, cluster: ClusterId) -> ClusterStore {
        let replicas = |pick: fn(&Site) -> &Arc<dyn ObjectStore>| {
            let replica = |site: &Site| Replica {
                region: site.region.clone(),
                objects: Objects::new(
                    pick(site).clone(),
                    site.location.clone(),
                    &cluster.to_string(),
                ),
                health: site.health.clone(),
            };
            Replicas(self.sites.iter().map(replica).collect())
        };
        ClusterStore {
            cluster,
            durable: replicas(|it| &it.durable),
            quick: replicas(|it| &it.quick),
        }
    }
}

impl Site {
    fn open(region: Option<String>, mut location: Location, access: &StoreAccess) -> Result<Self> {
        let (durable, quick): (Arc<dyn ObjectStore>, Arc<dyn ObjectStore>) = match &mut location {
            Location::Bucket { cloud, bucket, .. } => {
                let client = bucket::open(*cloud, bucket, &access.of_store(region.as_deref())?)?;
                (Arc::clone(&client), client)
            }
            // A lost region's folder is not touched: that could hang, or make an empty one.
            Location::Folder(folder) if region.is_some() => {
                *folder = std::path::absolute(&folder).map_err(StoreError::unavailable)?;
                let root = Key::from_absolute_path(&folder).map_err(StoreError::unavailable)?;
                let open =
                    |sync| PrefixStore::new(LocalFileSystem::new().with_fsync(sync), root.clone());
                (Arc::new(open(true)), Arc::new(open(false)))
            }
            Location::Folder(folder) => {
                let failed =
                    |error| StoreError::Unavailable(format!("cannot open {folder:?}: {error}"));
                *folder = create_durably(folder).map_err(failed)?;
                let quick =
                    LocalFileSystem::new_with_prefix(folder).map_err(StoreError::unavailable)?;
                (Arc::new(quick.clone().with_fsync(true)), Arc::new(quick))
            }
        };
        let [durable, quick] = [durable, quick].map(|store| match &access.outage {
            Some(outage) => outage.over(store),
            None => store,
        });
        Ok(Self { region, durable, quick, location: location.into(), health: Health::default() })
    }

    async fn check(&self) -> Result<()> {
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
        let place = self.region.as_ref().map(|region| format!("in {region}, ")).unwrap_or_default();
        tried.await.map_err(|error| match error {
            StoreError::Unavailable(why) => {
                StoreError::Unavailable(format!("{place}{why}; {remedy}"))
            }
            other => other,
        })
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

fn close(folder: &Path) -> io::Result<()> {
    let mode = create_durably(folder).and_then(fs::metadata)?.mode();
    // Some file systems have no modes. An agent checks for itself that jobs are kept out.
    let _ = fs::set_permissions(folder, Permissions::from_mode(mode & 0o7770));
    Ok(())
}

/// One cluster's objects.
#[derive(Clone, Debug)]
pub struct ClusterStore {
    cluster: ClusterId,
    durable: Replicas,
    quick: Replicas,
}

impl ClusterStore {
    /// Leaves the mark that [`Self::is_marked`] looks for, and closes the cluster's folder to all
    /// but its owner and group.
    ///
    /// Until then, data that is absent counts as a failing store and not as damage: an empty
    /// folder is more likely a missing mount than a loss.
    pub async fn mark(&self) -> Result<()> {
        for Replica { objects, health, .. } in self.durable.0.iter() {
            if let Some(folder) = objects.folder() {
                blocking(move || close(&folder).map_err(StoreError::unavailable)).await?;
            }
            objects.put(MARKER, versioned::to_json(&self.cluster)).await?;
            health.forget();
        }
        Ok(())
    }

    /// Leaves out the stores of all other regions. A cluster's only store always stays.
    pub fn only(&self, regions: &[String]) -> Self {
        let (durable, quick) = (self.durable.only(regions), self.quick.only(regions));
        Self { cluster: self.cluster, durable, quick }
    }

    /// Where this machine sees the nearest store's objects, unless they are in a bucket.
    pub fn folder(&self) -> Option<PathBuf> {
        self.durable.0.first()?.objects.folder()
    }

    /// The same, for each store that works.
    pub async fn folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for replica in self.durable.0.iter() {
            if let Some(folder) = replica.objects.folder()
                && replica.is_up().await
            {
                folders.push(folder);
            }
        }
        folders
    }

    /// Whether this is the store that the leader uses, and not a private folder of the same name.
    /// Of several, one is enough.
    pub async fn is_marked(&self) -> Result<bool> {
        let mut looks: FuturesUnordered<_> =
            self.durable.0.iter().map(|replica| replica.objects.size(MARKER)).collect();
        let mut verdict = Ok(false);
        while let Some(look) = looks.next().await {
            match look {
                Ok(Some(_)) => return Ok(true),
                Ok(None) => {}
                Err(error) => verdict = Err(error),
            }
        }
        verdict
    }

    /// Of the nearest store. A folder on a dead mount may never answer.
    pub async fn condition(&self) -> Result<Condition> {
        self.durable.0.first().ok_or_else(nowhere)?.objects.condition().await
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
