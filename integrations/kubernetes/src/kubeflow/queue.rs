//! Objects whose jobs have no place: those that are new, those that wait and those that have ended.

use std::time::Duration;

use godwit_bus::CallError;
use godwit_events::JobRef;
use godwit_events::api::{ErrorCode, JobState, WaitReason, Why};
use tokio::time::Instant;

use super::Kubeflow;
use super::admission::{self, tenant_of};
use super::course::Course;
use super::events::Reason;
use super::record::{Record, Stage};
use crate::cluster::{Object, Pod, Trouble, View};
use crate::nodes::Duties;

const ASK_WHY_EVERY: Duration = Duration::from_secs(2);
const SETS_ARRIVE_WITHIN: Duration = Duration::from_secs(30);
/// A refused object is tried again when it changes, and this often, as its namespace or runtime may have.
const RECONSIDER_EVERY: Duration = Duration::from_secs(10);

impl Kubeflow {
    /// Whether it is time to ask the leader about the object again. It notes that this was done.
    fn is_due(&mut self, object: &Object, every: Duration) -> bool {
        let asked = &mut self.notes_on(object).asked;
        let is_due = asked
            .as_ref()
            .is_none_or(|(at, version)| at.elapsed() > every || version != object.version());
        if is_due {
            *asked = Some((Instant::now(), object.version().into()));
        }
        is_due
    }

    pub(super) async fn admit(&mut self, view: &View, object: &Object) -> Result<(), Trouble> {
        if !self.is_due(object, RECONSIDER_EVERY) {
            return Ok(());
        }
        let (job, warnings) = match admission::submit(&self.bridge, view, object).await {
            Ok(submitted) => submitted,
            Err(Trouble::Refused(why)) => {
                self.events.say(object, Reason::Refused, why).await;
                return Ok(());
            }
            Err(trouble) => {
                self.notes_on(object).asked = None;
                return Err(trouble);
            }
        };
        let tenant = tenant_of(view, &object.namespace)?;
        self.orphans.note(&object.uid, &tenant, job);
        self.events
            .say(object, Reason::Admitted, format!("It is job {job} of the tenant {tenant}."))
            .await;
        for warning in warnings {
            self.events.say(object, Reason::NotHonoured, warning).await;
        }
        let record = Record::new(object, self.bridge.board.cluster(), job);
        self.bridge.server.amend(object, record.fields(object)).await
    }

    /// For an object whose job has no place.
    pub(super) async fn wait<'a>(
        &mut self,
        view: &'a View,
        duties: &'a Duties,
        object: &'a Object,
        record: &'a Record,
        pods: Vec<&'a Pod>,
        may_ask: bool,
    ) -> Result<(), Trouble> {
        if record.stage != Stage::Ended && may_ask && self.is_due(object, ASK_WHY_EVERY) {
            self.ask_why(view, object, record).await?;
        }
        let notes = self.notes.entry(object.uid.clone()).or_default();
        notes.listener.take_if(|_| record.is_suspended() || object.has_verdict());
        let mut course = Course {
            bridge: &self.bridge,
            view,
            duties,
            events: &mut self.events,
            object,
            record,
            pods,
        };
        course.rest(notes.is_moving).await
    }

    /// Tells the owner why the job waits, or how it has ended.
    async fn ask_why(
        &mut self,
        view: &View,
        object: &Object,
        record: &Record,
    ) -> Result<(), Trouble> {
        let tenant = tenant_of(view, &object.namespace)?;
        self.orphans.note(&object.uid, &tenant, record.job);
        let (state, reason, why) =
            match self.bridge.client(&tenant).call(&Why { job: JobRef::Id(record.job) }).await {
                Ok(answer) => {
                    (answer.state, answer.waiting, without_time_waited(answer.lines.join(" ")))
                }
                Err(CallError::Refused(error)) if error.code == ErrorCode::NotFound => (
                    JobState::Failed,
                    None,
                    format!("The tenant {tenant} has no job {}.", record.job),
                ),
                Err(error) => return Err(error.into()),
            };
        let notes = self.notes_on(object);
        // The sets of its next attempt are on their way, unless its owner has named another job.
        let is_placed = state == JobState::Running
            && notes.placed.get_or_insert_with(Instant::now).elapsed() < SETS_ARRIVE_WITHIN;
        if reason == Some(WaitReason::Moving) {
            notes.placed = Some(Instant::now());
        }
        notes.is_moving = is_placed || reason == Some(WaitReason::Moving);
        match state {
            JobState::Pending | JobState::Suspended => {
                self.events.say(object, Reason::Waiting, why).await;
                return Ok(());
            }
            JobState::Running => return Ok(()),
            JobState::Cancelled if record.is_made => {
                return self.bridge.server.delete_object(object).await;
            }
            JobState::Cancelled => self.events.say(object, Reason::Cancelled, why).await,
            JobState::Failed => self.events.say(object, Reason::Failed, why).await,
            JobState::Succeeded => {}
        }
        self.bridge.server.amend(object, record.at(Stage::Ended).fields(object)).await?;
        Err(Trouble::Stale)
    }
}

/// An event is made whenever the text changes.
fn without_time_waited(why: String) -> String {
    let rest = why.strip_prefix("Waiting ").and_then(|text| text.split_once(". "));
    match rest.filter(|(time, _)| time.starts_with(|c: char| c.is_ascii_digit())) {
        Some((_, rest)) => rest.into(),
        None => why,
    }
}
