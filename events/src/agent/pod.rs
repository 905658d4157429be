//! What the bridge, which describes a member's pod, and the programs in that pod agree on.

use serde::{Deserialize, Serialize};

use super::Stamp;
use crate::units::Span;
use crate::{AttemptId, Incarnation, NodeName, Rank};

/// Where the sidecar mounts the pod's own volume. The other paths here are under this one.
pub const ROOT: &str = "/run/godwit";
/// The member's folder.
pub const FOLDER: &str = "attempts/pod";
/// A copy of Godwit for the job's container, with the libraries that it needs.
pub const PROGRAMS: &str = "bin";
pub const PROGRAM: &str = "godwit";
pub const LOADER: &str = "loader";

/// All that the job's container sees of the member's folder, and whether it may write there. Each
/// is a mount of its own, so the job can put nothing in its place for the sidecar to open.
pub const SHARED: [(&str, bool); 11] = [
    ("work", true),
    ("control", true),
    ("checkpoints", true),
    ("resume", true),
    ("home", true),
    ("tmp", true),
    ("agent/launch", false),
    ("agent/fate", true),
    ("agent/output", true),
    ("agent/orders", true),
    ("agent/news", true),
];

/// Holds the sidecar's [`Berth`], as JSON.
pub const BERTH_VARIABLE: &str = "GODWIT_POD";
/// Starts the name under which a supervisor is given each of its job's secrets.
pub const SECRET_PREFIX: &str = "GODWIT_SECRET_";
/// Stands for a member's rank in [`Berth::peers`].
pub const RANK_MARK: &str = "{rank}";

/// The one member that a pod is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Berth {
    pub node: NodeName,
    pub region: String,
    pub incarnation: Incarnation,
    /// Of a set that holds the member.
    pub stamp: Stamp,
    pub attempt: AttemptId,
    pub rank: Rank,
    /// The host name of any pod of its gang.
    pub peers: String,
}

/// The arguments that run Godwit in any image, whatever C library that has.
pub fn godwit_in(root: &str) -> [String; 4] {
    let programs = format!("{root}/{PROGRAMS}");
    let [loader, program] = [LOADER, PROGRAM].map(|name| format!("{programs}/{name}"));
    [loader, "--library-path".into(), programs, program]
}

/// How long a job has to end once its pod is being deleted.
pub fn grace_of(spec: &crate::spec::JobSpec) -> Span {
    spec.checkpoint.as_ref().map_or(Span::from_secs(10), |terms| terms.grace)
}
