//! What must be so before a command starts: a user, secrets, a workdir, a checkpoint, free GPUs.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use godwit_artifacts::{ClusterStore, Fence, StoreError};
use godwit_events::ExitStatus;

use super::life::local_fault;
use super::{Duty, Member, blocking};
use crate::checkpoints::{is_entry_name, shared};
use crate::text::clip;
use crate::walls::Pass;

pub(super) struct Ready {
    pub(super) pass: Pass,
    /// The restored entry.
    pub(super) resume_from: Option<PathBuf>,
}

/// Returns once the command may start.
pub(super) async fn set_up(member: &Member, duty: &Arc<Duty>) -> Result<Ready, ExitStatus> {
    let ready = fetch(member, duty).await?;
    for predecessor in &duty.predecessors {
        // An error means that it has been cleared away altogether.
        let _ = predecessor.clone().wait_for(|life| life.exit.is_some()).await;
    }
    Ok(ready)
}

async fn fetch(member: &Member, duty: &Arc<Duty>) -> Result<Ready, ExitStatus> {
    let (folder, assignment) = (&member.folder, &duty.assignment);
    let store = member.node.store().await;
    let (node, asked, objects) =
        (Arc::clone(&member.node), Arc::clone(duty), store.folders().await);
    let pass = blocking(move || node.runner.walls.admit(&asked.assignment, &objects)).await?;

    let path = assignment.spec.checkpoint.as_ref().and_then(|terms| terms.path.as_ref());
    let fence = path.map_or(folder.fence(pass.user()), |path| Fence::new(path, pass.user()));
    if let Some(path) = duty.shared_checkpoints() {
        let (fence, cluster) = (fence.clone(), duty.stamp.cluster);
        let claim = move || shared::claim(&fence, &path, cluster).map_err(|error| (path, error));
        blocking(claim).await.map_err(|(path, error)| {
            let fix = match (error.kind(), pass.user()) {
                (ErrorKind::PermissionDenied, Some(user)) => {
                    format!("; give a folder that uid {} can write to", user.uid)
                }
                _ => String::new(),
            };
            ExitStatus::CannotStart(clip(format!("checkpoint.path: {path:?}: {error}{fix}")))
        })?;
    }
    let (workdirs, work) = (store.workdirs(), folder.work());
    match assignment.workdir {
        None => fs::create_dir_all(work).map_err(local_fault)?,
        Some(id) => match member.persist(|| workdirs.unpack(&assignment.tenant, id, &work)).await {
            Ok(()) => {}
            Err(own @ StoreError::Local { .. }) => return Err(ExitStatus::NodeFault(clip(own))),
            Err(why) => return Err(ExitStatus::CannotStart(clip(format!("workdir: {why}")))),
        },
    }
    Ok(Ready { resume_from: restore(member, duty, &store, &fence).await?, pass })
}

async fn restore(
    member: &Member,
    duty: &Duty,
    store: &ClusterStore,
    fence: &Fence,
) -> Result<Option<PathBuf>, ExitStatus> {
    let (folder, assignment) = (&member.folder, &duty.assignment);
    let (tenant, job) = (&assignment.tenant, assignment.attempt.job);
    let Some(checkpoint) = &assignment.resume else { return Ok(None) };
    if !is_entry_name(&checkpoint.entry) {
        return Err(ExitStatus::CheckpointDamaged("its name is not that of an entry".into()));
    }
    fs::create_dir_all(folder.resume()).map_err(local_fault)?;
    let (checkpoints, dest) = (store.checkpoints(), folder.resume().join(&checkpoint.entry));
    match member.persist(|| checkpoints.restore(tenant, job, checkpoint, &dest, fence)).await {
        Ok(entry) => Ok(Some(entry)),
        Err(StoreError::Damaged(why)) => Err(ExitStatus::CheckpointDamaged(clip(why))),
        // On a shared file system, every other node would be refused too.
        Err(StoreError::Local { path, error })
            if error.kind() == ErrorKind::PermissionDenied && !path.starts_with(&folder.0) =>
        {
            let why = format!("checkpoint.path: {path:?}: {error}; let the job's user read it");
            Err(ExitStatus::CannotStart(clip(why)))
        }
        Err(other) => Err(ExitStatus::NodeFault(clip(other))),
    }
}
