//! The kinds of object that Godwit schedules.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    PyTorch,
    Tf,
    MpiV1,
    MpiV2,
    Train,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::PyTorch, Self::Tf, Self::MpiV1, Self::MpiV2, Self::Train];

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.kind() == kind && it.api_version() == api_version)
    }

    pub fn group(self) -> &'static str {
        if self == Self::Train { "trainer.kubeflow.org" } else { "kubeflow.org" }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::PyTorch | Self::Tf | Self::MpiV1 => "v1",
            Self::MpiV2 => "v2beta1",
            Self::Train => "v1alpha1",
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorchJob",
            Self::Tf => "TFJob",
            Self::MpiV1 | Self::MpiV2 => "MPIJob",
            Self::Train => "TrainJob",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::PyTorch => "pytorchjobs",
            Self::Tf => "tfjobs",
            Self::MpiV1 | Self::MpiV2 => "mpijobs",
            Self::Train => "trainjobs",
        }
    }

    /// From the object's root.
    pub fn suspend_path(self) -> &'static [&'static str] {
        if self == Self::Train { &["spec", "suspend"] } else { &["spec", "runPolicy", "suspend"] }
    }

    /// The label that names the object on each of its pods.
    pub fn pod_label(self) -> &'static str {
        match self {
            Self::Train => "jobset.sigs.k8s.io/jobset-name",
            _ => "training.kubeflow.org/job-name",
        }
    }

    pub(crate) fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    /// The key of `spec` that holds its roles. A TrainJob's are in its runtime.
    pub(crate) fn replicas_key(self) -> Option<&'static str> {
        match self {
            Self::PyTorch => Some("pytorchReplicaSpecs"),
            Self::Tf => Some("tfReplicaSpecs"),
            Self::MpiV1 | Self::MpiV2 => Some("mpiReplicaSpecs"),
            Self::Train => None,
        }
    }

    pub(crate) fn is_mpi(self) -> bool {
        matches!(self, Self::MpiV1 | Self::MpiV2)
    }
}
