//! A token's text.

use anyhow::anyhow;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use godwit_events::Digest;

/// Lets a scanner for leaked secrets know one.
const PREFIX: &str = "gwt_";

/// What a token's holder sends. The cluster keeps only its hash.
pub struct Secret(String);

impl Secret {
    /// 256 random bits. Nobody can guess those, so the hash need not be a slow one.
    pub fn new() -> anyhow::Result<Self> {
        let mut bits = [0; 32];
        getrandom::fill(&mut bits).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bits))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> Digest {
        godwit_artifacts::digest(self.0.as_bytes())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.trim().to_owned())
    }
}
