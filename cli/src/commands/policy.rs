//! `godwit policy`: how the cluster sizes its jobs.

use std::time::Duration;

use anyhow::Result;
use godwit_events::api::{GetPolicy, SetPolicy};
use godwit_events::policy::{PolicyName, PolicySettings};
use serde::Serialize;

use super::Common;
use crate::failure::usage;
use crate::show::policy::{in_brief, value};
use crate::show::table::{Table, cell, maybe};

/// `ls` needs no cluster, so it does not wait long for one.
const GLANCE: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the policies, and mark the cluster's if it answers
    #[command(alias = "list", after_help = "Example:\n  godwit policy ls")]
    Ls(Common),
    /// Show the cluster's policy, and each setting with its meaning
    #[command(after_help = "\
Examples:
  godwit policy show
  godwit policy show --json | jq -r .name")]
    Show(Common),
    /// Switch the policy or change its settings, while jobs run
    #[command(
        override_usage = "godwit policy set [OPTIONS] [NAME] [KEY=VALUE]...",
        after_help = "\
What is not named stays as it is. If anything is refused, nothing changes.

Examples:
  godwit policy set afs-l
  godwit policy set tiresias tiresias_threshold=2h
  godwit policy set interval=30s defragment=false"
    )]
    Set {
        /// A name from `godwit policy ls`, and settings from `godwit policy show`
        #[arg(value_name = "NAME|KEY=VALUE", required = true)]
        words: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Serialize)]
struct Listed {
    name: PolicyName,
    summary: &'static str,
    /// Absent if no cluster answered.
    current: Option<bool>,
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Ls(common) => list(&common).await,
        Command::Show(common) => common.format.print(&current(&common).await?, describe),
        Command::Set { words, common } => {
            let change = change(&words)?;
            let policy = common.connect().await?.call(&change).await?;
            common.format.print(&policy, |policy| format!("the policy is {}\n", in_brief(policy)))
        }
    }
}

async fn current(common: &Common) -> Result<PolicySettings> {
    common.connect().await?.call(&GetPolicy {}).await
}

async fn list(common: &Common) -> Result<()> {
    let current = tokio::time::timeout(GLANCE, current(common)).await.ok().and_then(Result::ok);
    let listed = |&name: &PolicyName| Listed {
        name,
        summary: name.summary(),
        current: current.as_ref().map(|policy| policy.name == name),
    };
    let row = |policy: &Listed| {
        let mark = (policy.current == Some(true)).then_some("*");
        [cell(policy.name), maybe(mark), cell(policy.summary)]
    };
    common.format.print(&Vec::from_iter(PolicyName::ALL.iter().map(listed)), |all| {
        Table::new(["POLICY", "CURRENT", "SUMMARY"]).with(all.iter().map(row)).to_string()
    })
}

fn describe(policy: &PolicySettings) -> String {
    let row = |(key, meaning): &(&str, &str)| [cell(key), cell(value(policy, key)), cell(meaning)];
    let settings = PolicySettings::KEYS.iter().map(row);
    let settings = Table::new(["SETTING", "VALUE", "MEANING"]).with(settings);
    format!("{}: {}\n\n{settings}", policy.name, policy.name.summary())
}

/// Only the form is checked here. The leader knows which names and settings its release has.
fn change(words: &[String]) -> Result<SetPolicy> {
    let mut change = SetPolicy::default();
    for word in words {
        let Some((key, value)) = word.split_once('=') else {
            if let Some(first) = change.name.replace(word.clone()) {
                return Err(usage(format!(
                    "{first:?} and {word:?} both read as a policy; write a setting as KEY=VALUE"
                )));
            }
            continue;
        };
        let key = key.trim().to_lowercase().replace('-', "_");
        if change.settings.insert(key.clone(), value.into()).is_some() {
            return Err(usage(format!("{key:?} is set twice; keep one")));
        }
    }
    Ok(change)
}
