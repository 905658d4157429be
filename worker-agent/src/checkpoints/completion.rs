//! What shows that an entry is complete: the job's marker, or what its library is known to write.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use godwit_artifacts::Fence;
use godwit_events::spec::{CheckpointSpec, Preset};

/// The name of Lightning's one file within an entry.
pub(crate) const LIGHTNING_FILE: &str = "model.ckpt";
const TRAINER_STATE: &str = "trainer_state.json";
const TRAINER_SENTINEL: &str = "checkpoint-is-incomplete.txt";
const DCP_METADATA: &str = ".metadata";

#[derive(Clone, Debug)]
pub(super) struct Completion {
    pub(super) marker: String,
    preset: Option<Preset>,
}

impl Completion {
    pub(super) fn of(terms: &CheckpointSpec) -> Self {
        Self { marker: terms.complete.clone(), preset: terms.preset }
    }

    /// The file whose writing completed the entry, if it is complete.
    pub(super) fn proof(&self, fence: &Fence, entry: &Path) -> Option<Metadata> {
        let marker = fence.at(&entry.join(&self.marker), |at| fs::symlink_metadata(at));
        marker.ok().or_else(|| {
            let proof = match self.preset? {
                Preset::HuggingFace => trainer_proof,
                Preset::Lightning => |held: &Path| whole_archive(&held.join(LIGHTNING_FILE)),
                Preset::Dcp => dcp_proof,
            };
            fence.inside(entry, |held| Ok(proof(held))).ok()?
        })
    }

    /// Makes an entry of the newest lone `.ckpt` file. The entry holds a hard link, so Lightning
    /// finds its file where it left it, and may delete it in the middle of an upload.
    pub(super) fn gather(&self, fence: &Fence, folder: &Path) -> io::Result<()> {
        if self.preset != Some(Preset::Lightning) {
            return Ok(());
        }
        let newest = fence.inside(folder, |held| {
            let files = fs::read_dir(held)?.flatten().filter_map(|item| {
                let stem = item.file_name().to_str()?.strip_suffix(".ckpt")?.to_owned();
                Some((written(&whole_archive(&item.path())?), stem))
            });
            Ok(files.max())
        });
        // The scan that follows says what is wrong with the folder itself.
        let Ok(Some(((seconds, nanoseconds), stem))) = newest else { return Ok(()) };
        // With the time in it, a name such as `last` gives a new entry each time.
        let short = &stem[..stem.floor_char_boundary(200)];
        let entry = folder.join(format!("{short}@{seconds}.{:03}", nanoseconds / 1_000_000));
        let linked = fence.inside(folder, |held| {
            fence.at(&entry, |at| fs::create_dir(at))?;
            let file = held.join(format!("{stem}.ckpt"));
            fence.at(&entry.join(LIGHTNING_FILE), |to| fs::hard_link(file, to))
        });
        match linked {
            Err(e) if matches!(e.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => Ok(()),
            linked => linked,
        }
    }
}

/// Trainer writes in place, and its state last. Only a save that a signal caused has a sentinel.
fn trainer_proof(entry: &Path) -> Option<Metadata> {
    let (state, end) = ending::<3>(&entry.join(TRAINER_STATE))?;
    if &end != b"\n}\n" || fs::symlink_metadata(entry.join(TRAINER_SENTINEL)).is_ok() {
        return None;
    }
    // No barrier holds the state back for other ranks' files. One that is late makes a new save.
    Some(newest(entry, |name| name.starts_with("rng_state")).filter(later(&state)).unwrap_or(state))
}

/// The metadata is renamed into place, but outlives shards that are being written again.
fn dcp_proof(entry: &Path) -> Option<Metadata> {
    let metadata = fs::symlink_metadata(entry.join(DCP_METADATA)).ok()?;
    let shard = newest(entry, |name| name.ends_with(".distcp"));
    shard.filter(later(&metadata)).is_none().then_some(metadata)
}

/// `torch.save` writes a zip archive, which ends in a record of 22 bytes. Lightning copies it into
/// place when the temporary folder is on another file system, so its name alone proves nothing.
fn whole_archive(path: &Path) -> Option<Metadata> {
    let (file, end) = ending::<22>(path)?;
    end.starts_with(b"PK\x05\x06").then_some(file)
}

/// The entry that Trainer will load when it has finished, according to this one's state.
pub(super) fn best_named_by(fence: &Fence, entry: &Path) -> Option<String> {
    let (state, _) = fence.at(&entry.join(TRAINER_STATE), |at| Ok(open(at))).ok()??;
    // Its keys are sorted, and a long history follows.
    let mut start = String::new();
    state.take(8192).read_to_string(&mut start).ok()?;
    let path = start.split_once("\"best_model_checkpoint\": \"")?.1.lines().next()?;
    Some(path.trim_end_matches(['"', ',']).rsplit('/').next()?.to_owned())
}

/// The job may have put anything at this path.
pub(super) fn open(path: &Path) -> Option<(File, Metadata)> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, metadata))
}

fn ending<const N: usize>(path: &Path) -> Option<(Metadata, [u8; N])> {
    let ((file, metadata), mut end) = (open(path)?, [0; N]);
    file.read_exact_at(&mut end, metadata.len().checked_sub(N as u64)?).ok()?;
    Some((metadata, end))
}

fn newest(folder: &Path, wanted: impl Fn(&str) -> bool) -> Option<Metadata> {
    let items = fs::read_dir(folder).ok()?.flatten();
    let items = items.filter(|item| item.file_name().to_str().is_some_and(&wanted));
    items.filter_map(|item| item.metadata().ok()).max_by_key(written)
}

fn later(than: &Metadata) -> impl Fn(&Metadata) -> bool + use<> {
    let than = written(than);
    move |file| written(file) > than
}

pub(super) fn written(file: &Metadata) -> (i64, i64) {
    (file.mtime(), file.mtime_nsec())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use tempfile::TempDir;

    use super::super::entries::{discard, scan};
    use super::*;

    const ARCHIVE: &str = "PK\x03\x04 weights PK\x05\x06 eighteen bytes   ";

    struct Job(TempDir, Completion);

    impl Job {
        fn with(preset: Preset) -> Self {
            let terms = CheckpointSpec { preset: Some(preset), ..Default::default() };
            Self(tempfile::tempdir().unwrap(), Completion::of(&terms))
        }

        fn write(&self, path: &str, text: &str, second: u64) {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            let time = UNIX_EPOCH + Duration::from_secs(second);
            File::open(path).unwrap().set_modified(time).unwrap();
        }

        fn remove(&self, path: &str) {
            fs::remove_file(self.0.path().join(path)).unwrap();
        }

        /// Each entry with the second of its proof.
        fn complete(&self) -> Vec<String> {
            let found = scan(&Fence::new(self.0.path(), None), self.0.path(), &self.1).unwrap();
            found.iter().map(|marker| format!("{} {}", marker.entry, marker.modified.0)).collect()
        }
    }

    #[test]
    fn a_trainer_entry_needs_its_whole_state_and_no_sentinel() {
        let job = Job::with(Preset::HuggingFace);
        job.write("half/trainer_state.json", "{\n  \"log_history\": [\n    {\n    }\n", 1);
        job.write("jit/trainer_state.json", "{\n}\n", 2);
        job.write("jit/checkpoint-is-incomplete.txt", "", 1);
        assert_eq!(job.complete(), [""; 0]);
        job.remove("jit/checkpoint-is-incomplete.txt");
        assert_eq!(job.complete(), ["jit 2"]);
        job.write("jit/rng_state_1.pth", "late", 3);
        assert_eq!(job.complete(), ["jit 3"]);
    }

    #[test]
    fn trainers_best_entry_is_not_discarded() {
        let job = Job::with(Preset::HuggingFace);
        let state = "{\n  \"best_model_checkpoint\": \"/out/a\",\n  \"epoch\": 1\n}\n";
        for (second, entry) in [(1, "a"), (2, "b"), (3, "c")] {
            job.write(&format!("{entry}/trainer_state.json"), state, second);
        }
        let (folder, spent) = (job.0.path(), ["a".into(), "b".into()]);
        discard(&Fence::new(folder, None), folder, &spent, &folder.join("c")).unwrap();
        assert_eq!(job.complete(), ["a 1", "c 3"]);
    }

    #[test]
    fn old_metadata_does_not_vouch_for_new_shards() {
        let job = Job::with(Preset::Dcp);
        job.write("last/__0_0.distcp", "", 1);
        job.write("last/.metadata.tmp", "", 2);
        assert_eq!(job.complete(), [""; 0]);
        job.write("last/.metadata", "", 2);
        assert_eq!(job.complete(), ["last 2"]);
        job.write("last/__0_0.distcp", "", 60);
        assert_eq!(job.complete(), [""; 0]);
    }

    #[test]
    fn a_lightning_file_is_an_entry_once_whole_and_even_after_its_rotation() {
        let job = Job::with(Preset::Lightning);
        job.write("last.ckpt", &ARCHIVE[..30], 1);
        assert_eq!(job.complete(), [""; 0]);
        job.write("last.ckpt", ARCHIVE, 2);
        assert_eq!(job.complete(), ["last@2.000 2"]);
        job.remove("last.ckpt");
        job.write("last.ckpt", ARCHIVE, 3);
        assert_eq!(job.complete(), ["last@2.000 2", "last@3.000 3"]);
    }
}
