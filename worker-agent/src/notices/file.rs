//! A notice as a file, which any script can write. It holds for as long as the file exists.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use godwit_events::Timestamp;
use godwit_events::units::Span;

use super::{LAST_CHANCE, Source, Word};
use crate::member::blocking;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const MAX_BYTES: u64 = 256;
/// Far beyond any notice, and small enough to add to a clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct NoticeFile {
    path: PathBuf,
    period: Duration,
    /// What was made of the last look, and what it found.
    last: Option<(Word, Contents)>,
}

#[derive(PartialEq)]
struct Contents {
    text: String,
    modified: SystemTime,
}

impl NoticeFile {
    pub(super) fn new(path: &Path, period: Duration) -> Self {
        Self { path: path.into(), period, last: None }
    }

    async fn look(&self) -> Result<Option<Contents>> {
        let path = self.path.clone();
        blocking(move || read(&path)).await
    }

    fn understand(&self, Contents { text, modified }: &Contents) -> Word {
        let (age, source) = (modified.elapsed().unwrap_or_default(), "the notice file".into());
        if age.as_secs() > rustix::system::sysinfo().uptime.unsigned_abs() + 1 {
            tracing::warn!("ignoring {:?}, which is from before this machine started", self.path);
            return Word::Clear;
        }
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.replace(['-', '_', ' '], "").eq_ignore_ascii_case("atrisk") {
            return Word::AtRisk(source);
        }
        let length = text.parse().or_else(|_| format!("{text}s").parse()).map(Span::as_duration);
        let within = match (length, text.parse::<Timestamp>()) {
            (Ok(length), _) => length.checked_sub(age),
            (_, Ok(time)) => Some(time.since(SystemTime::now().into()).as_duration()),
            _ => {
                if !text.is_empty() {
                    let advice = "write a length of time such as 90s, a time, or at-risk";
                    tracing::warn!("{:?} holds {text:?}; {advice}", self.path);
                }
                self.period.checked_sub(age)
            }
        };
        let within = within.filter(|left| !left.is_zero()).unwrap_or(LAST_CHANCE);
        Word::Reclaim { within: within.min(LONGEST), source }
    }
}

impl Source for NoticeFile {
    fn name(&self) -> String {
        format!("{:?}", self.path)
    }

    fn pace(&self) -> Duration {
        LOOK_EVERY
    }

    async fn ask(&mut self) -> Result<Word> {
        let mut found = self.look().await?;
        let is_known = |found: &Option<_>| found.as_ref() == self.last.as_ref().map(|last| &last.1);
        // `echo 10m > FILE` makes it empty first, and a deadline can never be put off.
        if !is_known(&found) && found.as_ref().is_some_and(|new| new.text.is_empty()) {
            tokio::time::sleep(LOOK_EVERY).await;
            found = self.look().await?;
        }
        if !is_known(&found) {
            self.last = found.map(|contents| (self.understand(&contents), contents));
        }
        Ok(self.last.as_ref().map_or(Word::Clear, |(word, _)| word.clone()))
    }
}

fn read(path: &Path) -> Result<Option<Contents>> {
    let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut bytes = Vec::new();
    let found = file.metadata()?;
    ensure!(found.is_file(), "it is not a plain file");
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(Contents { text: String::from_utf8_lossy(&bytes).into(), modified: found.modified()? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn word(text: &str, modified: SystemTime) -> Word {
        let file = NoticeFile::new(Path::new("notice"), Duration::from_secs(1800));
        file.understand(&Contents { text: text.into(), modified })
    }

    fn minutes(text: &str) -> u64 {
        match word(text, SystemTime::now()) {
            Word::Reclaim { within, .. } => within.as_secs().div_ceil(600) * 10,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn it_may_hold_a_length_a_time_advice_or_anything_else() {
        assert_eq!(["\u{feff}20m\r\n", "1200", "", "terminate"].map(minutes), [20, 20, 30, 30]);
        let time = Timestamp::from(SystemTime::now()) + Span::from_secs(3000);
        assert_eq!(minutes(&time.to_string()), 50);
        assert!(matches!(word("At Risk\n", SystemTime::now()), Word::AtRisk(_)));
    }

    #[test]
    fn one_that_is_left_from_before_a_reboot_is_no_notice() {
        assert_eq!(word("30s", SystemTime::UNIX_EPOCH), Word::Clear);
    }
}
