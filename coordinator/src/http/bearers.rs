//! Whose token a request bears.
//!
//! The gateway keeps a copy of the leader's list. A token that is not in the copy is looked for in
//! a fresh one, so a new token works at once, and one that is there is believed for a second.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, header};
use godwit_events::api::{ListTokens, Token, TokenList};
use godwit_events::{Digest, Seq, TenantName};
use tokio::time::{Instant, sleep_until, timeout};

use super::problem::{Code, Problem};
use super::{Gateway, PATIENCE, Secret};
use crate::{lock, now};

/// How long a revoked token may still be honoured.
const BELIEVED: Duration = Duration::from_secs(1);
/// However many wrong tokens come, the leader is asked no more often than this.
const SPACING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Bearers {
    copy: Mutex<ListCopy>,
    /// One request asks the leader, and those behind it share the answer.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct ListCopy {
    /// It holds every change that was acknowledged before this.
    asked: Option<Instant>,
    version: Option<Seq>,
    by_hash: HashMap<Digest, Arc<Token>>,
}

/// The hash of the request's token. Only hashes are compared, so timing tells nothing of a token.
pub(super) fn borne(headers: &HeaderMap) -> Result<Digest, Problem> {
    let text = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match text.and_then(|text| text.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(Secret::from(token).hash())
        }
        _ => Err(refusal("send Bearer TOKEN; an admin makes one with `godwit token add`")),
    }
}

fn refusal(message: impl Into<String>) -> Problem {
    Problem::new(Code::Unauthorized, message).at("Authorization")
}

impl Gateway {
    pub(super) async fn token(&self, hash: Digest) -> Result<Arc<Token>, Problem> {
        let found = timeout(PATIENCE, self.look_up(hash, Instant::now())).await;
        match found.map_err(|_| Problem::no_leader())?? {
            Some(token) if token.has_expired(now()) => {
                Err(refusal(format!("the token {} has expired; ask for a new one", token.name)))
            }
            Some(token) => Ok(token),
            None => Err(refusal("the token is unknown to this cluster, or was revoked")),
        }
    }

    async fn look_up(&self, hash: Digest, arrived: Instant) -> Result<Option<Arc<Token>>, Problem> {
        let mut turn = None;
        loop {
            let (found, asked) = {
                let copy = lock(&self.bearers.copy);
                (copy.by_hash.get(&hash).cloned(), copy.asked)
            };
            let leeway = if found.is_some() { BELIEVED } else { Duration::ZERO };
            if asked.is_some_and(|asked| arrived <= asked + leeway) {
                return Ok(found);
            } else if turn.is_none() {
                turn = Some(self.bearers.asking.lock().await);
            } else {
                sleep_until(asked.map_or(arrived, |asked| asked + SPACING)).await;
                self.copy_the_list().await?;
            }
        }
    }

    async fn copy_the_list(&self) -> Result<(), Problem> {
        let name = "coordinator".parse().expect("a valid name");
        let client = self.client(TenantName::default())?.by_admin(name);
        let (asked, known) = (Instant::now(), lock(&self.bearers.copy).version);
        let TokenList { version, tokens } = client.call(&ListTokens { known }).await?;
        let mut copy = lock(&self.bearers.copy);
        if known != Some(version) {
            copy.by_hash = tokens.into_iter().map(|token| (token.hash, token.into())).collect();
            self.allowances.keep_only(|hash| copy.by_hash.contains_key(hash));
        }
        (copy.asked, copy.version) = (Some(asked), Some(version));
        Ok(())
    }
}
