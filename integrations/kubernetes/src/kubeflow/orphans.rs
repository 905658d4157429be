//! Jobs whose objects have gone are cancelled, and pods whose objects have gone are deleted.

use std::collections::HashMap;
use std::time::Duration;

use godwit_events::api::{Cancel, ListJobs, Selection};
use godwit_events::kubernetes::Workload;
use godwit_events::{JobId, JobRef, TenantName};
use godwit_kubeflow::{Kind, MANAGED_LABEL};
use tokio::time::Instant;

use super::admission::CLUSTER_LABEL;
use crate::bridge::Bridge;
use crate::cluster::{Trouble, View};

/// For objects that were deleted while no replica was watching.
const ROLL_CALL_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Orphans {
    /// The job of each object that has been seen, by uid.
    jobs: HashMap<String, (TenantName, JobId)>,
    last_roll_call: Option<Instant>,
}

impl Orphans {
    pub(super) fn note(&mut self, uid: &str, tenant: &TenantName, job: JobId) {
        self.jobs.insert(uid.into(), (tenant.clone(), job));
    }

    pub(super) async fn sweep(&mut self, bridge: &Bridge, view: &View) -> Result<(), Trouble> {
        let is_gone =
            |uid: &String| view.objects.get(uid).is_none_or(|object| object.is_being_deleted());
        let strays =
            view.pods.values().filter(|pod| pod.scheduler == bridge.settings.scheduler_name);
        for pod in
            strays.filter(|pod| pod.takes_room() && pod.bound_for.as_ref().is_some_and(is_gone))
        {
            bridge.server.delete_pod(view, pod, None).await?;
        }
        let gone: Vec<_> = self.jobs.keys().filter(|uid| is_gone(uid)).cloned().collect();
        for uid in gone {
            let (tenant, job) = &self.jobs[&uid];
            cancel(bridge, tenant, *job).await?;
            self.jobs.remove(&uid);
        }
        if self.last_roll_call.is_none_or(|at| at.elapsed() > ROLL_CALL_EVERY) {
            call_the_roll(bridge, view).await?;
            self.last_roll_call = Some(Instant::now());
        }
        Ok(())
    }
}

async fn call_the_roll(bridge: &Bridge, view: &View) -> Result<(), Trouble> {
    let selector = format!("{CLUSTER_LABEL}={}", bridge.settings.cluster).parse().ok();
    let mut request = ListJobs { selector, all_tenants: true, ..ListJobs::default() };
    loop {
        let page = bridge.client(&TenantName::default()).call(&request).await?;
        for job in &page.jobs {
            let Some(workload) = job.spec.workload() else { continue };
            if workload.uid.iter().any(|uid| !view.objects.contains_key(uid))
                && !exists(bridge, workload).await?
            {
                cancel(bridge, &job.tenant, job.id).await?;
            }
        }
        request.after = page.next;
        if request.after.is_none() {
            return Ok(());
        }
    }
}

/// Asks the API server, since the mirror may be behind. One that has lost its label counts as gone.
pub(super) async fn exists(bridge: &Bridge, workload: &Workload) -> Result<bool, Trouble> {
    let kind = Kind::of(&workload.api_version, &workload.kind);
    let Some((kind, namespace)) = kind.zip(workload.namespace.as_ref()) else { return Ok(false) };
    let found = bridge.server.object(kind, namespace, &workload.name).await?;
    Ok(found.is_some_and(|object| {
        workload.uid.as_ref() == Some(&object.uid)
            && object.at(&["metadata", "labels", MANAGED_LABEL]) == "true"
            && !object.is_being_deleted()
    }))
}

pub(super) async fn cancel(
    bridge: &Bridge,
    tenant: &TenantName,
    job: JobId,
) -> Result<(), Trouble> {
    let request = Cancel(Selection { jobs: vec![JobRef::Id(job)], ..Selection::default() });
    match bridge.client(tenant).call(&request).await.map_err(Trouble::from) {
        Ok(done) if !done.changed.is_empty() => {
            tracing::info!("cancelled job {job}, whose object has gone")
        }
        Ok(_) | Err(Trouble::Refused(_)) => {}
        Err(trouble) => return Err(trouble),
    }
    Ok(())
}
