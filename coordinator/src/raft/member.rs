//! This coordinator's seat in the Raft group.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use godwit_artifacts::Store;
use godwit_bus::Bus;
use godwit_events::api::CoordinatorView;
use godwit_events::{Batch, ClusterId, subjects};
use godwit_scheduler::State;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, ForwardReason};
use openraft::impls::ProgressResponder;
use openraft::metrics::RaftServerMetrics;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::OneshotReceiverOf;
use openraft::{LinearizerOption, ReadPolicy};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::admission::Admission;
use super::circle::Circle;
use super::foresight::Foresight;
use super::peer::Peers;
use super::roster::{Roster, election_time};
use super::seat::Seat;
use super::server::{MAX_CALL_BYTES, Server};
use super::steward::Steward;
use super::{Disk, Proposal, Raft, Types, compaction, pulse, tuning};
use crate::Config;

const UNCONFIRMED: &str = "a majority of the coordinators no longer confirms it";

/// Each term has at most one leader.
pub(crate) type Term = u64;

pub(crate) struct Member {
    pub(super) raft: Raft,
    pub(super) steward: Steward,
    admission: Admission,
    foresight: Foresight,
    _tasks: JoinSet<()>,
}

/// A batch on its way through the log.
pub(crate) struct Commit(OneshotReceiverOf<Types, ClientWriteResult<Types>>);

impl Commit {
    /// Succeeds once a majority has stored the batch and it is applied here. After a failure the
    /// batch may still take effect.
    pub(crate) async fn applied(self) -> anyhow::Result<()> {
        let written = self.0.await.context("Raft has stopped")?;
        let written = written.map_err(|error| refusal(&error)).context("a batch was not committed");
        ensure!(written?.data, "a batch was an orphan");
        Ok(())
    }
}

/// openraft's own words speak of forwarding, which nothing here does.
fn refusal(error: &ClientWriteError<Types>) -> anyhow::Error {
    match error {
        ClientWriteError::ForwardToLeader(refused) => anyhow!(match refused.reason {
            ForwardReason::NotLeader => "its term is over",
            ForwardReason::LeadershipTransfer => "it is handing over",
            ForwardReason::LeaseExpired => UNCONFIRMED,
        }),
        ClientWriteError::LogEntryDiscarded(_) => anyhow!("a newer leader's log has replaced it"),
        other => anyhow!("{other}"),
    }
}

impl Member {
    pub(crate) async fn start(
        config: &Config,
        Disk { store: disk, owner }: Disk,
        bus: Bus,
        store: Store,
    ) -> anyhow::Result<Self> {
        let calls = bus.listen(subjects::raft(&config.name), MAX_CALL_BYTES).await?;
        let circle = Arc::new(Circle::new(config.clone(), bus, owner));
        let (seat, tuning) = (circle.seat.clone(), Arc::new(tuning(config).validate()?));
        let foresight = disk.machine.application().foresight.clone();
        let raft = Raft::new(seat, tuning, Peers(circle.clone()), disk.log, disk.machine).await;
        let raft =
            raft.with_context(|| format!("cannot use the log in {}", config.data_dir.display()))?;

        let steward = Steward { raft: raft.clone(), circle: circle.clone() };
        let admission = Admission { raft: raft.clone(), circle: circle.clone(), store };
        let mut tasks = JoinSet::new();
        tasks.spawn(Server::new(raft.clone(), circle).serve(calls));
        tasks.spawn(pulse::beat(raft.clone(), config.network));
        tasks.spawn(steward.clone().keep_group());
        tasks.spawn(compaction::keep_log_short(raft.clone(), disk.usage, config.snapshot_bytes));
        tasks.spawn(log_elections(raft.clone()));
        Ok(Self { raft, steward, admission, foresight, _tasks: tasks })
    }

    /// The cluster that its group carries, once it has a group.
    pub(crate) fn cluster(&self) -> Option<ClusterId> {
        self.steward.circle.group().map(|group| group.cluster)
    }

    /// As far as it knows.
    pub(crate) fn leads(&self) -> bool {
        self.raft.is_leader()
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
            loop {
                if let Err(reason) = self.confirm_by(term, within_lease()).await {
                    return reason;
                }
                tokio::time::sleep(pulse::interval(self.steward.circle.config.network)).await;
            }
        };
        tokio::select! {
            biased;
            () = replaced => anyhow!("term {term} is over"),
            reason = cut_off => reason,
        }
    }

    /// Asks a majority whether this member still leads in `term`. It trusts no clock.
    pub(crate) async fn confirm(&self, term: Term) -> anyhow::Result<()> {
        let afresh = LinearizerOption::from(ReadPolicy::ReadIndex);
        self.confirm_by(term, afresh.with_wait_timeout(election_time(&self.raft))).await
    }

    async fn confirm_by(&self, term: Term, proof: LinearizerOption) -> anyhow::Result<()> {
        let confirmed = self.raft.get_read_linearizer(proof).await;
        let confirmed = confirmed.map_err(|error| match error.forward_to_leader() {
            Some(refused) => refusal(&refused.clone().into()),
            None => anyhow!(UNCONFIRMED),
        })?;
        ensure!(confirmed.read_log_id().committed_leader_id().term == term, "term {term} is over");
        Ok(())
    }

    /// The state that results from everything now in the log.
    pub(crate) async fn settled_state(&self) -> anyhow::Result<State> {
        self.raft.write_blank().await?;
        self.applied_state().await
    }

    /// Queues a batch behind those proposed before it, without waiting for any of them. `after` is the
    /// state that it leads to.
    pub(crate) async fn propose(&self, batch: Arc<Batch>, after: &State) -> anyhow::Result<Commit> {
        let (responder, commit) = ProgressResponder::complete_only();
        if let Some(unseen) =
            self.steward.circle.config.witness.as_ref().and_then(|it| it.refusal())
        {
            tokio::spawn(async move {
                tokio::time::sleep(unseen).await;
                drop(responder);
            });
            return Ok(Commit(commit));
        }
        // Raft refuses a write while the lease has lapsed, however briefly. If it is not renewed,
        // the refusal says so.
        let _ = self.raft.get_read_linearizer(within_lease()).await;
        self.foresight.expect(after.clone());
        self.raft.write(Proposal(batch)).responder(responder).await?;
        Ok(Commit(commit))
    }

    /// The group as this member sees it while it leads.
    pub(crate) fn group(&self) -> Vec<CoordinatorView> {
        Roster::of(&self.raft).views(&self.steward.circle)
    }

    /// Gets this member into its group and keeps it there, until it is out or Raft has stopped.
    pub(crate) async fn take_part(&self) -> anyhow::Error {
        let config = &self.steward.circle.config;
        tokio::select! {
            biased;
            failure = self.failure() => failure.context(format!(
                "coordinator {} stopped because it cannot keep its log in {}; it acknowledged \
                 nothing that is not stored, so start it again once the cause is removed",
                config.name,
                config.data_dir.display()
            )),
            Err(reason) = self.admission.keep_place() => reason,
        }
    }

    /// Waits until Raft has stopped by itself, which a failed write makes it do.
    async fn failure(&self) -> anyhow::Error {
        let mut server = self.raft.server_metrics();
        while server.changed().await.is_ok() {}
        match self.raft.is_initialized().await {
            Err(fatal) => anyhow!("{fatal}"),
            Ok(_) => anyhow!("Raft has stopped"),
        }
    }

    /// If this member leads, passes the office on, so that the group need not wait for a timeout.
    pub(crate) async fn hand_over(&self) {
        let (roster, circle) = (Roster::of(&self.raft), &self.steward.circle);
        let home = circle.config.leader_region.as_ref();
        let is_at_home = |seat: &&Seat| {
            roster.is_fit(seat) && home.is_some() && circle.region_of(&seat.name).as_ref() == home
        };
        let heirs = roster.heirs();
        if let Some(heir) = heirs.iter().find(is_at_home).or(heirs.first()) {
            self.hand_over_to(heir.clone()).await;
        }
    }

    pub(super) async fn hand_over_to(&self, heir: Seat) {
        tracing::info!("handing over to {heir}");
        if self.raft.trigger().transfer_leader(heir).await.is_ok() {
            // The heir may need this member's vote.
            let succeeded =
                self.watch_for(|now| now.current_leader.clone().filter(|l| *l != now.id));
            let _ = timeout(election_time(&self.raft), succeeded).await;
        }
    }

    pub(crate) async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {error}");
        }
    }

    /// Never returns once Raft has stopped; [`Self::take_part`] tells of that.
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

/// Is met at once while the leader's lease lasts, and waits for as long again for a new one.
fn within_lease() -> LinearizerOption {
    LinearizerOption::new(None, true)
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
