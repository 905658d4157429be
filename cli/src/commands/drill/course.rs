//! The steps of a drill. To the job, a suspension is the same as a notice, and it needs no admin.

use std::time::Duration;

use anyhow::Result;
use godwit_events::api::{
    Cancel, ClusterStatus, ListNodes, Plan, ReadEvents, ReadLog, Resume, Selection, Submit,
    Suspend, WaitReason,
};
use godwit_events::limits::MAX_POLL;
use godwit_events::output::{FrameReader, Stream};
use godwit_events::spec::{CheckpointSpec, Every, JobSpec, Spot};
use godwit_events::units::Span;
use godwit_events::{JobId, Seq};
use godwit_worker_agent::NOT_A_CHECKPOINT;
use tokio::time::{Instant, sleep};

use super::report::{Finding, Report, in_seconds};
use super::story::{Run, Story};
use super::{resuming, saving};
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

pub(super) struct Course {
    cluster: Cluster,
    terms: Terms,
    may_use_spot: bool,
    /// Its key finds the job even if the answer to it never came.
    request: Submit,
    may_exist: bool,
    job: Option<JobId>,
    story: Story,
    /// Of the last event in the story.
    seen: Seq,
}

/// What ends a drill early.
enum Halt {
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
    spec.time_limit = Some((terms.timeout + terms.warm_up * 2) * 3 + terms.checkpoint.grace);
}

impl Course {
    pub(super) async fn prepare(cluster: Cluster, mut job: Job, terms: Terms) -> Result<Self> {
        make_copy(&mut job.spec, &terms);
        let key = format!("drill-{}", uuid::Uuid::new_v4());
        let request = submission::prepare(&cluster, &job, Some(key)).await?;
        let seen = cluster.call(&ClusterStatus {}).await?.seq;
        let (may_use_spot, story) = (job.spec.placement.spot != Spot::Never, Story::default());
        Ok(Self { cluster, terms, may_use_spot, request, may_exist: false, job: None, story, seen })
    }

    pub(super) async fn run(&mut self, report: &mut Report) -> Result<()> {
        match self.take_steps(report).await {
            Ok(()) => {}
            Err(Halt::Found(finding)) => report.add(finding),
            Err(Halt::Error(error)) => return Err(error),
        }
        Ok(())
    }

    async fn take_steps(&mut self, report: &mut Report) -> Result<(), Halt> {
        let (grace, timeout) = (self.terms.checkpoint.grace, self.terms.timeout);
        report.grace_s = Some(in_seconds(grace));
        self.wait_for_room().await?;
        self.may_exist = true;
        let id = submission::send(&self.cluster, &self.request).await?.id;
        (self.job, report.job) = (Some(id), Some(id));
        show::remark(format!("submitted job {id}"));
        self.let_it_work(0).await?;
        report.job = Some(self.story.runs[0].id.job);

        if self.story.runs[0].outcome.is_none() {
            show::remark(format!("warning it; it is killed if it still runs in {grace}"));
            self.cluster.call(&Suspend(self.selection())).await?;
            if !self.follow(grace + timeout, |story| story.runs[0].outcome.is_some()).await? {
                let message = format!("its save was still not stored {timeout} after the grace");
                let remedy = "check the store with `godwit doctor`, or raise --timeout";
                return Err(Finding::obstacle("not_stored", message, remedy).into());
            }
        }
        let first = &self.story.runs[0];
        let leftover = self.leftover(first).await?;
        let notice = self.notice().await?;
        saving::judge(first, &self.terms.checkpoint, leftover.as_deref(), report)?;
        saving::compare_with(notice, self.may_use_spot, report);

        self.wait_for_room().await?;
        show::remark("it has saved; resuming it");
        self.cluster.call(&Resume(self.selection())).await?;
        self.let_it_work(1).await?;
        Ok(resuming::judge(&self.story.runs[0], &self.story.runs[1], report)?)
    }

    /// A low priority is not enough, since a policy or a tenant's guarantee may make room too.
    async fn wait_for_room(&self) -> Result<(), Halt> {
        let give_up = Instant::now() + self.terms.timeout.as_duration();
        let mut told = false;
        loop {
            let forecast = self.cluster.call(&Plan { spec: self.request.spec.clone() }).await?;
            if forecast.starts_now && forecast.displaces.is_empty() {
                return Ok(());
            }
            let waiting = forecast.waiting.filter(|_| forecast.displaces.is_empty());
            let never = waiting.as_ref().is_some_and(|w| w.reason == Some(WaitReason::NeverFits));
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
    async fn let_it_work(&mut self, index: usize) -> Result<(), Halt> {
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
        if self.follow(warm_up, until(|run| !run.progress.is_empty())).await? {
            self.follow(warm_up, until(|run| run.progress.len() > 1)).await?;
        }
        Ok(())
    }

    /// Reads events until `holds`, and says whether that was in time.
    async fn follow(&mut self, limit: Span, holds: impl Fn(&Story) -> bool) -> Result<bool> {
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

    /// What a node found in the checkpoint folder that was not a checkpoint.
    async fn leftover(&self, run: &Run) -> Result<Option<String>> {
        let ranks = if self.terms.checkpoint.per_node { run.members } else { 1 };
        for rank in (0..).take(ranks) {
            let (mut frames, mut offset) = (FrameReader::default(), 0);
            loop {
                let read = ReadLog { attempt: run.id, rank, offset, wait: Span::ZERO };
                let chunk = self.cluster.call(&read).await?;
                for frame in frames.push(&chunk.data)?.iter().filter(|f| f.stream == Stream::Note) {
                    let note = String::from_utf8_lossy(&frame.data);
                    if let Some((_, what)) = note.split_once(NOT_A_CHECKPOINT) {
                        return Ok(Some(what.trim().into()));
                    }
                }
                offset += chunk.data.len() as u64;
                if chunk.end.is_some() || chunk.data.is_empty() {
                    break;
                }
            }
        }
        Ok(None)
    }

    async fn notice(&self) -> Result<Option<Span>> {
        if self.terms.notice.is_some() || !self.may_use_spot {
            return Ok(self.terms.notice);
        }
        let nodes = self.cluster.call(&ListNodes {}).await?;
        Ok(nodes.iter().filter(|node| node.spot).filter_map(|node| node.notice).min())
    }

    fn selection(&self) -> Selection {
        Selection { key: self.request.key.clone(), ..Selection::default() }
    }

    pub(super) async fn clear_up(&mut self) {
        if !self.may_exist {
            return;
        }
        if let Err(error) = self.cluster.call(&Cancel(self.selection())).await {
            let advice = "find it with `godwit ls`, and cancel it";
            return show::warning(&format!("the drill's job may still run; {advice}: {error:#}"));
        }
        if self.job.is_some() {
            // It is cancelled, whatever comes of this.
            let _ = self.follow(FAREWELL, |story| story.finished.is_some()).await;
        }
    }
}
