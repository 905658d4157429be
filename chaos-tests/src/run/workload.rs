//! The clients: they keep jobs of every shape in the cluster, and record what they are told.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;
use futures_util::future::try_join_all;
use godwit_bus::CallError;
use godwit_events::JobId;
use godwit_events::api::{
    ApiError, Cancel, ErrorCode, JobState, NodeView, Resume, Selection, Status, Submit,
};
use godwit_events::units::Span;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::site::Site;
use super::{POLL, Refusal};
use crate::records::Submission;
use crate::scenario::Load;

const SCRIPT: &str = include_str!("job.sh");
/// As in the script.
const STEP: Span = Span::from_millis(250);
/// Short enough that some faults outlast it.
const LEASE: &str = "5s";
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Workload<'a> {
    site: &'a Site,
    /// Starts every key of this run.
    pub(super) prefix: String,
    /// Some region has two nodes with GPUs.
    fits_gangs: bool,
    pub(super) submissions: RefCell<Vec<Submission>>,
    pub(super) unknown: RefCell<Vec<JobId>>,
    pub(super) has_saved: Cell<bool>,
    pub(super) is_closing: Cell<bool>,
}

impl<'a> Workload<'a> {
    pub(super) fn new(site: &'a Site, nodes: &[NodeView]) -> Result<Self> {
        let regions: Vec<_> =
            nodes.iter().filter(|n| !n.gpus.is_empty()).map(|n| &n.region).collect();
        if regions.is_empty() {
            bail!(Refusal("the cluster has no GPUs; add some, real or simulated".into()));
        }
        Ok(Self {
            site,
            prefix: format!("chaos-{:08x}-", uuid::Uuid::new_v4().as_fields().0),
            fits_gangs: (1..regions.len()).any(|at| regions[..at].contains(&regions[at])),
            submissions: RefCell::default(),
            unknown: RefCell::default(),
            has_saved: Cell::default(),
            is_closing: Cell::default(),
        })
    }

    /// Returns once the workload is closing and its last jobs have finished.
    pub(super) async fn keep_up(&self, load: Load, mut rng: Rng) -> Result<()> {
        let client = async |mut rng: Rng| {
            while !self.is_closing.get() {
                self.see_through(load, &mut rng).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..load.jobs).map(|_| client(rng.fork()))).await.map(drop)
    }

    async fn see_through(&self, load: Load, rng: &mut Rng) -> Result<()> {
        let steps = rng.u64(load.length.0 / 2..=load.length.0 * 3 / 2) / STEP.0;
        let (size, share) = match rng.u8(..10) {
            0..2 if self.fits_gangs => (json!({"nodes": 2, "gpus_per_node": 1}), 1000),
            2 => (json!({"gpus": "1..2"}), 1000),
            3..5 => (json!({"gpus": 0.5}), 500),
            _ => (json!({"gpus": 1}), 1000),
        };
        let (fails, exclusive) = (rng.u8(..12) == 0, rng.u8(..4) == 0);
        let cancel_after = (rng.u8(..12) == 0).then(|| Span(rng.u64(..load.length.0)));
        let (index, mut request) = self.draw_up(size, steps, if fails { 7 } else { 0 }, share);
        request.spec["checkpoint"] = json!({"per_node": true, "every": "never", "grace": "10s"});
        if exclusive {
            (request.spec["on_disconnect"], request.spec["lease"]) = ("stop".into(), LEASE.into());
        }
        request.spec["priority"] = u8::from(rng.u8(..8) == 0).into();
        request.spec["retries"] = u8::from(fails).into();
        (self.entry(index).fails, self.entry(index).exclusive) = (fails, exclusive);

        let (job, started) = (self.submit(index, &request).await?, Instant::now());
        let selection = || Selection { jobs: vec![job.into()], ..Selection::default() };
        loop {
            sleep(LOOK_EVERY).await;
            match self.look(index).await {
                Some(state) if state.is_finished() => return Ok(()),
                // Its owner's answer when card after card has broken under it.
                Some(JobState::Suspended) => drop(self.site.call(&Resume(selection())).await),
                _ if self.unknown.borrow().contains(&job) => return Ok(()),
                _ => {}
            }
            let is_due = cancel_after.is_some_and(|after| started.elapsed() > after.as_duration());
            if is_due && !std::mem::replace(&mut self.entry(index).cancelled, true) {
                let _ = self.site.call(&Cancel(selection())).await;
            }
        }
    }

    /// How long the cluster takes from now to commit a new job, which ends as soon as it starts.
    ///
    /// A client's own retries grow far apart, so the same key is also sent afresh at short intervals.
    pub(super) async fn probe(&self) -> Result<Duration> {
        let ((index, request), started) =
            (self.draw_up(json!({"gpus": 0}), 0, 0, 0), Instant::now());
        let once = self.site.client(Duration::ZERO);
        let mut tries = tokio::task::JoinSet::new();
        let hammer = async {
            loop {
                tokio::select! {
                    Some(Ok(Ok(id))) = tries.join_next() => return id,
                    () = sleep(POLL) => {
                        let (once, request) = (once.clone(), request.clone());
                        tries.spawn(async move { once.call(&request).await.map(|job| job.id) });
                    }
                }
            }
        };
        tokio::select! {
            id = hammer => self.entry(index).acknowledged.push(id),
            submitted = self.submit(index, &request) => drop(submitted?),
        }
        Ok(started.elapsed())
    }

    fn draw_up(&self, mut spec: Value, steps: u64, status: u8, share: u32) -> (usize, Submit) {
        let mut submissions = self.submissions.borrow_mut();
        let key = format!("{}{}", self.prefix, submissions.len());
        let records = self.site.own.as_ref().map(|own| own.records()).unwrap_or_default();
        let (steps, status, share) = (steps.to_string(), status.to_string(), share.to_string());
        spec["name"] = key.as_str().into();
        spec["kind"] = "chaos".into();
        spec["run"] = json!(["bash", "-c", SCRIPT, "chaos", key, steps, status, share, records]);
        let request = serde_json::from_value(json!({"spec": spec, "key": key}));
        submissions.push(Submission { key, ..Submission::default() });
        (submissions.len() - 1, request.expect("a submission needs only a spec"))
    }

    async fn submit(&self, index: usize, request: &Submit) -> Result<JobId> {
        loop {
            match self.site.call(request).await {
                Ok(submitted) => {
                    self.entry(index).acknowledged.push(submitted.id);
                    return Ok(submitted.id);
                }
                Err(CallError::Refused(refusal)) if refusal.code != ErrorCode::Internal => {
                    return Err(anyhow::Error::new(refusal).context("the workload was refused"));
                }
                Err(_) => {}
            }
        }
    }

    /// Asks for a job's state, and records the answer.
    pub(super) async fn look(&self, index: usize) -> Option<JobState> {
        let job = self.entry(index).job()?;
        let status = Status { job: job.into(), newer_than: None, wait: Span::ZERO };
        match self.site.call(&status).await {
            Ok(view) => {
                self.has_saved.set(self.has_saved.get() || !view.checkpoints.is_empty());
                let told = &mut self.entry(index).told;
                told.push(view.state);
                told.dedup();
                Some(view.state)
            }
            Err(CallError::Refused(ApiError { code: ErrorCode::NotFound, .. })) => {
                self.unknown.borrow_mut().push(job);
                None
            }
            Err(_) => None,
        }
    }

    /// So that a run which ends early leaves nothing on a staging cluster.
    pub(super) async fn withdraw(&self) {
        let unfinished = |it: &&Submission| !it.is_finished();
        let keys: Vec<_> =
            self.submissions.borrow().iter().filter(unfinished).map(|it| it.key.clone()).collect();
        for key in keys {
            let cancel = Cancel(Selection { key: Some(key), ..Selection::default() });
            if let Err(CallError::Unreachable(_)) = self.site.call(&cancel).await {
                return;
            }
        }
    }

    fn entry(&self, index: usize) -> RefMut<'_, Submission> {
        RefMut::map(self.submissions.borrow_mut(), |all| &mut all[index])
    }
}
