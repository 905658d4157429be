//! How much each token may ask of this coordinator. Past that it is refused, and never queued.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use godwit_events::Digest;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::HttpConfig;
use super::problem::{Code, Problem};
use crate::lock;

/// How far ahead of its rate a token may get.
const BURST: Duration = Duration::from_secs(2);

pub(super) struct Allowances {
    rate: u32,
    at_once: usize,
    by_token: Mutex<HashMap<Digest, Allowance>>,
}

struct Allowance {
    /// When its requests so far would have ended, had they come at just the rate.
    paid_until: Instant,
    places: Arc<Semaphore>,
}

impl Allowances {
    pub(super) fn new(config: &HttpConfig) -> Self {
        let at_once = config.max_connections.get().div_ceil(4) as usize;
        Self { rate: config.rate.get(), at_once, by_token: Mutex::default() }
    }

    /// A place for one request, which a stream keeps for as long as it runs.
    pub(super) fn take(
        &self,
        token: Digest,
        now: Instant,
    ) -> Result<OwnedSemaphorePermit, Problem> {
        let refuse = |limit| Problem::new(Code::RateLimited, format!("a token may have {limit}"));
        let mut by_token = lock(&self.by_token);
        let allowance = by_token.entry(token).or_insert_with(|| Allowance {
            paid_until: now,
            places: Semaphore::new(self.at_once).into(),
        });
        let paid_until = allowance.paid_until.max(now) + Duration::from_secs(1) / self.rate;
        if paid_until > now + BURST {
            return Err(refuse(format!("{} requests a second; slow down", self.rate)));
        }
        allowance.paid_until = paid_until;
        let place = allowance.places.clone().try_acquire_owned();
        place.map_err(|_| refuse(format!("{} requests and streams open; end some", self.at_once)))
    }

    pub(super) fn keep_only(&self, is_issued: impl Fn(&Digest) -> bool) {
        lock(&self.by_token).retain(|token, _| is_issued(token));
    }
}
