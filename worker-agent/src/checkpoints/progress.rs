//! The job's `progress` file. The job writes it however it likes, so anything may be found there.

use std::io::Read;
use std::path::Path;

use godwit_events::{Progress, codec};
use serde_json::Value;

const MAX_BYTES: u64 = 16 * 1024;

/// A write is over long before this many looks in a row have caught it half done.
const LOOKS_UNTIL_JUNK: u32 = 5;

/// Starts the note in a job's output. `godwit drill` looks for it.
pub const NOT_PROGRESS: &str = "not progress: ";

/// What the looks so far have found.
#[derive(Default)]
pub(super) struct Readings {
    /// The last that made sense.
    pub(super) last: Option<Progress>,
    senseless: u32,
}

impl Readings {
    /// Returns a remark for the job, once, if it has only ever written what cannot be read.
    pub(super) fn take(&mut self, contents: Option<Vec<u8>>) -> Option<String> {
        let bytes = contents.filter(|bytes| !bytes.is_empty())?;
        self.last = parse(&bytes).or(self.last);
        self.senseless = self.senseless.saturating_add(self.last.is_none().into());
        (self.senseless == LOOKS_UNTIL_JUNK && self.last.is_none()).then(|| {
            let start = String::from_utf8_lossy(&bytes[..bytes.len().min(60)]);
            format!(
                r#"{NOT_PROGRESS}the progress file holds {:?}, not {{"step": N}}"#,
                start.trim()
            )
        })
    }
}

/// `None` for anything but a plain file.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    let (file, _) = super::completion::open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn parse(bytes: &[u8]) -> Option<Progress> {
    let value: Value = codec::from_json(bytes).ok()?;
    Some(Progress { step: count(&value["step"])?, total: count(&value["total"]) })
}

fn count(value: &Value) -> Option<u64> {
    let real = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    value.as_u64().or_else(|| real().filter(|n| (0.0..1e19).contains(n)).map(|n| n as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_variation_is_read() {
        let read = |text: &str| parse(text.as_bytes()).map(|p| (p.step, p.total));
        assert_eq!(read(r#"{"step": 10, "total": 500}"#), Some((10, Some(500))));
        assert_eq!(read("\u{feff}{\"step\": 10.7, \"total\": \"5e2\"}\r\n"), Some((10, Some(500))));
        assert_eq!(read(r#"{"step": 3, "total": null, "loss": 0.2}"#), Some((3, None)));
    }

    #[test]
    fn junk_is_no_progress() {
        let deep = "[".repeat(10_000);
        for junk in ["", r#"{"step": 1"#, r#"{"step": -1}"#, r#"{"step": "NaN"}"#, "[1]", &deep] {
            assert_eq!(parse(junk.as_bytes()), None, "{junk:.20}");
        }
    }

    #[test]
    fn a_fifo_or_an_endless_file_does_not_block() {
        let folder = tempfile::tempdir().unwrap();
        let (fifo, link) = (folder.path().join("fifo"), folder.path().join("link"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
        std::os::unix::fs::symlink("/dev/zero", &link).unwrap();
        assert_eq!([read(&fifo), read(&link), read(folder.path())], [None, None, None]);
    }
}
