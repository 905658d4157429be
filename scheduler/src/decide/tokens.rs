//! An admin issues or revokes a token.

use godwit_events::api::{ApiError, ErrorCode, IssueToken, Revoked, Token};
use godwit_events::units::Span;
use godwit_events::{Event, TokenName};

use crate::Draft;

/// Every coordinator's gateway holds them all.
const MAX_TOKENS: usize = 10_000;

impl Draft<'_> {
    pub(crate) fn issue_token(&mut self, request: IssueToken) -> Result<Token, ApiError> {
        let tokens = &self.state.tokens.by_name;
        let twin = tokens.values().find(|token| token.hash == request.hash);
        if let Some(first) = twin.filter(|first| first.name == request.name) {
            return Ok(Token::clone(first));
        }
        self.check_terms(&request)?;
        let IssueToken { name, role, tenant, lifetime, hash } = request;
        let conflict = |field, message| ApiError {
            code: ErrorCode::Conflict,
            ..ApiError::invalid(field, message)
        };
        if tokens.contains_key(&name) {
            let advice = format!("there is a token {name}; revoke it, or choose another name");
            return Err(conflict("name", advice));
        } else if let Some(twin) = twin {
            return Err(conflict("hash", format!("is that of {}; make a new secret", twin.name)));
        } else if tokens.len() >= MAX_TOKENS {
            return Err(conflict("name", format!("there are {MAX_TOKENS} tokens; revoke some")));
        }
        let expires_at = lifetime.map(|lifetime| self.now + lifetime);
        let token = Token { name, role, tenant, created_at: self.now, expires_at, hash };
        self.emit(Event::TokenIssued { token: token.clone().into() });
        Ok(token)
    }

    fn check_terms(&self, request: &IssueToken) -> Result<(), ApiError> {
        let role = request.role;
        let advice = match (&request.tenant, role.spans_tenants()) {
            (Some(_), true) => format!("an {role}'s token is for every tenant; leave this out"),
            (None, false) => format!("a {role}'s token is for one tenant; name it"),
            (Some(tenant), _) if !self.state.tenants().admits(tenant) => {
                format!("{tenant} is not declared; `godwit tenant ls` lists those that are")
            }
            _ if request.lifetime == Some(Span::ZERO) => {
                return Err(ApiError::invalid("lifetime", "give more than 0, or leave it out"));
            }
            _ => return Ok(()),
        };
        Err(ApiError::invalid("tenant", advice))
    }

    pub(crate) fn revoke_token(&mut self, name: TokenName) -> Revoked {
        let token = self.state.tokens.by_name.get(&name).map(|token| Token::clone(token));
        if token.is_some() {
            self.emit(Event::TokenRevoked { name });
        }
        Revoked { token }
    }
}
