//! The lists of hosts that a launcher reads, kept current from the gang.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use godwit_events::agent::exec::{Exec, Phase, Step};
use godwit_events::agent::{Assignment, Peer};
use godwit_events::spec::Resize;
use godwit_events::{AttemptId, Rank};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{duty_of, line, set_mode};
use crate::member::{Member, Node};
use crate::records;

/// `HOST slots=N` lines, as mpirun reads them.
pub(super) const HOSTFILE: &str = "hostfile";
/// `HOST:N` lines, which the discovery script prints.
pub(super) const DISCOVERED: &str = "discovered";
/// Every [`Host`], by rank.
const ALL: &str = "hosts";
/// Rank 0's alias. An alias is only a name: nothing listens there. It is an address so that no
/// launcher asks DNS for it, and of the loopback range so that no real host has it.
const FIRST_ALIAS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
const TRY_AGAIN: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(super) struct Host {
    /// What the launcher is told.
    pub(super) name: String,
    pub(super) node: String,
    slots: u32,
    is_ready: bool,
    pub(super) has_left: bool,
}

pub(super) fn read(launcher_folder: &Path) -> Vec<Host> {
    records::read(&launcher_folder.join(ALL)).ok().flatten().unwrap_or_default()
}

/// Whether the launcher has, and will have, no other node to reach.
pub(super) fn is_alone(member: &Assignment) -> bool {
    member.gang.len() == 1 && member.spec.resize != Resize::Live
}

/// Horovod tells hosts apart by name, starts workers itself on any that is local, and shuns for good
/// one that failed. So members of a live job go by aliases, and a node that returns has a new one.
fn names(member: &Assignment) -> Vec<String> {
    if is_alone(member) {
        return vec!["localhost".into()];
    }
    let mut seen = std::collections::HashSet::new();
    let is_usable = |peer: &Peer| {
        let is_odd = |ip: IpAddr| ip.is_loopback() || ip.is_ipv6();
        peer.address != "localhost"
            && !peer.address.parse().is_ok_and(is_odd)
            && seen.insert(peer.address.clone())
    };
    if member.spec.resize != Resize::Live && member.gang.iter().all(is_usable) {
        return member.gang.iter().map(|peer| peer.address.clone()).collect();
    }
    let aliases = (FIRST_ALIAS.to_bits()..).map(|bits| Ipv4Addr::from(bits).to_string());
    aliases.take(member.gang.len()).collect()
}

/// Returns once every member that has not left is listed.
pub(super) async fn gather(member: &Member) -> io::Result<()> {
    let folder = member.folder.launcher();
    // An agent that has just restarted must not shrink the job.
    let mut hosts = read(&folder);
    let mut wishes = member.wish.subscribe();
    loop {
        wishes.mark_unchanged();
        let Some(duty) = duty_of(member) else {
            let _ = wishes.changed().await;
            continue;
        };
        let assignment = &duty.assignment;
        let describe = |(rank, (name, peer)): (usize, (String, &Peer))| Host {
            name,
            node: peer.node.to_string(),
            slots: peer.gpus.max(1),
            is_ready: rank == 0 || hosts.get(rank).is_some_and(|host| host.is_ready),
            has_left: peer.has_left,
        };
        hosts =
            names(assignment).into_iter().zip(&assignment.gang).enumerate().map(describe).collect();
        publish(&folder, &hosts)?;

        let mut awaited = JoinSet::new();
        for (rank, _) in (0..).zip(&hosts).filter(|(_, host)| !host.is_ready && !host.has_left) {
            awaited.spawn(knock(Arc::clone(&member.node), assignment.attempt, rank));
        }
        if awaited.is_empty() {
            return Ok(());
        }
        loop {
            tokio::select! {
                _ = wishes.changed() => break,
                ready = awaited.join_next() => match ready {
                    Some(rank) => hosts[rank? as usize].is_ready = true,
                    None => break,
                },
            }
            publish(&folder, &hosts)?;
        }
    }
}

pub(super) async fn keep_current(member: &Member) {
    let mut wishes = member.wish.subscribe();
    loop {
        wishes.mark_unchanged();
        match gather(member).await {
            Ok(()) => drop(wishes.changed().await),
            Err(error) => {
                member.warn(&format!("cannot list its hosts: {error}"));
                sleep(10 * TRY_AGAIN).await;
            }
        }
    }
}

/// Returns once the member can take workers.
async fn knock(node: Arc<Node>, attempt: AttemptId, rank: Rank) -> Rank {
    let exec = Exec { attempt, rank, session: uuid::Uuid::nil(), step: Step::Knock };
    while !line::call(&node, &exec).await.is_ok_and(|answer| answer.phase == Phase::Running) {
        sleep(TRY_AGAIN).await;
    }
    rank
}

fn publish(folder: &Path, hosts: &[Host]) -> io::Result<()> {
    let listed = || hosts.iter().filter(|host| host.is_ready && !host.has_left);
    let lines = |joint| -> String {
        listed().map(|host| format!("{}{joint}{}\n", host.name, host.slots)).collect()
    };
    // First, so that ssh knows every host that the launcher does.
    put(&folder.join(ALL), &records::encode(&hosts)?, 0o644)?;
    put(&folder.join(HOSTFILE), lines(" slots=").as_bytes(), 0o644)?;
    put(&folder.join(DISCOVERED), lines(":").as_bytes(), 0o644)
}

/// A reader sees the old file or the new, never a part.
pub(super) fn put(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    records::replace(&draft, bytes)?;
    set_mode(&draft, mode)?;
    std::fs::rename(draft, path)
}
