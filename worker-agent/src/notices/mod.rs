//! Word that this machine is about to go, and what the agent does on hearing it.
//!
//! | module | its job |
//! |---|---|
//! | `aws`, `gcp`, `azure` | each cloud's protocol, over `metadata` |
//! | `file`, `host` | a notice file, and a host that shuts down |
//! | `board` | what all the sources say together, which goes into every report |
//! | `heed` | stops this node's jobs without waiting for the leader |
//!
//! Each source has a task of its own, so one that hangs delays no other. One that fails keeps its
//! last word: silence neither gives a notice nor withdraws it.

mod aws;
mod azure;
mod board;
mod file;
mod gcp;
mod heed;
mod host;
mod metadata;
mod settings;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::board::Board;
use self::board::Word;
pub(crate) use self::heed::{Response, excused_report, heed};
pub(crate) use self::host::see_out_a_shutdown;
pub use self::settings::{MetadataAddress, NoticeSettings, Provider};

/// What jobs get when the time is already up. The machine is still here, so a quick save may fit.
const LAST_CHANCE: Duration = Duration::from_secs(10);
/// Maintenance is announced days ahead. A node that was emptied then would only stand idle.
const HORIZON: Duration = Duration::from_secs(3600);
/// Between a source's failure and its next try, at most.
const RETRY: Duration = Duration::from_secs(1);

trait Source: Send + 'static {
    /// For the agent's log.
    fn name(&self) -> String;

    /// From the start of one question to the start of the next.
    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn ask(&mut self) -> impl Future<Output = Result<Word>> + Send;
}

/// The tasks that listen to the sources. Dropping this ends them.
pub(crate) struct Listeners(JoinSet<Infallible>);

impl Listeners {
    pub(crate) fn start(settings: &NoticeSettings, board: &Board) -> Self {
        let (mut all, address) = (Self(JoinSet::new()), &settings.metadata_address);
        match settings.provider {
            Some(Provider::Aws) => aws::sources(address).for_each(|one| all.add(one, board)),
            Some(Provider::Gcp) => gcp::sources(settings).for_each(|one| all.add(one, board)),
            Some(Provider::Azure) => all.add(azure::Azure::new(address), board),
            None => {}
        }
        if let Some(path) = &settings.file {
            all.add(file::NoticeFile::new(path, settings.period), board);
        }
        if settings.shutdown_grace.is_some() {
            // An agent that starts is word that any shutdown is over.
            board.post(board.add_source(), Word::Clear);
        }
        all
    }

    fn add(&mut self, source: impl Source, board: &Board) {
        self.0.spawn(listen(source, board.clone(), board.add_source()));
    }

    /// Returns only if one of them has crashed, since a deaf agent is worse than a restarted one.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Err(error)) => anyhow::Error::new(error).context("cannot listen for notices"),
            None => std::future::pending().await,
        }
    }
}

async fn listen(mut source: impl Source, board: Board, place: usize) -> Infallible {
    let mut trouble = None;
    loop {
        let asked = Instant::now();
        let pause = match source.ask().await {
            Ok(word) => {
                board.post(place, word);
                if trouble.take().is_some() {
                    tracing::info!("{} answers again", source.name());
                }
                source.pace()
            }
            Err(error) => {
                let now = format!("{error:#}");
                if trouble.as_ref() != Some(&now) {
                    tracing::warn!("cannot hear notices from {}: {now}", source.name());
                }
                trouble = Some(now);
                RETRY
            }
        };
        sleep_until(asked + pause).await;
    }
}

/// Asks the provider once whether this machine is being reclaimed, and gives its answer in words.
pub async fn ask_provider(provider: Provider, settings: &NoticeSettings) -> Result<String> {
    let address = &settings.metadata_address;
    let word = match provider {
        Provider::Aws => aws::spot(address).ask().await?,
        Provider::Gcp => gcp::preemption(settings).ask().await?,
        Provider::Azure => azure::Azure::new(address).ask().await?,
    };
    Ok(match word {
        Word::Clear => "no notice".into(),
        Word::AtRisk(source) | Word::Reclaim { source, .. } => source,
    })
}
