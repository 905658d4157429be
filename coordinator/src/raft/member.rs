//! This coordinator's seat in the Raft group.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use godwit_bus::Bus;
use godwit_events::api::CoordinatorView;
use godwit_events::{Batch, CoordinatorName, subjects};
use godwit_scheduler::State;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{InitializeError, RaftError};
use openraft::impls::ProgressResponder;
use openraft::metrics::RaftServerMetrics;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::OneshotReceiverOf;
use openraft::{Instant, LinearizerOption, LogIdOptionExt, LogIndexOptionExt, ReadPolicy};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::peer::Peers;
use super::server::{MAX_CALL_BYTES, Server};
use super::{Disk, Proposal, Raft, Types, compaction, tuning};
use crate::Config;

/// Each term has at most one leader.
pub(crate) type Term = u64;

pub(crate) struct Member {
    pub(super) raft: Raft,
    _tasks: JoinSet<()>,
}

/// A batch on its way through the log.
pub(crate) struct Commit(OneshotReceiverOf<Types, ClientWriteResult<Types>>);

impl Commit {
    /// Succeeds once a majority has stored the batch and it is applied here. After a failure the
    /// batch may still take effect.
    pub(crate) async fn applied(self) -> anyhow::Result<()> {
        let written = self.0.await.context("Raft has stopped")?;
        ensure!(written.context("a batch was not committed")?.data, "a batch was an orphan");
        Ok(())
    }
}

impl Member {
    pub(crate) async fn start(config: &Config, Disk(disk): Disk, bus: Bus) -> anyhow::Result<Self> {
        let (name, members) = (config.name.clone(), config.members.clone());
        let calls = bus.listen(subjects::raft(&name), MAX_CALL_BYTES).await?;
        let peers = Peers { bus: bus.clone(), name: name.clone(), members: members.clone() };
        let tuning = Arc::new(tuning(config.network).validate()?);
        let unusable = || format!("cannot use the log in {}", config.data_dir.display());
        let raft =
            Raft::new(name, tuning, peers, disk.log, disk.machine).await.with_context(unusable)?;

        // Every member with an empty log writes the same first entry, so none has to go first.
        match raft.initialize(members.iter().cloned().collect::<BTreeSet<_>>()).await {
            Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => {}
            Err(error) => return Err(error).with_context(unusable),
        }

        let mut tasks = JoinSet::new();
        tasks.spawn(Server::new(raft.clone(), bus, members).serve(calls));
        tasks.spawn(compaction::keep_log_short(raft.clone(), disk.usage, config.snapshot_bytes));
        tasks.spawn(log_elections(raft.clone()));
        Ok(Self { raft, _tasks: tasks })
    }

    /// Waits until this member leads.
    pub(crate) async fn elected(&self) -> Term {
        self.watch_for(leading_term).await
    }

    /// Waits until this member no longer leads in `term`, or has lost touch with the majority.
    pub(crate) async fn deposed(&self, term: Term) -> anyhow::Error {
        let replaced = self.watch_for(|now| (leading_term(now) != Some(term)).then_some(()));
        // A leader that is cut off is never told that it has been replaced.
        let cut_off = async {
            let within_lease = || LinearizerOption::new(None, true);
            while self.confirm_by(term, within_lease()).await.is_ok() {
                let interval = Duration::from_millis(self.raft.config().heartbeat_interval);
                tokio::time::sleep(interval).await;
            }
        };
        tokio::select! {
            biased;
            () = replaced => anyhow!("term {term} is over"),
            () = cut_off => anyhow!("a majority of the coordinators no longer confirms it"),
        }
    }

    /// Asks a majority whether this member still leads in `term`. It trusts no clock.
    pub(crate) async fn confirm(&self, term: Term) -> anyhow::Result<()> {
        self.confirm_by(term, ReadPolicy::ReadIndex.into()).await
    }

    async fn confirm_by(&self, term: Term, proof: LinearizerOption) -> anyhow::Result<()> {
        let confirmed = self.raft.get_read_linearizer(proof).await?;
        ensure!(confirmed.read_log_id().committed_leader_id().term == term, "term {term} is over");
        Ok(())
    }

    /// The state that results from everything now in the log.
    pub(crate) async fn settled_state(&self) -> anyhow::Result<State> {
        self.raft.write_blank().await?;
        self.applied_state().await
    }

    /// Queues a batch behind those proposed before it, without waiting for any of them.
    pub(crate) async fn propose(&self, batch: Arc<Batch>) -> anyhow::Result<Commit> {
        let (responder, commit) = ProgressResponder::complete_only();
        self.raft.write(Proposal(batch)).responder(responder).await?;
        Ok(Commit(commit))
    }

    /// The group as this member sees it while it leads.
    pub(crate) fn group(&self) -> Vec<CoordinatorView> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let view = |name: CoordinatorName| {
            let leader = name == metrics.id;
            let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&name)?);
            let stored = metrics.replication.as_ref().and_then(|stored| *stored.get(&name)?);
            let lag = metrics.last_log_index.next_index().saturating_sub(stored.next_index());
            CoordinatorView {
                leader,
                reachable: leader || heard.is_some_and(|at| at.elapsed() < self.election_time()),
                lag: if leader { 0 } else { lag },
                name,
            }
        };
        metrics.membership_config.voter_ids().map(view).collect()
    }

    /// Waits until Raft has stopped by itself, which a failed write makes it do.
    pub(crate) async fn failure(&self) -> anyhow::Error {
        let mut server = self.raft.server_metrics();
        while server.changed().await.is_ok() {}
        match self.raft.is_initialized().await {
            Err(fatal) => anyhow!("{fatal}"),
            Ok(_) => anyhow!("Raft has stopped"),
        }
    }

    /// If this member leads, passes the office on, so that the group need not wait for a timeout.
    pub(crate) async fn hand_over(&self) {
        let Some(heir) = self.heir() else { return };
        tracing::info!("handing over to {heir}");
        if self.raft.trigger().transfer_leader(heir).await.is_ok() {
            // The heir may need this member's vote.
            let succeeded =
                self.watch_for(|now| now.current_leader.clone().filter(|l| *l != now.id));
            let _ = timeout(self.election_time(), succeeded).await;
        }
    }

    /// The follower with the longest log. Among equals, the one heard last is the least likely to
    /// have just stopped too.
    fn heir(&self) -> Option<CoordinatorName> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (heard, stored) = (metrics.heartbeat?, metrics.replication?);
        let followers = heard.into_iter().filter(|(name, _)| *name != metrics.id);
        let candidates = followers.filter_map(|(name, at)| {
            let at = at.filter(|at| at.elapsed() < self.election_time())?;
            Some((*stored.get(&name)?, *at, name))
        });
        candidates.max().map(|(_, _, name)| name)
    }

    pub(crate) async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {error}");
        }
    }

    /// The longest silence that a follower puts up with.
    fn election_time(&self) -> Duration {
        Duration::from_millis(2 * self.raft.config().election_timeout_max)
    }

    /// Never returns once Raft has stopped; [`Self::failure`] tells of that.
    async fn watch_for<T>(&self, find: impl Fn(&RaftServerMetrics<Types>) -> Option<T>) -> T {
        let mut server = self.raft.server_metrics();
        loop {
            if let Some(found) = find(&server.borrow_and_update()) {
                return found;
            }
            if server.changed().await.is_err() {
                return pending().await;
            }
        }
    }
}

fn leading_term(server: &RaftServerMetrics<Types>) -> Option<Term> {
    server.state.is_leader().then_some(server.vote.leader_id.term)
}

async fn log_elections(raft: Raft) {
    let mut server = raft.server_metrics();
    let mut known = None;
    while server.changed().await.is_ok() {
        let now = server.borrow_and_update();
        if let Some(leader) = &now.current_leader
            && now.vote.leader_id.term > 0
            && known.replace(now.vote.leader_id.term) != Some(now.vote.leader_id.term)
        {
            tracing::info!("{leader} was elected for term {}", now.vote.leader_id.term);
        }
    }
}
