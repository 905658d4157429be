//! What the bridge has done with an object, written on the object itself.
//!
//! It is written together with the change that it describes, so a replica that takes over is never
//! misled. The object's owner can edit it too, so it grants nothing: places come from the leader.

use std::time::Duration;

use godwit_events::{ClusterId, JobId};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::Object;

const RECORD: &str = "godwit.io/run";
const JOB_ID: &str = "godwit.io/job-id";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// A copy of the object has another, and is another job. Absent until the object exists.
    uid: Option<String>,
    /// The bridge made the object, for a job that was submitted with its manifest.
    pub(super) is_made: bool,
    pub(super) cluster: Option<ClusterId>,
    pub(super) job: JobId,
    /// The newest that has had pods, or 0.
    pub(super) attempt: u32,
    pub(super) stage: Stage,
    /// When the stage began, in milliseconds.
    since: i64,
    /// Until then its operator's verdict may be due to workers that the bridge took away.
    shaken_until: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// Suspended, with whatever pods it had on their way out.
    Waiting,
    Starting,
    Running,
    /// The attempt is over, and its pods run on until the next says where they are to be.
    Resizing,
    /// With the fault for which the bridge ends the attempt, unless the leader ordered that.
    Stopping(Option<String>),
    /// Its job has finished.
    Ended,
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Record {
    pub(super) fn new(object: &Object, cluster: Option<ClusterId>, job: JobId) -> Self {
        Self { uid: Some(object.uid.clone()), is_made: false, ..Self::for_new_object(cluster, job) }
    }

    pub(super) fn for_new_object(cluster: Option<ClusterId>, job: JobId) -> Self {
        let (stage, since) = (Stage::Waiting, now());
        Self { uid: None, is_made: true, cluster, job, attempt: 0, stage, since, shaken_until: 0 }
    }

    pub(super) fn put_in(&self, body: &mut Value) {
        self.annotations().for_each(|(key, text)| body["metadata"]["annotations"][key] = text);
    }

    fn annotations(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let record = serde_json::to_string(self).unwrap_or_default();
        [(RECORD, record.into()), (JOB_ID, self.job.to_string().into())].into_iter()
    }

    pub(super) fn on(object: &Object) -> Option<Self> {
        let record: Self = serde_json::from_str(object.annotation(RECORD)?).ok()?;
        let is_its_own = match &record.uid {
            Some(uid) => *uid == object.uid,
            None => object.name.ends_with(&format!("-{}", record.job)),
        };
        is_its_own.then(|| Self { uid: Some(object.uid.clone()), ..record })
    }

    pub(super) fn at(&self, stage: Stage) -> Self {
        Self { stage, since: now(), ..self.clone() }
    }

    pub(super) fn age(&self) -> Duration {
        Duration::from_millis(now().saturating_sub(self.since).try_into().unwrap_or(0))
    }

    pub(super) fn shaken_for(self, time: Duration) -> Self {
        Self { shaken_until: now().saturating_add(time.as_millis() as i64), ..self }
    }

    pub(super) fn is_shaken(&self) -> bool {
        now() < self.shaken_until
    }

    /// The fields to set on the object. Its `suspend` follows from the stage.
    pub(super) fn fields(&self, object: &Object) -> Vec<(Vec<&'static str>, Value)> {
        let annotations =
            self.annotations().map(|(key, text)| (vec!["metadata", "annotations", key], text));
        let mut fields: Vec<_> = annotations.collect();
        if !(self.stage == Stage::Ended && object.has_verdict()) {
            fields.push((object.kind.suspend_path().to_vec(), self.is_suspended().into()));
        }
        fields
    }

    pub(super) fn is_suspended(&self) -> bool {
        !matches!(self.stage, Stage::Starting | Stage::Running | Stage::Resizing)
    }
}
