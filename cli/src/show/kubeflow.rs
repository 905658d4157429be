//! The Kubernetes object behind a Kubeflow job, and how `kubectl` reaches its pods.

use std::fmt;

use godwit_events::api::JobView;
use godwit_events::kubernetes::Workload;
use godwit_kubeflow::Kind;

use super::jobs;

pub(crate) struct Object<'a> {
    job: &'a JobView,
    workload: &'a Workload,
}

impl<'a> Object<'a> {
    pub(crate) fn of(job: &'a JobView) -> Option<Self> {
        Some(Self { job, workload: job.spec.workload()? })
    }

    fn name(&self) -> String {
        godwit_kubeflow::object_name(self.workload, self.job.id)
    }

    fn selector(&self) -> String {
        let kind = Kind::of(&self.workload.api_version, &self.workload.kind);
        format!("-l {}={}", kind.unwrap_or(Kind::PyTorch).pod_label(), self.name())
    }

    pub(crate) fn how_to_read_logs(&self) -> String {
        self.instead(&format!("logs {} --prefix --tail=-1", self.selector()))
    }

    pub(crate) fn how_to_exec(&self) -> String {
        self.instead("exec -it POD -- COMMAND")
    }

    fn instead(&self, command: &str) -> String {
        let namespace = self.workload.namespace.as_deref();
        let scope = namespace.map_or("-A".into(), |namespace| format!("-n {namespace}"));
        format!(
            "job {} is the {self}, whose pods are kubectl's to reach. `kubectl get pods {scope} {}` \
             lists them; then use `kubectl -n {} {command}`",
            jobs::reference(self.job),
            self.selector(),
            namespace.unwrap_or("NAMESPACE"),
        )
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Workload { kind, namespace, cluster, .. } = self.workload;
        let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        let cluster = cluster.as_ref().map(|it| format!(" in cluster {it}")).unwrap_or_default();
        write!(f, "{kind} {namespace}{}{cluster}", self.name())
    }
}
