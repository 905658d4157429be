//! Auditing a live cluster: its state, its replicas, and what it counts on in the store.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use godwit_artifacts::{Scrutiny, StoreError};
use godwit_events::api::{ApiError, Check, Moment, ReplicaDigest, Verdict, Verification, Verify};
use godwit_events::{Checkpoint, CoordinatorName, JobId};
use godwit_scheduler::State;

use super::{Asked, Read, internal};
use crate::background;
use crate::leader::{Office, unavailable};
use crate::raft::Fingerprint;

/// Of each kind in one check. The rest are counted.
const MAX_LISTED: usize = 20;
const CHECKPOINTS_AT_ONCE: usize = 4;

impl Read for Verify {
    async fn answer(self, asked: &Asked) -> Result<Option<Verification>, ApiError> {
        let audit = verify(asked.shared.office.clone(), self.quick);
        Ok(asked.shared.audits.poll(self.id, audit).await?.map(Arc::unwrap_or_clone))
    }
}

async fn verify(office: Arc<Office>, quick: bool) -> Result<Verification, ApiError> {
    let compared = office.coordinator.member.compare().await;
    let (state, others) = compared.map_err(|error| unavailable(format!("{error:#}")))?;
    let (totals, audited) = (state.totals(), state.clone());
    let audit = move || {
        let broken = Vec::from_iter(audited.audit().err());
        (Fingerprint::of(&audited), broken, audited.contested_devices(), audited.leaks())
    };
    let (own, broken, contested, leaks) =
        background::beside(&state, audit).await.map_err(internal)?;
    let jobs = totals.jobs.finished() + totals.jobs.unfinished();
    let checks = vec![
        check("state", format!("{jobs} jobs, {} nodes", totals.nodes), broken, vec![]),
        check("devices", format!("{} GPUs in use", totals.gpus_used), contested, vec![]),
        check("leaks", "every node's GPUs and tenant's quota".into(), leaks, vec![]),
        compare(own, &others),
        checkpoints(&office, &state, quick).await,
        history(&office, &state, own, quick).await,
    ];
    let verdict = checks.iter().map(|check| check.verdict).fold(Verdict::Ok, Verdict::max);
    let all = [(office.coordinator.config.name.clone(), Ok(own))].into_iter().chain(others);
    let replicas =
        all.map(|(name, it)| ReplicaDigest { name, digest: it.ok().map(|it| it.digest) }).collect();
    Ok(Verification { cluster: office.cluster, seq: own.seq, verdict, checks, replicas })
}

fn check(name: &str, covered: String, problems: Vec<String>, unchecked: Vec<String>) -> Check {
    let verdict = match (problems.is_empty(), unchecked.is_empty()) {
        (false, _) => Verdict::Failed,
        (true, false) => Verdict::Incomplete,
        (true, true) => Verdict::Ok,
    };
    let [problems, unchecked] = [problems, unchecked].map(|mut all| {
        let more = all.len().saturating_sub(MAX_LISTED);
        all.truncate(MAX_LISTED);
        all.extend((more > 0).then(|| format!("and {more} more")));
        all
    });
    Check { name: name.into(), verdict, covered, problems, unchecked }
}

fn compare(own: Fingerprint, others: &[(CoordinatorName, Result<Fingerprint, String>)]) -> Check {
    let (all, mut problems, mut unchecked) = (others.len() + 1, Vec::new(), Vec::new());
    for (name, answer) in others {
        match answer {
            Ok(theirs) if *theirs == own => {}
            Ok(theirs) => problems.push(format!("{name} has {theirs}, and the leader {own}")),
            Err(why) => unchecked.push(format!("{name}: {why}")),
        }
    }
    check("replicas", format!("{} of {all}, {own}", all - unchecked.len()), problems, unchecked)
}

async fn checkpoints(office: &Office, state: &State, quick: bool) -> Check {
    let scrutiny = if quick { Scrutiny::Sizes } else { Scrutiny::Contents };
    let kept = state.distinct_checkpoints();
    let covered = format!("{} kept, {}", kept.len(), if quick { "by size" } else { "read whole" });
    let look = |(job, checkpoint): (JobId, Checkpoint)| async move {
        let (store, tenant) = (office.store.checkpoints(), state.tenant_of(job)?);
        let error = store.verify(tenant, job, &checkpoint, scrutiny).await.err()?;
        // A newer one may have taken its place meanwhile.
        let is_kept = office.state().kept_checkpoints(job).iter().any(|it| it.id == checkpoint.id);
        is_kept.then(|| (format!("checkpoint {} of job {job}: {error}", checkpoint.id), error))
    };
    let mut looks = stream::iter(kept).map(look).buffered(CHECKPOINTS_AT_ONCE);
    let (mut problems, mut unchecked) = (Vec::new(), Vec::new());
    while let Some(found) = looks.next().await {
        match found {
            Some((text, StoreError::Damaged(_))) => problems.push(text),
            Some((text, _)) => unchecked.push(text),
            None => {}
        }
        // Each look at a store that is down takes its time.
        if unchecked.len() == MAX_LISTED - 1 {
            unchecked.push("the rest were not tried".into());
            break;
        }
    }
    check("checkpoints", covered, problems, unchecked)
}

async fn history(office: &Office, state: &State, own: Fingerprint, quick: bool) -> Check {
    let (problems, unchecked) = match replay(office, state.head().seq, quick).await {
        Ok(replayed) if replayed == own => (vec![], vec![]),
        Ok(replayed) => (vec![format!("it leads to {replayed}, not {own}")], vec![]),
        // An empty folder is more likely a missing mount than a loss.
        Err(StoreError::Damaged(damage)) if office.store.is_marked().await.unwrap_or(false) => {
            (vec![damage], vec![])
        }
        Err(error) => (vec![], vec![error.to_string()]),
    };
    let start = if quick { "the newest keyframe" } else { "event 1" };
    check("history", format!("replayed from {start}"), problems, unchecked)
}

async fn replay(office: &Office, head: u64, quick: bool) -> Result<Fingerprint, StoreError> {
    let failed = |error: tokio::task::JoinError| StoreError::Refused(error.to_string());
    let mut past = State::default();
    if quick && let Some(keyframe) = office.store.history().keyframe(Moment::Seq(head)).await? {
        let loaded = tokio::task::spawn_blocking(move || State::from_snapshot(&keyframe.bytes));
        past = loaded.await.map_err(failed)?.map_err(|it| StoreError::Damaged(it.to_string()))?;
    }
    let mut history = office.coordinator.history.read(&office.store, past.head().seq, head);
    while let Some(batches) = history.next().await? {
        let advance = move || {
            let mut due = batches.iter().take_while(|batch| batch.id().seq <= head);
            match due.all(|batch| past.apply(batch)) {
                true => Ok(past),
                false => Err(format!("the archive breaks after event {}", past.head().seq)),
            }
        };
        let advanced = tokio::task::spawn_blocking(advance).await.map_err(failed)?;
        past = advanced.map_err(StoreError::Damaged)?;
    }
    tokio::task::spawn_blocking(move || Fingerprint::of(&past)).await.map_err(failed)
}
