//! Every type of event, with the fields that it adds to [`super::FeedData`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CheckpointInfo, Machine, Place};
use crate::inbox::RequestRef;
use crate::{JobId, Rank, Timestamp};

/// Gives each variant its type. The comments are the descriptions in the AsyncAPI document.
macro_rules! facts {
    ($($(#[$doc:meta])* $kind:literal $variant:ident $fields:tt)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type", content = "data")]
        #[non_exhaustive]
        pub enum Fact {
            $($(#[$doc])* #[serde(rename = $kind)] $variant $fields,)*
        }
    };
}

facts! {
    /// The job is accepted. An array's tasks take the ids that follow its own.
    "godwit.v1.job.submitted" JobSubmitted {
        /// The job file, with its defaults left out.
        spec: Map<String, Value>,
        /// Its idempotency key.
        key: Option<String>,
        /// How many, for an array.
        tasks: Option<u32>,
    }
    /// It is to start from a checkpoint of another job.
    "godwit.v1.job.seeded" JobSeeded {
        from_job: Option<JobId>,
        #[serde(flatten)] saved: CheckpointInfo,
    }
    /// A restore found that it had saved since the backup. This is its newest checkpoint now.
    "godwit.v1.job.checkpoint_found" JobCheckpointFound { saved: Option<CheckpointInfo> }
    /// Its dependencies are met, its backoff is over, its array has room for it, or a store is back.
    "godwit.v1.job.released" JobReleased {}
    /// All its checkpoints are in stores that are lost. It waits until one is back.
    "godwit.v1.job.stranded" JobStranded {}
    /// It waits before its next attempt.
    "godwit.v1.job.backed_off" JobBackedOff { until: Timestamp }
    /// GPUs are set aside for it. The cause is reservation or destination.
    "godwit.v1.job.hold_placed" HoldPlaced {
        places: Vec<Place>,
        until: Timestamp,
    }
    /// They are no longer set aside.
    "godwit.v1.job.hold_released" HoldReleased {}
    /// It saves if it can, stops, and waits to be resumed.
    "godwit.v1.job.suspended" JobSuspended {}
    /// It queues again.
    "godwit.v1.job.resumed" JobResumed {}
    /// It has on_disconnect: stop, and its members that were cut off cannot be running any more.
    "godwit.v1.job.leases_expired" JobLeasesExpired {}
    /// It will be cancelled once its processes are gone.
    "godwit.v1.job.cancelling" JobCancelling {}
    /// Final.
    "godwit.v1.job.succeeded" JobSucceeded {}
    /// Final: it has no retry left, or has reached its time limit.
    "godwit.v1.job.failed" JobFailed {}
    /// Final.
    "godwit.v1.job.cancelled" JobCancelled {}

    /// A run of the job has its GPUs.
    "godwit.v1.attempt.placed" AttemptPlaced {
        /// By rank.
        places: Vec<Place>,
        /// The checkpoint that it resumes from.
        checkpoint: Option<String>,
    }
    /// A coarse summary of what the job wrote to its progress file.
    "godwit.v1.attempt.progressed" AttemptProgressed { step: u64, total: Option<u64> }
    /// How hard it was seen to work its part of a card.
    "godwit.v1.attempt.measured" AttemptMeasured { heavy: bool }
    /// A job that resizes live gains members, which take the next ranks.
    "godwit.v1.attempt.grown" AttemptGrown { places: Vec<Place> }
    /// It is told to stop, and is killed at the deadline.
    "godwit.v1.attempt.stopping" AttemptStopping {
        /// It is asked to save first.
        saves: bool,
        deadline: Timestamp,
    }
    /// Its node is silent. The job queues again, but the attempt may still come back.
    "godwit.v1.attempt.silenced" AttemptSilenced {}
    /// It came back.
    "godwit.v1.attempt.recovered" AttemptRecovered {}
    /// Its processes are gone. The job may run again.
    "godwit.v1.attempt.ended" AttemptEnded {
        /// succeeded, failed, interrupted, timed_out or cancelled.
        outcome: String,
    }

    /// The attempt has started on one of its nodes.
    "godwit.v1.member.started" MemberStarted {
        rank: Rank,
        /// For a part of a GPU: isolated, limited or advisory.
        isolation: Option<String>,
    }
    /// It shows no sign of work. The cause is quiet or no_progress.
    "godwit.v1.member.stalled" MemberStalled { rank: Rank }
    /// It is at work again.
    "godwit.v1.member.recovered" MemberRecovered { rank: Rank }
    /// A job that resizes live is to carry on without it.
    "godwit.v1.member.dismissed" MemberDismissed {
        rank: Rank,
        deadline: Timestamp,
    }
    /// Its processes are gone.
    "godwit.v1.member.exited" MemberExited {
        rank: Rank,
        /// As a shell would report it. Null if the command did not run, or its node ended it.
        exit_code: Option<i32>,
        /// The first error that it told of.
        error: Option<String>,
        /// Its last lines of output, if it failed.
        tail: String,
    }
    /// It is given up, with its node.
    "godwit.v1.member.lost" MemberLost { rank: Rank }

    /// When the job will next be asked to save.
    "godwit.v1.checkpoint.scheduled" CheckpointScheduled { at: Timestamp }
    /// The job is asked to save and carry on.
    "godwit.v1.checkpoint.requested" CheckpointRequested {}
    /// The job has written one, and its upload starts.
    "godwit.v1.checkpoint.started" CheckpointStarted {
        checkpoint: String,
        entry: String,
        step: Option<u64>,
    }
    /// One member's part is in the store.
    "godwit.v1.checkpoint.part_uploaded" CheckpointPartUploaded { rank: Rank, bytes: u64 }
    /// The job can resume from it.
    "godwit.v1.checkpoint.committed" CheckpointCommitted { #[serde(flatten)] saved: CheckpointInfo }
    /// Its upload is given up.
    "godwit.v1.checkpoint.abandoned" CheckpointAbandoned { checkpoint: String }
    /// It could not be restored, and the one before takes its place.
    "godwit.v1.checkpoint.damaged" CheckpointDamaged { checkpoint: String }
    /// It is being copied to this region's store.
    "godwit.v1.checkpoint.copy_started" CheckpointCopyStarted { checkpoint: String, region: String }
    /// This region's store holds it too.
    "godwit.v1.checkpoint.copied" CheckpointCopied { checkpoint: String, region: String }
    /// The copy that was under way is given up.
    "godwit.v1.checkpoint.copy_abandoned" CheckpointCopyAbandoned {}
    /// Its copies in these regions could not be restored. Another region still has one.
    "godwit.v1.checkpoint.copies_damaged" CheckpointCopiesDamaged { checkpoint: String, regions: Vec<String> }

    /// A region's store can be used: for the first time, or again.
    "godwit.v1.cluster.store_reached" StoreReached { region: String }
    /// The leader cannot reach a region's store.
    "godwit.v1.cluster.store_lost" StoreLost { region: String }
    /// A region's store answers, and has lost all that it held.
    "godwit.v1.cluster.store_emptied" StoreEmptied { region: String }

    /// A new node, a new machine under its name, or a change in its hardware.
    "godwit.v1.node.joined" NodeJoined { #[serde(flatten)] machine: Machine }
    /// It has been silent for too long.
    "godwit.v1.node.lost" NodeLost {}
    /// A lost node is heard again.
    "godwit.v1.node.returned" NodeReturned {}
    /// It takes no more work. Jobs that cannot save may run until the deadline.
    "godwit.v1.node.draining" NodeDraining {
        deadline: Option<Timestamp>,
    }
    /// It is likelier than usual to be reclaimed, and takes no work until then.
    "godwit.v1.node.at_risk" NodeAtRisk { until: Timestamp }
    /// The machine will be taken away. The reason says who told its agent, if anyone did.
    "godwit.v1.node.noticed" NodeNoticed { deadline: Timestamp }
    /// It is to stay after all.
    "godwit.v1.node.notice_withdrawn" NodeNoticeWithdrawn {}
    /// Its deadline is near, and the jobs that could not save are told to end.
    "godwit.v1.node.closing" NodeClosing {}
    /// The deadline of its notice has passed.
    "godwit.v1.node.reclaimed" NodeReclaimed {}
    /// It could not run a job, and takes none until then.
    "godwit.v1.node.paused" NodePaused { until: Timestamp }
    /// Its pause, or its time at risk, is over.
    "godwit.v1.node.unpaused" NodeUnpaused {}
    /// Its drain, notice and pause are withdrawn.
    "godwit.v1.node.uncordoned" NodeUncordoned {}
    /// It is no longer listed.
    "godwit.v1.node.removed" NodeRemoved {}
    /// The card with this UUID takes no work.
    "godwit.v1.gpu.quarantined" GpuQuarantined { gpu: String }
    /// It takes work again.
    "godwit.v1.gpu.released" GpuReleased { gpu: String }

    /// A CloudEvent has taken effect, and that is on a majority of the coordinators' disks.
    "godwit.v1.request.accepted" RequestAccepted {
        request: RequestRef,
        /// The first 1,000 of the jobs that it named. If there is only one, it is also `job`.
        jobs: Vec<JobId>,
        /// False if all was so already, as when a submission gets the job that has its key.
        changed: bool,
        warnings: Vec<String>,
    }
    /// A CloudEvent is refused for good. The cause is invalid, not_found, conflict, forbidden or
    /// internal.
    "godwit.v1.request.rejected" RequestRejected {
        request: RequestRef,
        /// The field at fault.
        field: Option<String>,
    }

    /// A repeat of the job's submission will get this job. The key is null if it is a client's own.
    "godwit.v1.key.claimed" KeyClaimed { key: Option<String> }
    /// A cancel came before the submission with this key, which will be cancelled on arrival.
    "godwit.v1.key.cancelled" KeyCancelled { key: Option<String> }

    /// The first event.
    "godwit.v1.cluster.formed" ClusterFormed { epoch: u32 }
    /// The cluster went back to the event before, and whatever had followed that is undone.
    "godwit.v1.cluster.restored" ClusterRestored { epoch: u32 }
    /// The scheduling policy, or one of its settings, has changed.
    "godwit.v1.cluster.policy_set" PolicySet { policy: String }
    /// The tenants or their terms have changed.
    "godwit.v1.cluster.tenants_set" TenantsSet {
        /// A tenant is told only of itself, its ancestors and its descendants.
        tenants: Vec<String>,
    }
    /// A token for the HTTP API was made. For admins.
    "godwit.v1.cluster.token_issued" TokenIssued { token: String, role: String }
    /// A token for the HTTP API was withdrawn. For admins.
    "godwit.v1.cluster.token_revoked" TokenRevoked { token: String }
    /// Finished jobs have left live state, and can be found only by id. For admins.
    "godwit.v1.cluster.jobs_archived" JobsArchived { jobs: Vec<JobId> }
    /// Idempotency keys may be used again. For admins.
    "godwit.v1.cluster.keys_expired" KeysExpired { count: usize }
}
