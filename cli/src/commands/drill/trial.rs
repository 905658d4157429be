//! The copy of a job that is drilled, and the waits on it.

use std::time::Duration;

use anyhow::Result;
use godwit_events::api::{
    Cancel, ClusterStatus, ListNodes, Operation, Plan, ReadEvents, ReadLog, Selection, Submit,
    WaitReason,
};
use godwit_events::limits::MAX_POLL;
use godwit_events::output::{FrameReader, Stream};
use godwit_events::spec::{CheckpointSpec, Every, JobSpec, Spot};
use godwit_events::units::Span;
use godwit_events::{JobId, Seq};
use tokio::time::{Instant, sleep};

use super::report::Finding;
use super::story::{Run, Story};
use crate::cluster::Cluster;
use crate::job_file::Job;
use crate::show::{self, text};
use crate::submission;

const ASK_FOR_ROOM_EVERY: Duration = Duration::from_secs(1);
/// How long to wait for the cancelled job's GPUs to be free, so that another drill finds them.
const FAREWELL: Span = Span::from_secs(30);

pub(super) struct Terms {
    pub(super) checkpoint: CheckpointSpec,
    pub(super) notice: Option<Span>,
    pub(super) warm_up: Span,
    pub(super) timeout: Span,
}

pub(super) struct Trial {
    cluster: Cluster,
    pub(super) terms: Terms,
    pub(super) may_use_spot: bool,
    /// The real job would be, from time to time.
    pub(super) is_asked_to_save: bool,
    /// Its key finds the job even if the answer to it never came.
    request: Submit,
    may_exist: bool,
    job: Option<JobId>,
    pub(super) story: Story,
    /// Of the last event in the story.
    seen: Seq,
}

/// What the nodes wrote into the log of one run.
pub(super) struct Notes(Vec<String>);

impl Notes {
    /// The rest of the first one that has these words.
    pub(super) fn after(&self, words: &str) -> Option<&str> {
        self.0.iter().find_map(|note| Some(note.split_once(words)?.1.trim()))
    }
}

/// What ends a drill early.
pub(super) enum Halt {
    Found(Finding),
    Error(anyhow::Error),
}

impl From<Finding> for Halt {
    fn from(finding: Finding) -> Self {
        Self::Found(finding)
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

/// Makes the job one that gives way to every other, and that nothing but the drill disturbs.
fn make_copy(spec: &mut JobSpec, terms: &Terms) {
    let name = spec.display_name();
    spec.name = Some(format!("drill-{}", &name[..name.floor_char_boundary(40)]));
    (spec.kind, spec.gpus_preferred, spec.retries) = (None, None, 0);
    spec.priority = i32::MIN;
    spec.gpus.iter_mut().for_each(|gpus| gpus.max = gpus.min);
    spec.nodes.iter_mut().for_each(|nodes| nodes.max = nodes.min);
    let first_task = spec.array.as_ref().and_then(|array| array.indexes().next());
    spec.array = first_task.and_then(|index| index.to_string().parse().ok());
    (spec.after_ok, spec.after_any, spec.labels) = Default::default();
    // A save that is already under way would spoil the timing of the one that is asked for.
    spec.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.every = Every::Never);
    // In case this process is killed before it can cancel the job.
    spec.time_limit = Some((terms.timeout + terms.warm_up * 2) * 8 + terms.checkpoint.grace * 2);
}

impl Trial {
    pub(super) async fn prepare(cluster: Cluster, mut job: Job, terms: Terms) -> Result<Self> {
        make_copy(&mut job.spec, &terms);
        let key = format!("drill-{}", uuid::Uuid::new_v4());
        let request = submission::prepare(&cluster, &job, Some(key)).await?;
        let seen = cluster.call(&ClusterStatus {}).await?.seq;
        let (may_use_spot, story) = (job.spec.placement.spot != Spot::Never, Story::default());
        let is_asked_to_save = terms.checkpoint.every != Every::Never;
        Ok(Self {
            cluster,
            terms,
            may_use_spot,
            is_asked_to_save,
            request,
            may_exist: false,
            job: None,
            story,
            seen,
        })
    }

    pub(super) async fn submit(&mut self) -> Result<JobId> {
        self.may_exist = true;
        Ok(*self.job.insert(submission::send(&self.cluster, &self.request).await?.id))
    }

    /// Suspends, resumes or otherwise acts on it.
    pub(super) async fn order<O: Operation>(&self, action: fn(Selection) -> O) -> Result<()> {
        let selection = Selection { key: self.request.key.clone(), ..Selection::default() };
        self.cluster.call(&action(selection)).await.map(drop)
    }

    /// A low priority is not enough, since a policy or a tenant's guarantee may make room too.
    pub(super) async fn wait_for_room(&self) -> Result<(), Halt> {
        let give_up = Instant::now() + self.terms.timeout.as_duration();
        let mut told = false;
        loop {
            let forecast = self.cluster.call(&Plan { spec: self.request.spec.clone() }).await?;
            if forecast.starts_now && forecast.displaces.is_empty() {
                return Ok(());
            }
            let waiting = forecast.why.filter(|_| forecast.displaces.is_empty());
            let never = waiting.as_ref().is_some_and(|w| w.waiting == Some(WaitReason::NeverFits));
            let why = waiting.and_then(|waiting| waiting.lines.into_iter().next());
            let why = why.unwrap_or("Starting it now would disturb another job.".into());
            if never || Instant::now() >= give_up {
                let remedy = "drill it at a smaller size, with --gpus, or when GPUs are free";
                let message = format!("there is no room for it. {why}");
                return Err(Finding::obstacle("no_room", message, remedy).into());
            }
            if !std::mem::replace(&mut told, true) {
                show::remark(format!("waiting for room. {}", text::printable(&why)));
            }
            sleep(ASK_FOR_ROOM_EVERY).await;
        }
    }

    /// Returns when this run has ended, its step has risen, or it has had its warm-up.
    pub(super) async fn let_it_work(&mut self, index: usize) -> Result<(), Halt> {
        let Terms { warm_up, timeout, .. } = self.terms;
        let until = |holds: fn(&Run) -> bool| {
            move |story: &Story| {
                let run = story.runs.get(index);
                story.finished.is_some() || run.is_some_and(|r| r.outcome.is_some() || holds(r))
            }
        };
        if !self.follow(timeout, until(Run::has_started)).await? || self.story.runs.len() <= index {
            let remedy = "see `godwit status` of the job, and raise --timeout if it needs longer";
            return Err(Finding::obstacle("not_started", "it did not start", remedy).into());
        }
        // A job that has shown steps before may take far longer to load than it took to warm up.
        let shown = if index == 0 { 0 } else { self.story.runs[0].progress.len() };
        let patience = |steps| if shown >= steps { timeout.max(warm_up) } else { warm_up };
        if self.follow(patience(1), until(|run| !run.progress.is_empty())).await? {
            self.follow(patience(2), until(|run| run.progress.len() > 1)).await?;
        }
        Ok(())
    }

    /// Reads events until `holds`, and says whether that was in time.
    pub(super) async fn follow(
        &mut self,
        limit: Span,
        holds: impl Fn(&Story) -> bool,
    ) -> Result<bool> {
        let give_up = Instant::now() + limit.as_duration();
        while !holds(&self.story) {
            let wait = Span::from(give_up - Instant::now()).min(MAX_POLL);
            let job = self.job.map(Into::into);
            let page =
                self.cluster.call(&ReadEvents { job, after: self.seen, limit: None, wait }).await?;
            page.events.into_iter().for_each(|event| self.story.take(event));
            self.seen = page.next;
            if page.caught_up && wait == Span::ZERO {
                return Ok(holds(&self.story));
            }
        }
        Ok(true)
    }

    pub(super) async fn notes(&self, run: &Run) -> Result<Notes> {
        let mut notes = Vec::new();
        for rank in (0..).take(run.members) {
            let (mut frames, mut offset) = (FrameReader::default(), 0);
            loop {
                let read = ReadLog { attempt: run.id, rank, offset, wait: Span::ZERO };
                let chunk = self.cluster.call(&read).await?;
                for frame in frames.push(&chunk.data)?.iter().filter(|f| f.stream == Stream::Note) {
                    notes.push(String::from_utf8_lossy(&frame.data).into());
                }
                offset += chunk.data.len() as u64;
                if chunk.end.is_some() || chunk.data.is_empty() {
                    break;
                }
            }
        }
        Ok(Notes(notes))
    }

    pub(super) async fn notice(&self) -> Result<Option<Span>> {
        if self.terms.notice.is_some() || !self.may_use_spot {
            return Ok(self.terms.notice);
        }
        let nodes = self.cluster.call(&ListNodes {}).await?;
        Ok(nodes.iter().filter(|node| node.spot).filter_map(|node| node.notice).min())
    }

    pub(super) async fn clear_up(&mut self) {
        if !self.may_exist {
            return;
        }
        if let Err(error) = self.order(Cancel).await {
            let advice = "find it with `godwit ls`, and cancel it";
            return show::warning(&format!("the drill's job may still run; {advice}: {error:#}"));
        }
        if self.job.is_some() {
            // It is cancelled, whatever comes of this.
            let _ = self.follow(FAREWELL, |story| story.finished.is_some()).await;
        }
    }
}
