//! When a coordinator with an empty folder may form a new cluster.
//!
//! To two wiped members of three, a cluster whose third member is down looks just like one that
//! never was. So a majority is not enough: every member must be there, and say that it is new.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use godwit_artifacts::Store;
use godwit_bus::BusError;
use godwit_events::{ClusterId, subjects};
use uuid::Uuid;

use super::circle::Circle;
use super::disk::STORE_PATIENCE;
use super::seat::{Group, Roll, Standing};
use crate::config::listed;

const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// The first roll of a new cluster, or else what this coordinator is waiting for.
pub(super) async fn found(circle: &Circle, store: &Store) -> Result<Roll, String> {
    let (name, members, present) = (&circle.seat.name, &circle.config.members, circle.present());
    if let Some(roll) = present.iter().find_map(|other| other.standing.roll()) {
        let cluster = roll.group.cluster;
        return Err(match roll.names().contains(name) {
            true => format!("the leader of cluster {cluster} to admit this empty log"),
            false => format!("an admin of cluster {cluster} to run `godwit cluster add {name}`"),
        });
    }
    let is_old = present.iter().any(|other| other.standing != Standing::New);
    if is_old || circle.standing() != Standing::New {
        return Err("a coordinator that still has the cluster's log".into());
    }
    let mut seats = BTreeSet::from([circle.seat.clone()]);
    for other in present.iter().filter(|other| members.contains(&other.seat.name)) {
        if other.members != *members {
            let (ours, theirs) = (listed(members), listed(&other.members));
            return Err(format!("one list of members: {name} has {ours}, {} {theirs}", other.seat));
        }
        if seats.iter().any(|seat| seat.name == other.seat.name) {
            return Err(format!("one of two coordinators named {} to stop", other.seat));
        }
        seats.insert(other.seat.clone());
    }
    let absent = members.iter().filter(|name| seats.iter().all(|seat| seat.name != **name));
    let absent: Vec<_> = absent.cloned().collect();
    if !absent.is_empty() {
        return Err(format!("{} to start: a new cluster needs all its members", listed(&absent)));
    }
    // One decides, so that there is one id and one first entry.
    if members[0] != *name {
        return Err(format!("{} to form the cluster", members[0]));
    }
    check_no_cluster(circle, store).await?;
    let group = Group { cluster: ClusterId(Uuid::new_v4()), epoch: 1 };
    Ok(Roll { group, index: 0, seats })
}

/// `members` may be out of date, and leave out those who carry the cluster on.
async fn check_no_cluster(circle: &Circle, store: &Store) -> Result<(), String> {
    let probe = circle.bus.request(subjects::formed_coordinators(), Bytes::new(), PROBE_PATIENCE);
    if probe.await != Err(BusError::NoResponders) {
        return Err("word that no other cluster uses this NATS".into());
    }
    if circle.config.members.len() == 1 {
        let (name, notes) = (&circle.seat.name, store.coordinators());
        if let Ok(Ok(Some(cluster))) =
            tokio::time::timeout(STORE_PATIENCE, notes.joined(name)).await
        {
            return Err(format!(
                "the other coordinators of cluster {cluster}; if that is gone for good, delete {} \
                 from the store",
                notes.key(name)
            ));
        }
    }
    Ok(())
}
