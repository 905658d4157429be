//! A marked store in a temporary folder, and ways to fill, compare and damage folders.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::pin::Pin;

use futures_util::FutureExt;
use godwit_artifacts::{ClusterStore, Fence, Store};
use godwit_events::{ClusterId, TenantName};
use tempfile::TempDir;

/// Asserts that a call failed with this variant of `StoreError`, and said these words.
macro_rules! assert_fails {
    ($result:expr, $variant:ident, $words:expr) => {{
        let error = $result.expect_err("it should have failed");
        assert!(matches!(error, godwit_artifacts::StoreError::$variant { .. }), "{error:?}");
        assert!(error.to_string().contains($words), "{error}");
    }};
}
pub(crate) use assert_fails;

pub(crate) struct Fixture {
    root: TempDir,
    pub(crate) store: ClusterStore,
    pub(crate) tenant: TenantName,
    pub(crate) fence: Fence,
}

impl Fixture {
    pub(crate) async fn new() -> Self {
        let root = TempDir::new().unwrap();
        let store = Store::open(root.path().join("store").to_str().unwrap()).unwrap();
        let store = store.cluster(ClusterId::default());
        store.mark().await.unwrap();
        Self { fence: Fence::new(root.path(), None), root, store, tenant: "ml".parse().unwrap() }
    }

    /// A path outside the store.
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    /// The file that holds an object.
    pub(crate) fn object(&self, key: &str) -> PathBuf {
        self.path(format!("store/{}/{key}", ClusterId::default()))
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.prepare(name), bytes).unwrap();
    }

    pub(crate) fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.prepare(name)).unwrap();
    }

    pub(crate) fn make_executable(&self, name: &str) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn prepare(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

/// Each path under a folder, with a description of what is there.
pub(crate) fn contents(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for child in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let (name, metadata) = (PathBuf::from(child.file_name()), child.metadata().unwrap());
        let description = if metadata.is_dir() {
            found.extend(contents(&child.path()).into_iter().map(|(p, d)| (name.join(p), d)));
            "a folder".to_owned()
        } else if metadata.is_symlink() {
            format!("a link to {:?}", fs::read_link(child.path()).unwrap())
        } else {
            let digest = godwit_artifacts::digest(&fs::read(child.path()).unwrap());
            format!("{digest}, executable: {}", metadata.permissions().mode() & 0o100 != 0)
        };
        found.insert(name, description);
    }
    found
}

/// The paths under a folder, in order.
pub(crate) fn paths(root: &Path) -> Vec<String> {
    contents(root).into_keys().map(|path| path.display().to_string()).collect()
}

/// Runs a test with one thread for blocking work, as [`step`] needs.
pub(crate) fn stepwise(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build();
    runtime.unwrap().block_on(test);
}

/// Polls a call once, and then lets the blocking work that this began finish.
pub(crate) async fn step(call: Pin<&mut impl Future>) {
    let (open, gate) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || gate.recv());
    assert!(call.now_or_never().is_none());
    drop(open);
    tokio::task::spawn_blocking(|| ()).await.unwrap();
}

/// The same bytes every time, with no stretch like another.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

/// The ways in which a stored file goes bad.
pub(crate) const DAMAGES: [fn(&Path); 4] = [flip_a_bit, truncate, empty, remove];

pub(crate) fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

pub(crate) fn truncate(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

fn empty(path: &Path) {
    fs::write(path, "").unwrap();
}

pub(crate) fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}
