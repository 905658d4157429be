//! When each node was there, from the cluster's events.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::{Event, Incarnation, NodeInfo, NodeName, Timestamp};

use super::on_clock;
use crate::engine::{Change, NodeChange};

#[derive(Default)]
pub(super) struct Nodes {
    known: BTreeMap<NodeName, Node>,
    capacity: u32,
}

struct Node {
    incarnation: Incarnation,
    info: Arc<NodeInfo>,
    is_up: bool,
    /// Its notice ran out while it was still heard from, so an uncordon brings it back.
    is_reclaimed: bool,
    changes: Vec<(Timestamp, Change)>,
}

impl Nodes {
    pub(super) fn capacity(&self) -> u32 {
        self.capacity
    }

    pub(super) fn add(
        &mut self,
        event: &Event,
        now: Timestamp,
        origin: Timestamp,
    ) -> Result<(), String> {
        let Some(name) = event.node() else { return Ok(()) };
        if let Event::NodeJoined { incarnation, info, .. } = event {
            info.validate()?;
            let (incarnation, info) = (*incarnation, Arc::clone(&info.0));
            let new =
                Node { incarnation, info, is_up: false, is_reclaimed: false, changes: Vec::new() };
            self.known.entry(name.clone()).or_insert(new);
        }
        let Some(node) = self.known.get_mut(name) else { return Ok(()) };
        self.capacity -= node.gpus();
        node.add(event, now.max(origin), origin);
        self.capacity += node.gpus();
        Ok(())
    }

    /// From `end`, when the last job stopped, the cluster stays as it was. A slower policy should
    /// not find it switched off.
    pub(super) fn into_changes(self, end: Timestamp) -> Vec<NodeChange> {
        let mut all = Vec::new();
        for (name, node) in self.known {
            let changes = node.changes.into_iter().filter(|(at, _)| *at < end);
            all.extend(changes.map(|(at, change)| NodeChange { at, node: name.clone(), change }));
        }
        all.sort_by_key(|change| change.at);
        all
    }
}

impl Node {
    fn gpus(&self) -> u32 {
        if self.is_up { self.info.gpus.len() as u32 } else { 0 }
    }

    fn has(&self, uuid: &str) -> bool {
        self.is_up && self.info.gpus.iter().any(|gpu| gpu.uuid == uuid)
    }

    fn add(&mut self, event: &Event, now: Timestamp, origin: Timestamp) {
        let changes = match event {
            Event::NodeJoined { incarnation, info, .. } => {
                let is_same = self.incarnation == *incarnation && self.info.gpus == info.gpus;
                (self.incarnation, self.info) = (*incarnation, Arc::clone(&info.0));
                if is_same && self.is_up {
                    return;
                }
                vec![Change::Join(Arc::clone(&self.info))]
            }
            Event::NodeReturned { .. } if !self.is_up => vec![Change::Join(Arc::clone(&self.info))],
            Event::NodeLost { .. } | Event::NodeReclaimed { .. } | Event::NodeRemoved { .. } => {
                vec![Change::Vanish, Change::Silent]
            }
            Event::NodeNoticed { deadline, .. } => vec![Change::Notice(deadline.since(now))],
            Event::NodeDrained { deadline, .. } => {
                vec![Change::Drain(deadline.map(|deadline| deadline.since(now)))]
            }
            Event::NodeUncordoned { .. } if self.is_reclaimed => {
                vec![Change::Join(Arc::clone(&self.info)), Change::Uncordon]
            }
            Event::NodeUncordoned { .. } => vec![Change::Uncordon],
            Event::GpuQuarantined { gpu, .. } if self.has(gpu) => {
                vec![Change::Quarantine(gpu.clone())]
            }
            Event::GpuReleased { gpu, .. } if self.has(gpu) => vec![Change::Release(gpu.clone())],
            _ => return,
        };
        self.is_reclaimed = self.is_up && matches!(event, Event::NodeReclaimed { .. });
        for change in changes {
            match change {
                Change::Join(_) => self.is_up = true,
                Change::Vanish => self.is_up = false,
                _ => {}
            }
            self.changes.push((on_clock(now, origin), change));
        }
        if now == origin && !self.is_up {
            // It came and went before the clock starts.
            self.changes.clear();
        }
    }
}
