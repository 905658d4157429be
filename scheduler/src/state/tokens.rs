//! The HTTP API's tokens. They are in the log and not in the store, which every node can write to.

use godwit_events::api::{ListTokens, Token, TokenList};
use godwit_events::codec::Json;
use godwit_events::{Seq, TokenName};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::State;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub by_name: OrdMap<TokenName, Json<Token>>,
    /// The last event that changed them.
    version: Seq,
}

impl State {
    pub(super) fn set_token(&mut self, name: &TokenName, token: Option<&Json<Token>>) {
        self.tokens.version = self.head.seq;
        match token {
            Some(token) => self.tokens.by_name.insert(name.clone(), token.clone()),
            None => self.tokens.by_name.remove(name),
        };
    }

    pub fn token_list(&self, ListTokens { known }: ListTokens) -> TokenList {
        let Tokens { by_name, version } = &self.tokens;
        let tokens = match known == Some(*version) {
            true => Vec::new(),
            false => by_name.values().map(|token| Token::clone(token)).collect(),
        };
        TokenList { version: *version, tokens }
    }
}
