//! A cluster's own past, replayed under other policies.
//!
//! Events tell when nodes came and went, when each job could first have run, and how long it
//! worked at which size. That is enough to run the same days again.

mod job;
mod nodes;
mod tenants;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use godwit_events::api::EventView;
use godwit_events::limits::MAX_MESSAGE_BYTES;
use godwit_events::policy::PolicySettings;
use godwit_events::spec::JobSpec;
use godwit_events::tenants::Tenants;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{Event, JobId, Seq, TenantName, Timestamp};
use serde_json::json;

use crate::engine::{self, Job, NodeChange, Outcome, Scenario, Usage};
use crate::{Error, Summary, parallel};
use job::PastJob;
use nodes::Nodes;

const NAME: &str = "history";
/// What the row of true figures is called.
const AS_IT_HAPPENED: &str = "as it happened";
/// A replay may outlast the real thing by this much.
const HORIZON: Span = Span::from_secs(90 * 86_400);

#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Takes a cluster's events one by one, from its first.
pub struct Reader {
    window: Window,
    /// The start of the window or of the events, whichever is later; and the last moment seen.
    origin: Option<Timestamp>,
    now: Timestamp,
    seq: Seq,
    policy: PolicySettings,
    nodes: Nodes,
    tenants: Vec<(Timestamp, Tenants)>,
    jobs: BTreeMap<JobId, PastJob>,
    gpus_in_use: GpuAmount,
    usage: Vec<Usage>,
}

/// A stretch of the past, ready to run again.
pub struct Past {
    /// The settings that were last in force.
    pub policy: PolicySettings,
    jobs: Vec<Job>,
    changes: Vec<NodeChange>,
    tenants: Vec<(Timestamp, Tenants)>,
    truth: Outcome,
}

impl Past {
    pub fn from_events(
        events: impl IntoIterator<Item = EventView>,
        window: Window,
    ) -> Result<Self, Error> {
        let mut reader = Reader::new(window);
        events.into_iter().try_for_each(|event| reader.add(event))?;
        reader.finish()
    }

    /// Reads what `godwit events --raw` printed.
    pub fn from_file(path: &Path, window: Window) -> Result<Self, Error> {
        let unreadable = |error| Error::in_file(path, error);
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let (mut reader, mut line) = (Reader::new(window), Vec::new());
        for number in 1.. {
            line.clear();
            let mut bounded = (&mut file).take(8 * MAX_MESSAGE_BYTES as u64);
            if bounded.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
                break;
            }
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if !text.is_empty() {
                let event = serde_json::from_slice(text).map_err(|error| {
                    let advice = "give the output of `godwit events --raw`, in UTF-8";
                    let column = error.column();
                    Error::on_line(
                        path,
                        number,
                        format!("not an event, at column {column}; {advice}"),
                    )
                })?;
                reader.add(event).map_err(|error| Error::on_line(path, number, error))?;
            }
        }
        reader.finish().map_err(|error| Error::in_file(path, error))
    }

    /// What happened, and then what each policy would have done. A job that a policy leaves
    /// without the nodes to finish on is counted as unfinished.
    pub fn run(&self, policies: &[PolicySettings]) -> Result<Vec<Summary>, Error> {
        let Self { jobs, changes, tenants, truth, .. } = self;
        let horizon = truth.jobs.iter().map(|job| job.finish).max().unwrap_or_default() + HORIZON;
        let replays = parallel::map(policies, |policy| {
            let live = Scenario::new(NAME, jobs, changes, policy, horizon);
            let outcome = engine::simulate(&Scenario { tenants, ..live });
            Ok(Summary::new(policy.name, vec![outcome?]))
        })?;
        Ok([Summary::new(AS_IT_HAPPENED, vec![truth.clone()])].into_iter().chain(replays).collect())
    }
}

impl Reader {
    pub fn new(window: Window) -> Self {
        Self {
            window,
            origin: None,
            now: Timestamp(0),
            seq: 0,
            policy: PolicySettings::default(),
            nodes: Nodes::default(),
            tenants: Vec::new(),
            jobs: BTreeMap::new(),
            gpus_in_use: GpuAmount(0),
            usage: Vec::new(),
        }
    }

    pub fn add(&mut self, view: EventView) -> Result<(), Error> {
        let EventView { seq, time, kind, data, .. } = view;
        let refuse = |why: &str| {
            let why: String = why.chars().filter(|c| !c.is_control()).take(200).collect();
            Error::Input(format!("event {seq}: {why}"))
        };
        if seq <= self.seq {
            return Err(refuse(&format!("it follows event {}; put them in order", self.seq)));
        }
        self.seq = seq;
        let until = self.window.until.unwrap_or(Timestamp::MAX);
        self.now = self.now.max(time.min(until));
        let origin = *self.origin.get_or_insert(time.max(self.window.since.unwrap_or_default()));
        if time > until {
            return Ok(());
        }
        let unknown = format!("unknown variant `{kind}`");
        let event = match serde_json::from_value(json!({ kind: data })) {
            Ok(event) => event,
            // From a later release, and so nothing that this model uses.
            Err(error) if error.to_string().starts_with(&unknown) => return Ok(()),
            Err(error) => return Err(refuse(&error.to_string())),
        };
        self.nodes.add(&event, self.now, origin).map_err(|why| refuse(&why))?;
        match event {
            Event::PolicySet { policy } => {
                self.policy = (*policy).clone();
                // A file may hold any interval, and the clock moves by it.
                let checked = self.policy.set("interval", &policy.interval.to_string());
                checked.map_err(|error| refuse(&error.to_string()))?;
            }
            Event::TenantsSet { tenants } => {
                self.tenants.push((on_clock(self.now, origin), (*tenants).clone()));
            }
            Event::JobSubmitted { job, tenant, spec, .. } => {
                self.submit(job, &tenant, &spec).map_err(|why| refuse(&why))?;
            }
            _ => {
                if let Some(job) = event.job().and_then(|job| self.jobs.get_mut(&job)) {
                    self.gpus_in_use.0 -= job.gpus_in_use().0;
                    job.add(&event, self.now, origin);
                    self.gpus_in_use.0 += job.gpus_in_use().0;
                }
            }
        }
        let (at, capacity) = (on_clock(self.now, origin), self.nodes.capacity());
        Usage::record(&mut self.usage, Usage { at, in_use: self.gpus_in_use, capacity });
        Ok(())
    }

    /// Each task of an array becomes a job. Whatever a job waited for is in its arrival time, and
    /// whatever ended it is in its length.
    fn submit(&mut self, id: JobId, tenant: &TenantName, spec: &JobSpec) -> Result<(), String> {
        let spec = JobSpec::from_value(json!(spec)).map_err(|error| error.to_string())?;
        let tasks = spec.array.as_ref().map(|array| u64::from(array.len()));
        let (after_ok, after_any) = (Vec::new(), Vec::new());
        let spec = JobSpec { array: None, time_limit: None, after_ok, after_any, ..spec }.into();
        for offset in tasks.map_or(0..=0, |tasks| 1..=tasks) {
            let job = PastJob::new(tenant.clone(), Clone::clone(&spec), self.now);
            self.jobs.entry(JobId(id.0.saturating_add(offset))).or_insert(job);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Past, Error> {
        let origin = self.origin.unwrap_or_default();
        let rebuild = |past: &PastJob| Some((past.rebuild(origin, self.now)?, past.least_amount()));
        let rebuilt: Vec<_> = self.jobs.values().filter_map(rebuild).collect();
        let sized = Vec::from_iter(rebuilt.iter().map(|((job, _), least)| (job, *least)));
        tenants::admit(&sized, &mut self.tenants);
        let mut rebuilt = Vec::from_iter(rebuilt.into_iter().map(|(rebuilt, _)| rebuilt));
        rebuilt.sort_by_key(|(job, _)| job.arrival);
        let (jobs, records): (Vec<_>, Vec<_>) = rebuilt.into_iter().unzip();
        let Some(end) = records.iter().map(|record| record.finish).max() else {
            return Err(Error::Input("no job ran in that time, so there is none to replay".into()));
        };
        let changes = self.nodes.into_changes(end);
        if changes.is_empty() {
            let message =
                "no node joins in these events; give all of the cluster's, from its first";
            return Err(Error::Input(message.into()));
        }
        let Self { policy, tenants, usage, .. } = self;
        let truth =
            Outcome { name: NAME.into(), jobs: records, stranded: vec![], usage, service: vec![] };
        Ok(Past { policy, jobs, changes, tenants, truth })
    }
}

/// A real time on the simulation's clock. Whatever came before its start happens at zero.
fn on_clock(time: Timestamp, origin: Timestamp) -> Timestamp {
    Timestamp(0) + time.since(origin)
}
