//! Compute Engine's metadata server, which holds a request until a value changes.

use std::time::Duration;

use anyhow::Result;
use hyper::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::metadata::{self, PATIENCE};
use super::{MetadataAddress, NoticeSettings, Source, Word};

/// Also how long a connection that has silently died can hide a notice, so it is short.
const LONG_POLL: Duration = Duration::from_secs(5);
/// What a machine with GPUs gets, since it cannot be moved while it runs.
const MAINTENANCE_NOTICE: Duration = Duration::from_secs(3600);

pub(super) struct Gcp {
    address: MetadataAddress,
    /// Under `instance`.
    key: &'static str,
    read: fn(&str, Duration) -> Option<Word>,
    period: Duration,
    /// Of the last value seen. With it, a change between two requests is not missed.
    etag: Option<String>,
}

pub(super) fn preemption(settings: &NoticeSettings) -> Gcp {
    let (address, period) = (settings.metadata_address.clone(), settings.period);
    Gcp { address, key: "preempted", read: preempted, period, etag: None }
}

pub(super) fn sources(settings: &NoticeSettings) -> impl Iterator<Item = Gcp> {
    let upkeep = Gcp { key: "maintenance-event", read: maintenance, ..preemption(settings) };
    [preemption(settings), upkeep].into_iter()
}

impl Source for Gcp {
    fn name(&self) -> String {
        format!("gcp ({})", self.key)
    }

    /// Only so that a server which never waits is not asked without a pause.
    fn pace(&self) -> Duration {
        Duration::from_millis(250)
    }

    async fn ask(&mut self) -> Result<Word> {
        let mut path = format!("/computeMetadata/v1/instance/{}", self.key);
        let mut patience = PATIENCE;
        // Taken, so that after a failure the value is read afresh.
        if let Some(etag) = self.etag.take() {
            let (etag, wait) = (utf8_percent_encode(&etag, NON_ALPHANUMERIC), LONG_POLL.as_secs());
            path += &format!("?wait_for_change=true&last_etag={etag}&timeout_sec={wait}");
            patience += LONG_POLL;
        }
        let header = ("Metadata-Flavor", "Google");
        let answer = metadata::request(&self.address, Method::GET, &path, header, patience).await?;
        let word = (self.read)(&answer.text()?.to_ascii_uppercase(), self.period);
        let word = word.ok_or_else(|| answer.nonsense())?;
        self.etag = answer.header("etag").map(String::from);
        Ok(word)
    }
}

fn preempted(value: &str, period: Duration) -> Option<Word> {
    match value {
        "FALSE" => Some(Word::Clear),
        "TRUE" => Some(Word::Reclaim { within: period, source: "gcp preemption".into() }),
        _ => None,
    }
}

fn maintenance(value: &str, _: Duration) -> Option<Word> {
    match value {
        // Jobs run on through a live migration.
        "NONE" | "MIGRATE_ON_HOST_MAINTENANCE" => Some(Word::Clear),
        "TERMINATE_ON_HOST_MAINTENANCE" => Some(Word::Reclaim {
            within: MAINTENANCE_NOTICE,
            source: "gcp host maintenance".into(),
        }),
        _ => None,
    }
}
