//! Starting a cluster again from a backup, or from one surviving log.
//!
//! Either way one stopped coordinator becomes the only voter of a new log, in a new epoch. The
//! others are refilled from it. Every step can be repeated, so after a failure just run it again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_artifacts::{ClusterStore, Epoch, History as Archive, Store, StoreError};
use godwit_bus::Bus;
use godwit_events::api::Moment;
use godwit_events::{Batch, Checkpoint, JobId, Seq};
use godwit_scheduler::{Draft, State};
use uuid::Uuid;

use crate::config::listed;
use crate::history::History;
use crate::{Backup, Config, now, raft};

/// A job that only waited has left no trace in the store, so at least this many ids are skipped.
const UNSEEN_JOBS: u64 = 1_000_000;
const READS_AT_ONCE: usize = 16;

/// A restore that has been thought through, and has changed nothing yet.
pub struct Restore {
    /// What the cluster goes back to.
    pub from: Backup,
    config: Config,
    store: Store,
    /// The last batches that led there, if the archive lacks them.
    unarchived: Vec<Batch>,
}

#[derive(Debug)]
pub struct Restored {
    pub epoch: u32,
    pub next_job: JobId,
    /// Where this coordinator's old log is now.
    pub set_aside: PathBuf,
    /// Whether the store has every event from the first.
    pub has_whole_history: bool,
}

impl Restore {
    pub async fn of_backup(config: Config, from: Backup) -> anyhow::Result<Self> {
        let (config, store) = open(config).await?;
        Ok(Self { from, config, store, unarchived: Vec::new() })
    }

    /// From all that this coordinator's own log and the archive hold. An entry that never
    /// committed takes effect too, as a request in doubt always may.
    pub async fn of_own_log(config: Config) -> anyhow::Result<Self> {
        let (config, store) = open(config).await?;
        let (mut state, log) = raft::salvage(&config, &History::new(store.clone())).await?;
        // With no snapshot yet, it is the first batch that names the cluster.
        let mut formed = state.clone();
        log.iter().take(1).for_each(|batch| _ = formed.apply(batch));
        let empty = || {
            let folder = config.data_dir.display();
            format!(
                "{folder} holds no cluster; recover on another coordinator, or restore a backup"
            )
        };
        let cluster = formed.cluster().with_context(empty)?;
        // What the archive has is certain, so it comes first, and orphans what differs from it.
        catch_up(&mut state, &store.cluster(cluster).history()).await?;
        let unarchived = log.iter().filter(|batch| state.apply(batch));
        let unarchived = unarchived.map(|batch| Batch::clone(batch)).collect();
        let taken_at = state.time();
        let from = Backup::of(state, taken_at).with_context(empty)?;
        Ok(Self { from, config, store, unarchived })
    }

    pub async fn carry_out(self) -> anyhow::Result<Restored> {
        let Self { from: Backup { cluster, state, .. }, config, store, mut unarchived } = self;
        check_all_stopped(&config).await?;
        let archive = store.cluster(cluster).history();
        let archived = unarchived.first().map_or(state.head(), |batch| batch.after).seq;
        let epoch = next_epoch(&archive, &state, archived).await?;
        let stored = stored_checkpoints(&store.cluster(cluster), &state).await?;

        let mut draft = Draft::new(state, &config.scheduling, now());
        draft.restore(epoch.epoch, epoch.last_job, stored);
        let decided = draft.finish(Uuid::new_v4().as_u64_pair().1);
        let state = decided.state;
        unarchived.extend(decided.batch);

        archive.begin_epoch(epoch).await?;
        archive.archive(&unarchived).await?;
        archive.put_keyframe(state.head().seq, state.time(), state.to_snapshot()).await?;
        let has_whole_history = archive.archived_through().await? == state.head().seq;
        let set_aside = raft::reseed(&config, &History::new(store), &state).await?;
        let next_job = JobId(epoch.last_job.0 + 1);
        Ok(Restored { epoch: epoch.epoch, next_job, set_aside, has_whole_history })
    }
}

async fn open(config: Config) -> anyhow::Result<(Config, Store)> {
    let config = config.checked()?;
    let store =
        Store::open_with(&config.store, &config.store_access).context("cannot open the store")?;
    let store = store.near(&config.region);
    raft::check_idle(&config, &History::new(store.clone())).await?;
    Ok((config, store))
}

async fn check_all_stopped(config: &Config) -> anyhow::Result<()> {
    let bus = Bus::connect(&config.servers, "godwit restore").await;
    let bus = bus.context("NATS must be up, to show that no coordinator is")?;
    let running = raft::running_members(&bus).await?;
    ensure!(
        running.is_empty(),
        "stop every coordinator first; still running: {}",
        listed(&running)
    );
    Ok(())
}

/// Applies what the archive has after `state`, as far as it is whole and follows on.
async fn catch_up(state: &mut State, archive: &Archive) -> Result<(), StoreError> {
    let mut segments = archive.read_from(state.head().seq + 1);
    loop {
        match segments.next().await {
            Ok(Some(batches)) if batches.iter().all(|batch| state.apply(batch)) => {}
            Ok(_) | Err(StoreError::Damaged(_)) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// One beyond every epoch and job id that the store has seen.
async fn next_epoch(archive: &Archive, state: &State, seq: Seq) -> anyhow::Result<Epoch> {
    let newest = archive.newest_epoch().await?;
    let keyframe = archive.keyframe(Moment::Seq(Seq::MAX)).await?;
    let latest = keyframe.and_then(|keyframe| State::from_snapshot(&keyframe.bytes).ok());
    let mut latest = latest.unwrap_or_default();
    catch_up(&mut latest, archive).await?;
    let seen = [state.last_job(), latest.last_job(), archive.last_job_with_output().await?];
    let seen = seen.into_iter().chain(newest.map(|it| it.last_job));
    let highest = seen.fold(0, |highest, job| job.0.max(highest));
    Ok(Epoch {
        epoch: state.epoch().max(newest.map_or(0, |it| it.epoch)) + 1,
        parent: state.epoch(),
        seq,
        last_job: JobId((highest + UNSEEN_JOBS).next_multiple_of(UNSEEN_JOBS)),
    })
}

/// The leader lists a job's checkpoints in the store before it deletes any older one.
async fn stored_checkpoints(
    store: &ClusterStore,
    state: &State,
) -> anyhow::Result<BTreeMap<JobId, Vec<Checkpoint>>> {
    let savers = store.checkpoints().jobs().await?;
    let savers: BTreeSet<_> = savers.into_iter().map(|(_, job)| job).collect();
    let archive = &store.history();
    let read = |(tenant, job)| async move {
        match archive.checkpoints(tenant, job).await {
            Err(StoreError::Damaged(damage)) => {
                tracing::warn!("{damage}");
                Ok((job, Vec::new()))
            }
            read => read.map(|kept| (job, kept)),
        }
    };
    let jobs = state.runnable_jobs().filter(|(_, job)| savers.contains(job));
    let reads: Vec<_> = jobs.map(read).collect();
    Ok(stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?)
}

#[cfg(test)]
mod tests {
    use godwit_events::spec::JobSpec;
    use godwit_events::{ClusterId, Event, Timestamp};
    use godwit_scheduler::{Input, Settings, Submission};

    use super::*;

    #[tokio::test]
    async fn a_new_epoch_begins_beyond_a_job_that_only_the_archived_events_name() {
        let folder = tempfile::tempdir().unwrap();
        let (cluster, settings) = (ClusterId::default(), Settings::default());
        let archive =
            Store::open(folder.path().to_str().unwrap()).unwrap().cluster(cluster).history();
        let mut draft = Draft::new(State::default(), &settings, Timestamp(1));
        let submission = Submission::new(Default::default(), JobSpec::parse(b"run: x").unwrap());
        for input in [Input::FormCluster(cluster), Input::SubmitWith(submission.into())] {
            draft.decide(input).unwrap();
        }
        let mut batch = draft.finish(1).batch.unwrap();
        let far = JobId(5 * UNSEEN_JOBS);
        for event in &mut batch.events {
            if let Event::JobSubmitted { job, .. } = event {
                *job = far;
            }
        }
        archive.archive(&[batch]).await.unwrap();
        assert!(next_epoch(&archive, &State::default(), 0).await.unwrap().last_job > far);
    }
}
