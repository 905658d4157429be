//! What a node should be doing.

use godwit_events::agent::{Assignment, AssignmentSet, Peer, Stamp, Upload};
use godwit_events::{Incarnation, NodeName, Rank, Timestamp};

use crate::State;
use crate::state::{Job, Node};

impl State {
    pub fn node_stamp(&self, name: &NodeName) -> Option<(Incarnation, Stamp)> {
        let node = self.nodes.get(name)?;
        let stamp = Stamp { cluster: self.cluster()?, epoch: self.epoch(), seq: node.stamp };
        Some((node.incarnation, stamp))
    }

    pub fn assignments(&self, name: &NodeName, now: Timestamp) -> Option<AssignmentSet> {
        let (incarnation, stamp) = self.node_stamp(name)?;
        let node = self.node(name);
        let members = node.usage.members.iter();
        let assignments =
            members.filter_map(|(id, rank)| self.assignment(node, self.job(*id), *rank));
        let sent_at = now.max(self.time());
        let quarantined = node.quarantined.keys().cloned().collect();
        Some(AssignmentSet {
            stamp,
            incarnation,
            sent_at,
            quarantined,
            assignments: assignments.collect(),
        })
    }

    fn assignment(&self, node: &Node, job: &Job, rank: Rank) -> Option<Assignment> {
        let attempt = job.current()?;
        let member = attempt.member(rank);
        let gpus = member.seat.gpus.iter().filter_map(|gpu| node.info.gpus.get(usize::from(*gpu)));
        let gang = attempt.members.iter().map(|peer| Peer {
            node: peer.seat.node.clone(),
            address: peer.address.clone(),
            gpus: peer.seat.gpus.len() as u32,
            has_left: peer.dismissal.is_some(),
        });
        let own = job.checkpoints.iter().filter(|kept| kept.id.attempt == attempt.id.number);
        Some(Assignment {
            attempt: attempt.id,
            tenant: job.tenant.clone(),
            user: attempt.user.clone(),
            spec: job.spec.whole(),
            task: job.task(),
            workdir: job.workdir,
            rank,
            gpus: gpus.map(|gpu| gpu.uuid.clone()).collect(),
            portion: member.seat.portion.clone(),
            gang: gang.collect(),
            generation: attempt.generation,
            port: attempt.port,
            // A latecomer gets its state from its peers, and that checkpoint may be long gone.
            resume: attempt.resume.clone().filter(|_| member.joined_seq.is_none()),
            stores: attempt.stores.clone(),
            save_requests: attempt.save_requests,
            upload: (attempt
                .upload
                .as_ref()
                .filter(|_| (rank as usize) < attempt.uploaders().len()))
            .map(|upload| Upload {
                save: attempt.saves_started,
                entry: upload.entry.clone(),
                store: upload.store.clone(),
            }),
            saves_started: attempt.saves_started,
            kept_entries: own.map(|kept| kept.entry.clone()).collect(),
            stop: attempt
                .stop
                .iter()
                .chain(&member.dismissal)
                .min_by_key(|order| order.deadline)
                .cloned(),
            exited: member.exit.is_some(),
            started: member.started,
            traceparent: job.traceparent.as_deref().copied(),
        })
    }
}
