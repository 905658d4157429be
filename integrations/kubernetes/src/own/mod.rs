//! Godwit's own jobs, as one pod for each member.
//!
//! The pod's sidecar reports on its member. The bridge speaks only for one whose sidecar cannot.

mod pod;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use godwit_events::agent::Assignment;
use godwit_events::{Exit, ExitStatus, NodeName};
use godwit_kubeflow::Needs;
pub(crate) use pod::OWN_LABEL;
use pod::{JOB_CONTAINER, Place, SIDECAR};
use tokio::time::Instant;

use crate::bridge::Bridge;
use crate::cluster::{Complaint, Pod, Trouble, View};
use crate::nodes::{Duties, Duty, Reports, report_of};

/// After a stop's deadline, for the sidecar's last upload.
const LAST_WORD: Duration = Duration::from_secs(600);

pub(crate) struct OwnJobs {
    bridge: Arc<Bridge>,
    settings: Option<pod::Settings>,
    /// Since when each pod, by name, has been waiting for room.
    wanted_since: HashMap<String, Instant>,
    /// What has been reported of each, so that it stands until the leader has heard.
    verdicts: HashMap<String, ExitStatus>,
    complaint: Complaint,
}

impl OwnJobs {
    pub(crate) fn new(bridge: &Arc<Bridge>) -> Self {
        let all = &bridge.settings;
        let settings = all.pod_image.clone().map(|image| pod::Settings {
            namespace: all.jobs_namespace.clone(),
            image,
            secret: all.pod_secret.clone(),
            scheduler: all.scheduler_name.clone(),
            store_claim: all.store_claim.clone(),
            volumes: all.volume.clone(),
        });
        let (wanted_since, verdicts, complaint) = Default::default();
        Self { bridge: Arc::clone(bridge), settings, wanted_since, verdicts, complaint }
    }

    pub(crate) async fn pass(&mut self, view: &View, duties: &Duties) -> Reports {
        let namespace = &self.bridge.settings.jobs_namespace;
        let own = view.pods.values().filter(|pod| pod.is_own && pod.namespace == *namespace);
        let mut pods: HashMap<&str, &Pod> = own.map(|pod| (pod.name.as_str(), &**pod)).collect();
        let (mut reports, mut verdicts, mut waiting) = (Reports::new(), HashMap::new(), Vec::new());
        for (node, duty) in duties {
            for member in duty.set.assignments.iter().filter(|it| it.spec.workload().is_none()) {
                let name = pod::name(&duty.set.stamp, member);
                if member.exited {
                    // Its sidecar may still have a part to upload, unless it was the bridge that spoke.
                    match self.verdicts.remove(&name) {
                        Some(said) => drop(verdicts.insert(name, said)),
                        None => drop(pods.remove(name.as_str())),
                    }
                    continue;
                }
                let verdict = match (self.verdicts.remove(&name), pods.remove(name.as_str())) {
                    (Some(said), _) => Some(said),
                    (None, Some(pod)) => judge(duty, member, pod),
                    (None, None) => {
                        waiting.push(name.clone());
                        let made = self.make(view, node, duty, member, &name).await;
                        made.unwrap_or_else(|trouble| {
                            self.complaint.make(format!("cannot make the pod {name}: {trouble}"));
                            None
                        })
                    }
                };
                if let Some(status) = verdict {
                    reports
                        .push((node.clone(), report_of(member, Some(Exit::from(status.clone())))));
                    verdicts.insert(name, status);
                }
            }
        }
        self.verdicts = verdicts;
        self.wanted_since.retain(|name, _| waiting.contains(name));

        // A silent node's job may yet be current, so its pod is left until the node or the set says.
        let is_known = |host: &String| {
            !view.hosts.contains_key(host) || duties.values().any(|it| it.host == *host)
        };
        for pod in pods.into_values().filter(|pod| pod.node.iter().all(is_known)) {
            if let Err(trouble) =
                self.bridge.server.delete_pod(view, pod, Some(Duration::ZERO)).await
            {
                self.complaint.make(format!("cannot delete the pod {}: {trouble}", pod.name));
            }
        }
        reports
    }

    /// Makes the member's pod once its node has room. Returns the member's end if it will have none.
    async fn make(
        &mut self,
        view: &View,
        node: &NodeName,
        duty: &Duty,
        member: &Assignment,
        name: &str,
    ) -> Result<Option<ExitStatus>, Trouble> {
        let server = &self.bridge.server;
        let Some((settings, host)) = self.settings.as_ref().zip(view.hosts.get(&duty.host)) else {
            return Ok(Some(ExitStatus::NodeFault(
                "it can no longer run pods of Godwit's own".into(),
            )));
        };
        if server.has_pod(&settings.namespace, name).await? {
            return Ok(None);
        } else if member.started {
            return Ok(Some(ExitStatus::NodeFault("its pod was deleted".into())));
        } else if member.stop.is_some() {
            return Ok(Some(ExitStatus::NotRun));
        }
        let (cpus, memory) = (member.spec.cpus, member.spec.memory);
        let needs = Needs {
            cpus,
            memory,
            devices: host.devices_for(member.portion.as_ref(), member.gpus.len() as u32),
            ..Needs::default()
        };
        let room = server.room_on(host).await?;
        if let Some(lack) = room.lack(&needs) {
            let since = self.wanted_since.entry(name.into()).or_insert_with(Instant::now);
            let is_late = since.elapsed() > self.bridge.settings.bind_timeout && !room.has_leavers;
            return Ok(is_late
                .then(|| ExitStatus::NodeFault(format!("other pods leave it too little {lack}"))));
        }
        let place = Place {
            kube_node: &duty.host,
            node,
            region: &duty.region,
            incarnation: duty.set.incarnation,
            stamp: duty.set.stamp,
            devices: &needs.devices,
        };
        let made = match pod::build(settings, &place, member) {
            Ok(pod) => server.create_pod(&settings.namespace, &pod).await,
            Err(why) => Err(Trouble::Refused(why)),
        };
        match made {
            Err(Trouble::Refused(why)) => Ok(Some(ExitStatus::CannotStart(why))),
            other => other.map(|()| None),
        }
    }
}

/// The member's end, if its sidecar will never tell it.
fn judge(duty: &Duty, member: &Assignment, pod: &Pod) -> Option<ExitStatus> {
    if let Some((container, word, message)) = pod.stuck() {
        return Some(match container == JOB_CONTAINER {
            true => ExitStatus::CannotStart(format!("{word}: {message}")),
            false => {
                ExitStatus::NodeFault(format!("the pod's {container} container: {word}: {message}"))
            }
        });
    }
    if let Some(end) = pod.ended.iter().find(|end| end.container == JOB_CONTAINER) {
        let why = pod.disruption.as_ref().unwrap_or(&end.reason);
        return Some(match end.reason.as_str() {
            "OOMKilled" => ExitStatus::Overran(format!(
                "it used more than its {} of memory",
                member.spec.memory
            )),
            "StartError" => ExitStatus::CannotStart(end.last_words.clone()),
            _ => ExitStatus::NodeFault(format!(
                "its container ended with status {}: {why}",
                end.code
            )),
        });
    }
    let has_sidecar = pod.running.iter().any(|container| container == SIDECAR);
    if pod.has_ended() && !has_sidecar {
        let why = pod.disruption.as_deref().unwrap_or("it ended before it had reported");
        return Some(ExitStatus::NodeFault(format!("its pod is gone: {why}")));
    }
    match duty.stop_by(member)? {
        _ if !has_sidecar && !member.started => Some(ExitStatus::NotRun),
        deadline if Instant::now() > deadline + LAST_WORD => {
            Some(ExitStatus::NodeFault("its pod did not stop".into()))
        }
        _ => None,
    }
}
