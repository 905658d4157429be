//! Reads Kubeflow's training manifests as Godwit jobs.
