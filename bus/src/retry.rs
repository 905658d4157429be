//! Pauses between tries. This is the only module that names the `backoff` crate.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Pauses that double from `first` to `longest`, each varied by a quarter so that callers who
/// failed together do not return together.
#[derive(Debug)]
pub struct Retry(ExponentialBackoff);

impl Retry {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBackoffBuilder::new()
            .with_initial_interval(first)
            .with_max_interval(longest)
            .with_multiplier(2.0)
            .with_randomization_factor(0.25)
            .with_max_elapsed_time(None)
            .build();
        Self(policy)
    }

    pub async fn pause(&mut self) {
        let pause = self.0.next_backoff().unwrap_or(self.0.max_interval);
        tokio::time::sleep(pause).await;
    }

    /// Starts again from the first pause, after a success.
    pub fn reset(&mut self) {
        self.0.reset();
    }
}
