//! File operations that survive a crash, and the lock that keeps other processes out.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a predecessor that is already exiting to let go.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_POLL: Duration = Duration::from_millis(10);
/// The log's own syncs queue behind whatever a large file has yet to write.
const SYNC_EVERY: usize = 4 << 20;

/// Exclusive use of a folder. The kernel releases it if the process dies.
pub(crate) struct FolderLock(File);

impl FolderLock {
    pub(crate) fn acquire(folder: &Path) -> io::Result<Self> {
        create_folder(folder)?;
        let path = folder.join("lock");
        let file = File::options().create(true).append(true).open(&path).at(&path)?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match file.try_lock() {
                // The last holder may have died between a rename and its sync.
                Ok(()) => return sync_parent(&path).map(|()| Self(file)),
                Err(TryLockError::Error(error)) => return Err(error).at(&path),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(LOCK_POLL);
                }
                Err(TryLockError::WouldBlock) => {
                    let advice = "in use by another process; stop it or choose another folder";
                    return Err(io::Error::new(io::ErrorKind::ResourceBusy, advice)).at(folder);
                }
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a freshly forked child still shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Puts the path into an I/O error, which otherwise does not say which file it concerns.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> io::Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

/// Creates `folder` and its missing parents, durably.
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder).at(folder)?;
    let missing: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(&folder).at(&folder)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// After a crash, `path` holds either what it held before or all of `parts`.
pub(crate) fn replace_file(path: &Path, parts: &[&[u8]]) -> io::Result<File> {
    // One name for every draft in a folder, so that crashes cannot pile them up.
    let draft = path.with_file_name("draft");
    let mut file = File::create(&draft).at(&draft)?;
    let written = parts.iter().flat_map(|part| part.chunks(SYNC_EVERY)).try_for_each(|chunk| {
        file.write_all(chunk)?;
        if chunk.len() == SYNC_EVERY { file.sync_data() } else { Ok(()) }
    });
    if let Err(error) = written.and_then(|()| file.sync_all()) {
        let _ = fs::remove_file(&draft);
        return Err(error).at(path);
    }
    fs::rename(&draft, path).at(path)?;
    sync_parent(path)?;
    Ok(file)
}

/// A file's name belongs to its folder, which needs a sync of its own.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    File::open(parent).and_then(|folder| folder.sync_all()).at(parent)
}
