//! The commands of a script that stand for the leader's watch over the regions' stores.

use godwit_events::api::{ApiError, ErrorCode};
use godwit_scheduler::{CopyOutcome, Input, StoreNews};

use crate::cluster::Cluster;
use crate::words::Words;

impl Cluster {
    pub(crate) fn store_news(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let news = match (words.flag("lost"), words.flag("emptied")) {
            (true, _) => StoreNews::Lost,
            (_, true) => StoreNews::Emptied,
            _ => StoreNews::Reached,
        };
        while let Some(region) = words.maybe_next() {
            self.tell(Input::Stores(news(region)))?;
        }
        Ok(())
    }

    pub(crate) fn end_copy(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let outcome = (words.option("failed").map(CopyOutcome::Failed))
            .or(words.option("damaged").map(CopyOutcome::Damaged))
            .unwrap_or(CopyOutcome::Done);
        let job = self.job(words)?;
        let order = self.state.copy_orders().find(|order| order.job == job);
        let order =
            order.ok_or_else(|| ApiError::new(ErrorCode::NotFound, "no copy is under way"))?;
        let (checkpoint, to) = (order.checkpoint.id, order.to);
        self.tell(Input::Stores(StoreNews::Copy { job, checkpoint, to, outcome }))
    }
}
