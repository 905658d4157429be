//! Turning pieces back into files: many are fetched at once, and one thread writes and checks them.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::{Checkpoint, Digest, Rank};
use tokio::sync::mpsc;

use super::manifest::{Content, Manifest, Origin, Union};
use super::pieces::{Buffer, IN_FLIGHT, PIECE_BYTES};
use crate::error::AtPath;
use crate::staging::Staging;
use crate::tasks::blocking;
use crate::{StoreError, digest};

/// Where one checkpoint's objects come from. What it gives is checked, not trusted.
pub trait CheckpointSource: Sync {
    type Error: From<StoreError> + Send;

    /// Appends a piece of one rank's part or, with no piece, its manifest. `what` is for errors.
    fn read(
        &self,
        rank: Rank,
        piece: Option<u64>,
        what: String,
        into: &mut Vec<u8>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Makes the new folder `dest` a checked copy of a checkpoint, or leaves nothing behind.
pub async fn download<S: CheckpointSource>(
    source: &S,
    checkpoint: &Checkpoint,
    dest: &Path,
) -> Result<(), S::Error> {
    let refuse = |why| Err(StoreError::Refused(why).into());
    if fs::symlink_metadata(dest).is_ok() {
        return refuse(format!("{dest:?} exists, and nothing is overwritten; name a new folder"));
    }
    match contents(source, checkpoint).await? {
        (_, Some(entry)) => refuse(format!(
            "its job's checkpoint.path kept it in place, so the store has no copy; it is in {entry:?}"
        )),
        (union, None) => fetch(source, union, dest, Staging::finish_as_new).await,
    }
}

/// What the parts hold together, and the entry's path if it was kept in place.
pub(super) async fn contents<S: CheckpointSource>(
    source: &S,
    checkpoint: &Checkpoint,
) -> Result<(Union, Option<PathBuf>), S::Error> {
    let parts = (0..).zip(&checkpoint.parts);
    let reads: Vec<_> = parts.map(|(rank, part)| manifest(source, rank, part.manifest)).collect();
    let mut manifests = stream::iter(reads).buffered(IN_FLIGHT);
    let (mut union, mut in_place) = (Union::default(), None);
    while let Some((rank, manifest)) = manifests.try_next().await? {
        union.add(rank, &manifest).map_err(|clash| StoreError::Damaged(clash.to_string()))?;
        in_place = in_place.or(manifest.in_place.map(|entry| entry.0));
    }
    Ok((union, in_place))
}

pub(super) async fn manifest<S: CheckpointSource>(
    source: &S,
    rank: Rank,
    saved: Digest,
) -> Result<(Rank, Manifest), S::Error> {
    let (what, mut json) = (format!("the manifest of rank {rank}"), Vec::new());
    source.read(rank, None, what.clone(), &mut json).await?;
    let parsed = blocking(move || match digest(&json) == saved {
        true => Manifest::from_json(&json, rank),
        false => Err(StoreError::Damaged(format!("{what} fails its checksum"))),
    });
    Ok((rank, parsed.await?))
}

pub(super) async fn fetch<S: CheckpointSource>(
    source: &S,
    union: Union,
    dest: &Path,
    put_in_place: fn(Staging) -> Result<(), StoreError>,
) -> Result<(), S::Error> {
    let dest = dest.to_owned();
    let (mut writer, needed) = blocking(move || Writer::lay_out(union, &dest)).await?;
    let (to_writer, mut arrivals) = mpsc::unbounded_channel::<(Rank, u64, Buffer)>();
    let write = blocking(move || {
        while let Some((rank, number, piece)) = arrivals.blocking_recv() {
            writer.take(rank, number * PIECE_BYTES, &piece)?;
        }
        // Pieces stop coming early only if the other half has failed, or was dropped.
        if writer.wanted.is_empty() { put_in_place(writer.staging) } else { Ok(()) }
    });
    let read = async move {
        // Buffers are taken in order, so the piece that is written next never waits for one.
        let pieces = stream::iter(needed.into_iter().flat_map(Needed::pieces));
        let turns = pieces.then(|piece| async { (piece, Buffer::take().await) });
        let reads = turns.map(|((rank, number, what), mut buffer)| async move {
            source.read(rank, Some(number), what, &mut buffer).await?;
            Ok::<_, S::Error>((rank, number, buffer))
        });
        let mut pieces = pin!(reads.buffered(IN_FLIGHT));
        while let Some(piece) = pieces.try_next().await? {
            if to_writer.send(piece).is_err() {
                break;
            }
        }
        Ok::<_, S::Error>(())
    };
    let (read, written) = tokio::join!(read, write);
    written?;
    read
}

/// The pieces that one file is the first to need. A manifest may claim any size, so they are not
/// listed one by one.
struct Needed {
    rank: Rank,
    numbers: Range<u64>,
    file: PathBuf,
}

impl Needed {
    fn pieces(self) -> impl Iterator<Item = (Rank, u64, String)> {
        let Self { rank, numbers, file } = self;
        numbers.map(move |number| (rank, number, format!("{file:?}")))
    }
}

/// A file that is not empty, and the bytes of its part that it has yet to be given.
struct Wanted {
    path: PathBuf,
    rank: Rank,
    next: u64,
    end: u64,
    blake3: Digest,
}

struct Writer {
    staging: Staging,
    /// In the order of the pieces.
    wanted: VecDeque<Wanted>,
    /// The first of those, once it is begun.
    open: Option<(File, blake3::Hasher)>,
}

impl Writer {
    /// Makes every name first, with the files empty, so that a bad one is found before any transfer.
    fn lay_out(union: Union, dest: &Path) -> Result<(Self, Vec<Needed>), StoreError> {
        let (mut staging, mut wanted) = (Staging::new(dest)?, Vec::new());
        for (path, Origin { rank, offset, content, .. }) in union.0 {
            match content {
                Content::Folder => staging.folder(&path, 0o777)?,
                Content::Link { target } => staging.link(&path, &target.0)?,
                Content::File { size, blake3, executable } => {
                    staging.file(&path, if executable { 0o777 } else { 0o666 })?;
                    if size > 0 {
                        wanted.push(Wanted {
                            path,
                            rank,
                            next: offset,
                            end: offset + size,
                            blake3,
                        });
                    }
                }
            }
        }
        wanted.sort_unstable_by_key(|file| (file.rank, file.next));
        let mut needed = Vec::<Needed>::new();
        for Wanted { path, rank, next, end, .. } in &wanted {
            let before = needed.last().filter(|it| it.rank == *rank).map_or(0, |it| it.numbers.end);
            let numbers = before.max(next / PIECE_BYTES)..end.div_ceil(PIECE_BYTES);
            if !numbers.is_empty() {
                needed.push(Needed { rank: *rank, numbers, file: path.clone() });
            }
        }
        Ok((Self { staging, wanted: wanted.into(), open: None }, needed))
    }

    /// Takes the piece that begins at byte `start` of a rank's part.
    fn take(&mut self, rank: Rank, start: u64, piece: &[u8]) -> Result<(), StoreError> {
        let limit = start + PIECE_BYTES;
        while let Some(wanted) =
            self.wanted.front_mut().filter(|f| f.rank == rank && f.next < limit)
        {
            let (path, end) = (&wanted.path, wanted.end.min(limit));
            let Some(bytes) = piece.get((wanted.next - start) as usize..(end - start) as usize)
            else {
                return Err(StoreError::Damaged(format!("{path:?} is cut short in the store")));
            };
            let at = self.staging.root().join(path);
            let (mut file, mut hasher) = match self.open.take() {
                Some(open) => open,
                None => (File::options().write(true).open(&at).at(&at)?, blake3::Hasher::new()),
            };
            file.write_all(bytes).at(&at)?;
            hasher.update(bytes);
            wanted.next = end;
            if end < wanted.end {
                self.open = Some((file, hasher));
            } else {
                check_digest(path, Digest(hasher.finalize().into()), wanted.blake3)?;
                self.wanted.pop_front();
            }
        }
        Ok(())
    }
}

pub(super) fn check_digest(path: &Path, found: Digest, saved: Digest) -> Result<(), StoreError> {
    if found != saved {
        return Err(StoreError::Damaged(format!("{path:?} fails its checksum")));
    }
    Ok(())
}
