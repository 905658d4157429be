//! Storing one member's part: list, copy, list again, write the manifest, compare with the others.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};
use std::pin::pin;

use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use godwit_events::units::ByteSize;
use godwit_events::{CheckpointId, Digest, JobId, Part, Rank, TenantName};

use super::listing::{self, Found, HashingReader, Listing, Stamp, digest_of};
use super::manifest::{Content, Item, Manifest, Name, Union};
use super::pieces::{Buffer, PIECE_BYTES};
use super::{Checkpoints, Keys};
use crate::error::Result;
use crate::tasks::{blocking, few_at_a_time};
use crate::{Fence, StoreError, digest, versioned};

/// One member's copy of a complete entry.
#[derive(Clone, Copy, Debug)]
pub struct PartSource<'a> {
    pub rank: Rank,
    /// The entry's folder. If it is absent or empty, so is the part.
    pub entry: &'a Path,
    /// Holds the entry.
    pub fence: &'a Fence,
    /// The job's `checkpoint.complete`. Ranks may write different things in this file.
    pub marker: &'a str,
    /// The entry is on a shared file system: hash its files, and copy nothing.
    pub in_place: bool,
}

impl Checkpoints {
    /// Stores one member's part durably. Once a call has stored it, a repeat gives the same part.
    ///
    /// [`StoreError::Changed`], [`StoreError::Clash`] and [`StoreError::Refused`] mean that this
    /// save must be abandoned.
    pub async fn upload_part(
        &self,
        tenant: &TenantName,
        job: JobId,
        epoch: u32,
        id: CheckpointId,
        source: PartSource<'_>,
    ) -> Result<Part> {
        let keys = Keys::new(tenant, job, epoch, id);
        let rank = source.rank;
        // An agent that restarts may be asked again after the log took its first answer, so
        // the files of a finished part are never rewritten.
        let json: Bytes = match self.objects.get(&keys.manifest(rank)).await? {
            Some(json) => json,
            None => versioned::to_json(&self.store_files(&keys, source).await?).into(),
        };
        let manifest = Manifest::from_json(&json, rank)?;
        let part = Part {
            // On a shared file system every member sees the same files. They count once.
            bytes: ByteSize(if source.in_place && rank > 0 { 0 } else { manifest.bytes() }),
            manifest: digest(&json),
        };
        // Each member writes before it reads, so of any two at least one sees the other.
        self.objects.put(&keys.manifest(rank), json).await?;
        self.check_against_others(&keys, rank, &manifest).await?;
        Ok(part)
    }

    async fn store_files(&self, keys: &Keys, source: PartSource<'_>) -> Result<Manifest> {
        let entry = source.entry.to_owned();
        let before = listing::list(source.fence, &entry).await?;
        let files = before.iter().filter_map(|(path, found)| match found {
            Found::File(stamp) => Some((entry.join(path), *stamp)),
            Found::Folder | Found::Link(_) => None,
        });
        let files: VecDeque<_> = files.collect();
        let digests = if source.in_place {
            let hash = |(path, stamp)| digest_of(source.fence, path, stamp);
            few_at_a_time(files.into_iter().map(hash).collect()).await?
        } else {
            let cutter = Cutter { fence: source.fence.clone(), files, open: None, digests: vec![] };
            self.copy(keys, source.rank, cutter).await?
        };
        if let Some(path) =
            listing::difference(&before, &listing::list(source.fence, &entry).await?)
        {
            return Err(StoreError::Changed { path: entry.join(path) });
        }
        let marker: PathBuf =
            Path::new(source.marker).components().filter(|c| *c != Component::CurDir).collect();
        Ok(Manifest {
            in_place: source.in_place.then_some(Name(entry)),
            marker: Name(marker),
            items: items(before, digests),
        })
    }

    /// Reads the next piece while those before it travel. Gives each file's digest.
    async fn copy(&self, keys: &Keys, rank: Rank, mut cutter: Cutter) -> Result<Vec<Digest>> {
        let mut sending = FuturesUnordered::new();
        for number in 0.. {
            let mut cut = pin!(async {
                let mut piece = Buffer::take().await;
                blocking(move || cutter.fill(&mut piece).map(|()| (cutter, piece))).await
            });
            let piece;
            (cutter, piece) = loop {
                tokio::select! {
                    cut = &mut cut => break cut?,
                    sent = sending.try_next(), if !sending.is_empty() => sent?,
                };
            };
            if piece.is_empty() {
                break;
            }
            let key = keys.piece(rank, number);
            sending.push(async move { self.objects.put(&key, Bytes::from_owner(piece)).await });
        }
        sending.try_collect::<()>().await?;
        Ok(cutter.digests)
    }

    async fn check_against_others(&self, keys: &Keys, rank: Rank, ours: &Manifest) -> Result<()> {
        let mut union = Union::default();
        union.add(rank, ours)?;
        let stored = self.objects.list(&keys.manifests()).await?;
        let mut work = Vec::new();
        for (name, _) in stored {
            let Some(other) = name.parse().ok().filter(|other| *other != rank) else { continue };
            let union = &union;
            work.push(async move {
                let Some(json) = self.objects.get(&keys.manifest(other)).await? else {
                    return Ok(());
                };
                union.check(other, &Manifest::from_json(&json, other)?)
            });
        }
        few_at_a_time(work).await.map(drop)
    }
}

/// Reads files one after another, as if they were one.
struct Cutter {
    fence: Fence,
    files: VecDeque<(PathBuf, Stamp)>,
    open: Option<Box<HashingReader>>,
    digests: Vec<Digest>,
}

impl Cutter {
    fn fill(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        while (piece.len() as u64) < PIECE_BYTES {
            let mut reader = match self.open.take() {
                Some(reader) => reader,
                None => match self.files.pop_front() {
                    Some((path, stamp)) => HashingReader::open(&self.fence, path, stamp)?.into(),
                    None => break,
                },
            };
            match reader.read_into(piece)? {
                Some(digest) => self.digests.push(digest),
                None => self.open = Some(reader),
            }
        }
        Ok(())
    }
}

fn items(listing: Listing, digests: Vec<Digest>) -> Vec<Item> {
    let mut digests = digests.into_iter();
    let item = |(path, found)| {
        let content = match found {
            Found::Folder => Content::Folder,
            Found::Link(target) => Content::Link { target: Name(target) },
            Found::File(Stamp { size, executable, .. }) => {
                Content::File { size, executable, blake3: digests.next().expect("each was read") }
            }
        };
        Item { path: Name(path), content }
    };
    listing.into_iter().map(item).collect()
}
