//! The bearer tokens of the HTTP API. Whoever makes one sends only its hash.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operation;
use crate::units::Span;
use crate::{Digest, Seq, TenantName, Timestamp, TokenName};

/// What a token's holder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads what its tenant may read.
    Reader,
    /// Does all that its tenant may do.
    Member,
    /// Reads what an admin may read.
    Observer,
    /// Does all that an admin may do.
    Admin,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Member => "member",
            Self::Observer => "observer",
            Self::Admin => "admin",
        }
    }

    pub fn may_change(self) -> bool {
        matches!(self, Self::Member | Self::Admin)
    }

    pub fn spans_tenants(self) -> bool {
        matches!(self, Self::Observer | Self::Admin)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut roles = [Self::Reader, Self::Member, Self::Observer, Self::Admin].into_iter();
        let found = roles.find(|role| text.trim().eq_ignore_ascii_case(role.as_str()));
        found.ok_or("use reader, member, observer or admin")
    }
}

/// Stored as JSON, so it may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: TokenName,
    pub role: Role,
    /// Absent for an observer or an admin.
    pub tenant: Option<TenantName>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// BLAKE3, of the token's text.
    pub hash: Digest,
}

impl Token {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }
}

/// A repeat with the same name and hash gives the first token again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IssueToken {
    pub name: TokenName,
    pub role: Role,
    /// Whose reader or member it is.
    pub tenant: Option<TenantName>,
    /// Without one, it lasts until it is revoked.
    pub lifetime: Option<Span>,
    pub hash: Digest,
}
operation!(admin IssueToken, "token-issue", Token);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    pub name: TokenName,
}
operation!(admin RevokeToken, "token-revoke", Revoked);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revoked {
    /// Absent if no token had that name.
    pub token: Option<Token>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListTokens {
    /// The `version` of a list that the caller has. If that is current, no tokens are sent.
    pub known: Option<Seq>,
}
operation!(@true, true, ListTokens, "tokens", TokenList);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TokenList {
    pub version: Seq,
    /// By name.
    pub tokens: Vec<Token>,
}
