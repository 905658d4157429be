//! A development cluster's HTTP API: where it is served, and an admin's token for it.

use anyhow::{Context, Result};
use godwit_bus::Client;
use godwit_coordinator::{Secret, URL_FILE};
use godwit_events::TokenName;
use godwit_events::api::{ClusterStatus, IssueToken, ListTokens, RevokeToken, Role};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::logins;

/// It outlasts a run, so that a page left open stays signed in.
const FILE: &str = "http.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Entrance {
    /// One for each coordinator, in the order of their names.
    urls: Vec<String>,
    token: String,
}

impl Entrance {
    /// Call once every coordinator is up, and so has said where it listens.
    pub(super) async fn record(folder: &Folder, admin: &Client) -> Result<Self> {
        let mut urls = Vec::new();
        for coordinator in admin.call(&ClusterStatus {}).await?.coordinators {
            let url = folder.read(&format!("coordinators/{}/{URL_FILE}", coordinator.name))?;
            urls.extend(url.map(|url| url.trim().to_owned()));
        }
        let last = folder.read(FILE)?.and_then(|text| serde_json::from_str::<Self>(&text).ok());
        let last = last.map(|last| Secret::from(last.token.as_str()));
        let issued = admin.call(&ListTokens::default()).await?.tokens;
        let secret = match last.filter(|last| issued.iter().any(|it| it.hash == last.hash())) {
            Some(last) => last,
            None => issue(admin).await.context("cannot make a token for the HTTP API")?,
        };
        let entrance = Self { urls, token: secret.as_str().into() };
        folder.write(FILE, &(serde_json::to_string_pretty(&entrance)? + "\n"))?;
        Ok(entrance)
    }

    /// A browser never sends a fragment, so the token reaches no server's log.
    pub(super) fn link(&self) -> String {
        format!("{}/#token={}", self.urls.first().map_or("", String::as_str), self.token)
    }
}

async fn issue(admin: &Client) -> Result<Secret> {
    let (name, secret): (TokenName, _) = (logins::admin().as_str().parse()?, Secret::new()?);
    admin.call(&RevokeToken { name: name.clone() }).await?;
    let hash = secret.hash();
    admin.call(&IssueToken { name, role: Role::Admin, tenant: None, lifetime: None, hash }).await?;
    Ok(secret)
}
