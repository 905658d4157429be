//! EC2's instance metadata service, version 2.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::{Method, StatusCode};
use serde::Deserialize;

use super::metadata::{self, Answer, PATIENCE, plain};
use super::{HORIZON, LAST_CHANCE, MetadataAddress, Source, Word};

const SPOT_NOTICE: Duration = Duration::from_secs(120);
const TOKEN_LIFE: (&str, &str) = ("X-aws-ec2-metadata-token-ttl-seconds", "21600");

pub(super) struct Aws {
    address: MetadataAddress,
    /// Under `meta-data`.
    path: &'static str,
    read: fn(&Answer) -> Result<Word>,
    token: Option<String>,
}

pub(super) fn spot(address: &MetadataAddress) -> Aws {
    Aws { address: address.clone(), path: "spot/instance-action", read: spot_action, token: None }
}

pub(super) fn sources(address: &MetadataAddress) -> impl Iterator<Item = Aws> {
    [
        spot(address),
        Aws { path: "events/recommendations/rebalance", read: rebalance, ..spot(address) },
        Aws { path: "events/maintenance/scheduled", read: maintenance, ..spot(address) },
    ]
    .into_iter()
}

impl Source for Aws {
    fn name(&self) -> String {
        format!("aws ({})", self.path)
    }

    async fn ask(&mut self) -> Result<Word> {
        let mut answer = self.get().await?;
        if answer.status == StatusCode::UNAUTHORIZED {
            answer = self.get().await?;
        }
        match answer.status {
            StatusCode::NOT_FOUND => Ok(Word::Clear),
            _ => (self.read)(&answer),
        }
    }
}

impl Aws {
    /// A token is kept for as long as it works, which needs no clock.
    async fn get(&mut self) -> Result<Answer> {
        let token = match self.token.take() {
            Some(token) => token,
            None => self.new_token().await.context("cannot get a token")?,
        };
        let (path, header) =
            (format!("/latest/meta-data/{}", self.path), ("X-aws-ec2-metadata-token", &*token));
        let answer = metadata::request(&self.address, Method::GET, &path, header, PATIENCE).await?;
        if matches!(answer.status, StatusCode::OK | StatusCode::NOT_FOUND) {
            self.token = Some(token);
        }
        Ok(answer)
    }

    async fn new_token(&self) -> Result<String> {
        let path = "/latest/api/token";
        let answer =
            metadata::request(&self.address, Method::PUT, path, TOKEN_LIFE, PATIENCE).await?;
        let token = answer.text()?;
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "what the metadata server gave is not one"
        );
        Ok(token.into())
    }
}

fn spot_action(answer: &Answer) -> Result<Word> {
    #[derive(Deserialize)]
    struct Notice {
        action: String,
        #[serde(default)]
        time: String,
    }
    let Notice { action, time } = answer.json()?;
    let within = match action.as_str() {
        "none" => return Ok(Word::Clear),
        // It begins at once, whatever time is given.
        "hibernate" => LAST_CHANCE,
        _ => answer.time_until(&time, SPOT_NOTICE).min(SPOT_NOTICE),
    };
    Ok(Word::Reclaim { within, source: format!("aws spot notice ({})", plain(&action)) })
}

fn rebalance(answer: &Answer) -> Result<Word> {
    let advice: serde_json::Value = answer.json()?;
    advice.get("noticeTime").ok_or_else(|| answer.nonsense())?;
    Ok(Word::AtRisk("aws rebalance recommendation".into()))
}

fn maintenance(answer: &Answer) -> Result<Word> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Event {
        code: String,
        state: String,
        not_before: String,
    }
    let events: Vec<Event> = answer.json()?;
    // Those that are over or cancelled stay listed for days.
    let active = events.into_iter().filter(|event| event.state.eq_ignore_ascii_case("active"));
    let timed = active.map(|event| (answer.time_until(&event.not_before, HORIZON), event.code));
    // This kind may cut the network or the power for a moment, or may pass unnoticed.
    let is_mild = |code: &str| code == "system-maintenance";
    let near = timed.filter(|(within, _)| *within <= HORIZON);
    Ok(match near.min_by_key(|(within, code)| (is_mild(code), *within)) {
        None => Word::Clear,
        Some((within, code)) => {
            let source = format!("aws scheduled event ({})", plain(&code));
            if is_mild(&code) { Word::AtRisk(source) } else { Word::Reclaim { within, source } }
        }
    })
}
