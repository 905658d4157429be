//! Unpacking a workdir on a node. Any client can upload any bytes, so the tar is not trusted.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_WORKDIR_BYTES};
use godwit_events::{Digest, TenantName};
use tar::EntryType;

use super::{MAX_ITEMS, Workdirs};
use crate::StoreError;
use crate::error::{AtPath, Result};
use crate::staging::Staging;
use crate::tasks::blocking;

/// Room for the largest workdir, and as much again for its headers.
const MAX_BLOBS: usize = 2 * MAX_WORKDIR_BYTES as usize / MAX_BLOB_BYTES;
/// One item's headers. The tar reader keeps them in memory, whatever length they claim.
const MAX_HEADER_BYTES: u64 = 64 * 1024;
const BLOBS_AHEAD: usize = 8;

impl Workdirs {
    /// Makes `dest` a copy of the workdir `id`. It replaces any folder of that name, and only
    /// once every blob has been checked and every file written.
    pub async fn unpack(&self, tenant: &TenantName, id: Digest, dest: &Path) -> Result<()> {
        let blobs = self.blobs_of(tenant, id).await?;
        if blobs.len() > MAX_BLOBS {
            return Err(malformed(format!("it has more than {MAX_BLOBS} blobs")));
        }

        let dest = dest.to_owned();
        let (mut staging, mut tar) = blocking(move || {
            let staging = Staging::new(&dest)?;
            let tar = tempfile::tempfile_in(staging.root()).at(staging.root())?;
            Ok((staging, tar))
        })
        .await?;
        let fetches: Vec<_> = blobs.into_iter().map(|blob| self.blob(tenant, blob)).collect();
        let mut pieces = stream::iter(fetches).buffered(BLOBS_AHEAD);
        while let Some(piece) = pieces.try_next().await? {
            let at = staging.root().to_owned();
            tar = blocking(move || tar.write_all(&piece).at(&at).map(|()| tar)).await?;
        }
        blocking(move || {
            tar.rewind().at(staging.root())?;
            extract(tar, &mut staging)?;
            staging.finish()
        })
        .await
    }
}

fn extract(tar: File, staging: &mut Staging) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Metered { tar: BufReader::new(tar), left: &allowance });
    let mut count = 0;
    for entry in archive.entries().map_err(malformed)? {
        let mut entry = entry.map_err(malformed)?;
        // A tar that a user made may start each name with `./`, and leave folders unlisted.
        let path = entry.path().map_err(malformed)?;
        let path: PathBuf = path.components().filter(|step| *step != Component::CurDir).collect();
        let unlisted = path.ancestors().skip(1).take_while(|parent| !staging.has_folder(parent));
        let unlisted: Vec<_> = unlisted.collect();
        count += 1 + unlisted.len();
        if count > MAX_ITEMS {
            return Err(malformed(format!("it has more than {MAX_ITEMS} files")));
        }
        unlisted.into_iter().rev().try_for_each(|parent| staging.folder(parent, 0o777))?;
        let mode = entry.header().mode().map_err(malformed)?;
        let target = entry.link_name().map_err(malformed)?.map(|target| target.into_owned());
        match (entry.header().entry_type(), target) {
            // `git archive` notes its commit in one.
            (EntryType::XGlobalHeader, _) => {}
            (EntryType::Directory, _) if staging.has_folder(&path) => {}
            (EntryType::Directory, _) => staging.folder(&path, mode)?,
            (EntryType::Symlink, Some(target)) => staging.link(&path, &target)?,
            (EntryType::Regular, _) => {
                allowance.set(entry.size());
                let copied = io::copy(&mut entry, &mut staging.file(&path, mode)?);
                if copied.at(&staging.root().join(&path))? != entry.size() {
                    return Err(malformed(format!("it ends in the middle of {path:?}")));
                }
            }
            _ => return Err(malformed(format!("{path:?} is not a file, folder or link"))),
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

/// The tar reader quotes raw header bytes in its errors.
fn malformed(why: impl ToString) -> StoreError {
    let why: String = why.to_string().chars().filter(|c| !c.is_control()).take(500).collect();
    StoreError::Damaged(format!("the workdir is malformed: {why}"))
}

/// A reader that fails once its allowance is spent.
struct Metered<'a> {
    tar: BufReader<File>,
    left: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tar.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}
