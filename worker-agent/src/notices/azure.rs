//! Azure's Scheduled Events. The agent only reads them: approving one would start it early, for
//! every machine that it lists.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::Method;
use serde::Deserialize;

use super::metadata::{self, Answer, PATIENCE, plain};
use super::{HORIZON, LAST_CHANCE, MetadataAddress, Source, Word};

const EVENTS: &str = "/metadata/scheduledevents?api-version=2020-07-01";
const OWN_NAME: &str = "/metadata/instance/compute/name?api-version=2021-02-01&format=text";
/// The first request turns the service on, which takes up to two minutes.
const FIRST_PATIENCE: Duration = Duration::from_secs(150);

pub(super) struct Azure {
    address: MetadataAddress,
    own_name: Option<String>,
    is_on: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    event_type: String,
    resources: Vec<String>,
    event_status: String,
    /// Empty once it has started.
    not_before: Option<String>,
}

impl Azure {
    pub(super) fn new(address: &MetadataAddress) -> Self {
        Self { address: address.clone(), own_name: None, is_on: false }
    }

    async fn get(&self, path: &str, patience: Duration) -> Result<Answer> {
        metadata::request(&self.address, Method::GET, path, ("Metadata", "true"), patience).await
    }

    async fn learn_own_name(&mut self) -> Result<&str> {
        if self.own_name.is_none() {
            let answer = self.get(OWN_NAME, PATIENCE).await?;
            let is_name = |text: &&str| !text.is_empty() && !text.contains(['<', '"', ' ', '\n']);
            let name = Some(answer.text()?).filter(is_name).ok_or_else(|| answer.nonsense())?;
            self.own_name = Some(name.into());
        }
        Ok(self.own_name.as_deref().unwrap_or_default())
    }
}

impl Source for Azure {
    fn name(&self) -> String {
        "azure".into()
    }

    async fn ask(&mut self) -> Result<Word> {
        let answer = self.get(EVENTS, if self.is_on { PATIENCE } else { FIRST_PATIENCE }).await?;
        let Document { events } = answer.json()?;
        self.is_on = true;
        // The events of its neighbours in a scale set or availability set are listed too.
        let own_name = self.learn_own_name().await.context("cannot learn this machine's name")?;
        let is_own = |name: &String| bare(name).eq_ignore_ascii_case(bare(own_name));
        let own = events.iter().filter(|event| event.resources.iter().any(is_own));
        let ends = own.filter_map(|event| Some((event.time_left(&answer)?, &event.event_type)));
        Ok(ends.min().map_or(Word::Clear, |(within, kind)| Word::Reclaim {
            within,
            source: format!("azure scheduled event ({})", plain(kind)),
        }))
    }
}

/// Some machines are listed with an underscore before their name.
fn bare(name: &str) -> &str {
    name.trim_start_matches('_')
}

impl Event {
    /// `None` unless it will end the machine's jobs soon.
    fn time_left(&self, answer: &Answer) -> Option<Duration> {
        let (usual, longest) = match self.event_type.to_ascii_lowercase().as_str() {
            "preempt" => (30, Duration::from_secs(300)),
            "terminate" => (300, Duration::from_secs(900)),
            "redeploy" => (600, Duration::MAX),
            "reboot" => (900, Duration::MAX),
            // A freeze is a pause of some seconds, which jobs run on through.
            _ => return None,
        };
        let time = self.not_before.as_deref().filter(|time| !time.trim().is_empty());
        let left = match (self.event_status.to_ascii_lowercase().as_str(), time) {
            ("scheduled", Some(time)) => answer.time_until(time, Duration::from_secs(usual)),
            ("scheduled" | "started", _) => LAST_CHANCE,
            _ => return None,
        };
        Some(left.min(longest)).filter(|left| *left <= HORIZON)
    }
}
