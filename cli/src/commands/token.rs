//! `godwit token`: who may use the HTTP API and the dashboard.

use anyhow::Result;
use godwit_coordinator::Secret;
use godwit_events::TokenName;
use godwit_events::api::{IssueToken, ListTokens, RevokeToken, Role, Token};
use godwit_events::units::Span;
use serde_json::json;

use super::Common;
use crate::failure::usage;
use crate::show::table::{Table, cell, maybe};
use crate::show::{self, text};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a token, and print it this once
    #[command(after_help = "\
Examples:
  godwit token add airflow --tenant vision
  godwit token add wall-screen --role observer
  export GODWIT_TOKEN=$(godwit token add ana-laptop --role admin --lifetime 8h)")]
    Add {
        /// What it is listed and revoked by
        name: TokenName,
        /// reader or member, of the --tenant; observer or admin, of the whole cluster
        #[arg(long, default_value = "member")]
        role: Role,
        /// How long it is good for [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        lifetime: Option<Span>,
        #[command(flatten)]
        common: Common,
    },
    /// Withdraw a token. Every coordinator refuses it within a second
    #[command(after_help = "Example:\n  godwit token revoke airflow")]
    Revoke {
        /// As `godwit token ls` shows it
        name: TokenName,
        #[command(flatten)]
        common: Common,
    },
    /// List the tokens
    #[command(alias = "list", after_help = "Example:\n  godwit token ls")]
    Ls(Common),
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Add { name, role, lifetime, common } => add(name, role, lifetime, &common).await,
        Command::Revoke { name, common } => {
            let revoked = common.connect().await?.call(&RevokeToken { name: name.clone() }).await?;
            let unknown = format!("there is no token {name}; `godwit token ls` lists them");
            let token = revoked.token.ok_or_else(|| usage(unknown))?;
            common.format.print(&token, |token| format!("revoked {}\n", token.name))
        }
        Command::Ls(common) => {
            let tokens = common.connect().await?.call(&ListTokens::default()).await?.tokens;
            if tokens.is_empty() && !common.format.json {
                show::remark("there is no token; `godwit token add NAME` makes one");
                return Ok(());
            }
            common.format.print(tokens.as_slice(), table)
        }
    }
}

async fn add(name: TokenName, role: Role, lifetime: Option<Span>, common: &Common) -> Result<()> {
    // The leader refuses an admin's token that seems to be confined to a tenant, and is not.
    let has_tenant = !role.spans_tenants() || common.cluster.names_tenant();
    let (cluster, secret) = (common.connect().await?, Secret::new()?);
    let tenant = has_tenant.then(|| cluster.tenant().clone());
    let token =
        cluster.call(&IssueToken { name, role, tenant, lifetime, hash: secret.hash() }).await?;
    let issued = json!({"secret": secret.as_str(), "token": token});
    common.format.print(&issued, |_| format!("{}\n", secret.as_str()))
}

fn table(tokens: &[Token]) -> String {
    let now = text::now();
    let rows = tokens.iter().map(|token| {
        [
            cell(&token.name),
            cell(token.role),
            maybe(token.tenant.as_ref()),
            cell(text::relative(token.created_at, now)),
            maybe(token.expires_at.map(|expiry| text::relative(expiry, now))),
        ]
    });
    Table::new(["NAME", "ROLE", "TENANT", "CREATED", "EXPIRES"]).with(rows).to_string()
}
