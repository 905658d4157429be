//! Giving a store the history that it missed while it was away, or lost when it was emptied.

use std::collections::BTreeSet;

use super::epochs::EPOCHS;
use super::ledger::LEDGER;
use super::{EVENTS, History, JOBS, KEYFRAMES, seal};
use crate::StoreError;
use crate::error::Result;

impl History {
    /// Brings each store that works up to the others. Returns how many objects that took.
    pub async fn refill(&self) -> Result<usize> {
        let mut copied = 0;
        for prefix in [EPOCHS, EVENTS, KEYFRAMES, JOBS, LEDGER] {
            let mut holdings = Vec::new();
            for replica in self.objects.0.iter() {
                if replica.is_up().await {
                    holdings.push((replica, replica.call(replica.objects.walk(prefix)).await?));
                }
            }
            let all: BTreeSet<String> = holdings.iter().flat_map(|it| it.1.clone()).collect();
            for (replica, names) in &holdings {
                for name in all.difference(names) {
                    let body = match self.get(name).await {
                        Ok(Some(body)) => body,
                        // Whoever reads it is told of the damage.
                        Ok(None) | Err(StoreError::Damaged(_)) => continue,
                        Err(error) => return Err(error),
                    };
                    replica.call(replica.objects.put(name, seal(body.into()).await?)).await?;
                    copied += 1;
                }
            }
        }
        Ok(copied)
    }
}
