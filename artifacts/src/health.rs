//! Whether one region's store is there. A silent one must not hold up the others for long.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::StoreError;
use crate::error::Result;
use crate::objects::{MARKER, Objects};

/// How long a look at the marker is good for.
const FRESH: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(4);
/// For a store that was failing at the last look.
const SHORT_PATIENCE: Duration = Duration::from_millis(200);
const SILENT: &str = "it does not answer";

/// What a store that answers holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The cluster's marker.
    Marked,
    /// No marker: it is new, or has been emptied.
    Blank,
}

impl Objects {
    /// A folder on a dead mount may never answer. Giving up would only leave a thread behind.
    pub(crate) async fn condition(&self) -> Result<Condition> {
        let Some(folder) = self.folder() else {
            let look = async {
                match self.size(MARKER).await? {
                    Some(_) => Ok(Condition::Marked),
                    // Only a listing tells a missing bucket from a missing object.
                    None => self.list(MARKER).await.map(|_| Condition::Blank),
                }
            };
            return timeout(PATIENCE, look).await.map_err(|_| StoreError::unavailable(SILENT))?;
        };
        if self.size(MARKER).await?.is_some() {
            return Ok(Condition::Marked);
        }
        let root = folder.parent().unwrap_or(&folder);
        match tokio::fs::metadata(root).await {
            Ok(found) if found.is_dir() => Ok(Condition::Blank),
            _ => Err(StoreError::Unavailable(format!("{root:?} is not a folder; is it mounted?"))),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Health(Arc<watch::Sender<Seen>>);

#[derive(Clone, Debug, Default)]
struct Seen {
    at: Option<Instant>,
    trouble: Option<String>,
    is_looking: bool,
}

impl Health {
    /// Runs `call` only if the store has its marker, and only for as long as it still answers.
    pub(crate) async fn guard<T>(
        &self,
        objects: &Objects,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.check(objects).await?;
        let failure = async {
            loop {
                sleep(FRESH).await;
                self.check(objects).await?;
            }
        };
        tokio::select! {
            biased;
            result = call => result,
            failure = failure => failure,
        }
    }

    pub(crate) fn forget(&self) {
        self.0.send_modify(|seen| (seen.at, seen.trouble) = (None, None));
    }

    async fn check(&self, objects: &Objects) -> Result<()> {
        let before = self.0.borrow().clone();
        let is_stale = before.at.is_none_or(|at| at.elapsed() >= FRESH);
        if is_stale && !(before.trouble.is_some() && before.is_looking) {
            self.start_looking(objects);
            let patience = if before.trouble.is_some() { SHORT_PATIENCE } else { PATIENCE };
            let mut seen = self.0.subscribe();
            if timeout(patience, seen.wait_for(|seen| !seen.is_looking)).await.is_err() {
                self.0.send_modify(|seen| seen.trouble = Some(SILENT.into()));
            }
        }
        self.0.borrow().trouble.clone().map_or(Ok(()), |why| Err(StoreError::Unavailable(why)))
    }

    fn start_looking(&self, objects: &Objects) {
        if !self.0.send_if_modified(|seen| !std::mem::replace(&mut seen.is_looking, true)) {
            return;
        }
        let (seen, objects) = (Arc::clone(&self.0), objects.clone());
        tokio::spawn(async move {
            let trouble = match objects.condition().await {
                Ok(Condition::Marked) => None,
                Ok(Condition::Blank) => Some("it lacks this cluster's marker".into()),
                Err(StoreError::Unavailable(why)) => Some(why),
                Err(other) => Some(other.to_string()),
            };
            seen.send_replace(Seen { at: Some(Instant::now()), trouble, is_looking: false });
        });
    }
}
