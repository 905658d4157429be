//! `godwit cluster add`, `remove` and `transfer-leader`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use godwit_events::CoordinatorName;
use godwit_events::api::{
    AddCoordinator, ClusterStatus, ClusterView, CoordinatorView, RemoveCoordinator, TransferLeader,
};
use godwit_events::units::Span;
use tokio::time::{Instant, sleep};

use crate::commands::Common;
use crate::failure::{TIMED_OUT, usage};
use crate::show;

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(in crate::commands) struct AddArgs {
    /// The new coordinator's `name`. It may be started before or after, with an empty folder
    name: CoordinatorName,
    /// How long to wait until it has caught up and votes
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Span,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(in crate::commands) struct RemoveArgs {
    /// A name from `godwit cluster status`
    name: CoordinatorName,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(in crate::commands) struct TransferArgs {
    /// Who is to lead [default: a follower that is up to date]
    to: Option<CoordinatorName>,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn add(AddArgs { name, timeout, common }: AddArgs) -> Result<ExitCode> {
    let cluster = common.connect().await?;
    cluster.call(&AddCoordinator { name: name.clone() }).await?;
    let (started, mut told) = (Instant::now(), None);
    loop {
        let view = cluster.call(&ClusterStatus {}).await?;
        let member = find(&view, &name)?;
        if member.voter {
            return changed(&common, &view, &format!("{name} votes")).map(|()| ExitCode::SUCCESS);
        }
        if started.elapsed() >= timeout.as_duration() {
            show::error(&format!(
                "{name} does not vote yet after {timeout}. Its place is kept, and it will once it \
                 runs and has caught up; to give up, run `godwit cluster remove {name}`"
            ));
            return Ok(ExitCode::from(TIMED_OUT));
        }
        if told.replace(member.reachable) != Some(member.reachable) {
            let step = if member.reachable { "catch up" } else { "start, with an empty folder" };
            show::remark(format!("waiting for {name} to {step}"));
        }
        sleep(POLL).await;
    }
}

pub(super) async fn remove(RemoveArgs { name, common }: RemoveArgs) -> Result<()> {
    let cluster = common.connect().await?;
    // The leader takes a name that is not there for a repeat, and would not notice a slip.
    find(&cluster.call(&ClusterStatus {}).await?, &name)?;
    cluster.call(&RemoveCoordinator { name: name.clone() }).await?;
    changed(&common, &cluster.call(&ClusterStatus {}).await?, &format!("removed {name}"))
}

pub(super) async fn transfer(TransferArgs { to, common }: TransferArgs) -> Result<()> {
    let cluster = common.connect().await?;
    let view = cluster.call(&ClusterStatus {}).await?;
    let is_away = |member: &CoordinatorView| {
        view.leader_region.is_some() && member.region != view.leader_region
    };
    let heir = match &to {
        Some(name) => find(&view, name)?,
        None => {
            let able = view.coordinators.iter().filter(|it| it.voter && it.reachable && !it.leader);
            let none = || usage("no other coordinator can lead now; see `godwit cluster status`");
            able.min_by_key(|member| (is_away(member), member.lag)).ok_or_else(none)?
        }
    };
    cluster.call(&TransferLeader { to: heir.name.clone() }).await?;
    if let Some(home) = view.leader_region.as_ref().filter(|_| is_away(heir)) {
        show::warning(&format!("leader_region is {home}, so the office will go back there"));
    }
    let view = cluster.call(&ClusterStatus {}).await?;
    common.format.print(&view, |view| format!("{} leads, in term {}\n", view.leader, view.term))
}

fn find<'a>(view: &'a ClusterView, name: &CoordinatorName) -> Result<&'a CoordinatorView> {
    let unknown = || usage(format!("there is no coordinator {name}; the group is {}", names(view)));
    view.coordinators.iter().find(|member| member.name == *name).ok_or_else(unknown)
}

fn names(view: &ClusterView) -> String {
    view.coordinators.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(",")
}

fn changed(common: &Common, view: &ClusterView, what: &str) -> Result<()> {
    common.format.print(view, |view| format!("{what}; the group is {}\n", names(view)))?;
    match view.coordinators.len() {
        size @ (2 | 4 | 6) => show::remark(format!(
            "{size} coordinators outlive no more failures than {}; add or remove one more",
            size - 1
        )),
        1 | 3 | 5 => show::remark(format!("set `members` to {} on each coordinator", names(view))),
        _ => {}
    }
    Ok(())
}
