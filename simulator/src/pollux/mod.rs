//! The workloads of Pollux (Qiao et al., OSDI '21), under that paper's own model: 16 nodes of 4
//! GPUs, 30 s for every start, and saves that cost nothing.

mod application;
mod step_time;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use godwit_events::policy::{PolicyName, PolicySettings, TiresiasOrder};
use godwit_events::spec::Every;
use godwit_events::units::Span;
use godwit_events::{TenantName, Timestamp};

use crate::csv_file::{self, Header, Row};
use crate::engine::{self, Behaviour, Habits, Job, Outcome, Scenario};
use crate::error::quoted;
use crate::{Error, Pacing, Summary, parallel};
use application::{Application, Training};

const NODES: u32 = 16;
pub(crate) const GPUS_PER_NODE: u32 = 4;
const MAX_GPUS: u32 = NODES * GPUS_PER_NODE;
const MAX_BATCH: u32 = 1 << 24;
const RESTART: Span = Span::from_secs(30);
const LATEST_ARRIVAL_S: f64 = 365.0 * 86_400.0;
/// How long after the last arrival the jobs may take.
const HORIZON: Span = Span::from_secs(30 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    /// The one in the workload file.
    Fixed,
    /// Each job takes the best for its GPUs and epoch.
    Adaptive,
}

/// The jobs of one workload file.
pub struct Workload {
    pub(crate) name: String,
    /// In order of arrival, each with the name of its application.
    pub(crate) jobs: Vec<Job>,
    pub(crate) applications: Vec<String>,
}

/// Reads workload files, and those applications under `profiles` that they use.
pub fn read(profiles: &Path, files: &[PathBuf], batch: Batch) -> Result<Vec<Workload>, Error> {
    let mut profiles = Profiles::open(profiles)?;
    files.iter().map(|file| read_workload(file, &mut profiles, batch)).collect()
}

/// A policy's settings for this benchmark: the defaults, but Tiresias as Pollux's authors ran it.
pub fn settings(name: PolicyName) -> PolicySettings {
    let defaults = PolicySettings { name, ..PolicySettings::default() };
    match name {
        PolicyName::Tiresias => PolicySettings {
            tiresias_threshold: Span::from_secs(57_600),
            tiresias_promotion: 0,
            tiresias_order: TiresiasOrder::QueueEntry,
            scatter: true,
            min_run_factor: 0,
            defragment: false,
            ..defaults
        },
        _ => defaults,
    }
}

pub fn run(
    workloads: &[Workload],
    policy: &PolicySettings,
    pacing: Pacing,
) -> Result<Summary, Error> {
    let outcomes = parallel::map(workloads, |workload| workload.simulate(policy, pacing))?;
    Ok(Summary::new(policy.name, outcomes))
}

impl Workload {
    fn simulate(&self, policy: &PolicySettings, pacing: Pacing) -> Result<Outcome, Error> {
        let (name, jobs, horizon) = (&self.name, &self.jobs, self.horizon());
        let changes = &engine::steady_cluster(NODES, GPUS_PER_NODE);
        let live = Scenario::new(name, jobs, changes, policy, horizon);
        engine::simulate(&Scenario { pacing, ..live })?.complete()
    }

    pub(crate) fn horizon(&self) -> Timestamp {
        self.jobs.last().map(|job| job.arrival).unwrap_or_default() + HORIZON
    }
}

struct Profiles<'a> {
    folder: &'a Path,
    /// The folder of each application, by its name in lower case.
    folders: BTreeMap<String, PathBuf>,
    read: BTreeMap<String, Arc<Application>>,
}

impl<'a> Profiles<'a> {
    fn open(folder: &'a Path) -> Result<Self, Error> {
        let entries = fs::read_dir(folder).map_err(|error| Error::in_file(folder, error))?;
        let folders: BTreeMap<_, _> = (entries.flatten())
            .filter(|entry| entry.path().join("placements.csv").exists())
            .map(|entry| (entry.file_name().to_string_lossy().to_lowercase(), entry.path()))
            .collect();
        if folders.is_empty() {
            let message = "no folder in it has a placements.csv; name Pollux's traces folder";
            return Err(Error::in_file(folder, message));
        }
        Ok(Self { folder, folders, read: BTreeMap::new() })
    }

    fn application_of(&mut self, row: &Row) -> Result<Arc<Application>, Error> {
        let name = row.text("application")?.to_lowercase();
        let Some(folder) = self.folders.get(&name) else {
            let known = Vec::from_iter(self.folders.keys().map(String::as_str)).join(", ");
            let (name, folder) = (quoted(&name), self.folder.display());
            return Err(row.error(format!("application is {name}, but {folder} has only {known}")));
        };
        if !self.read.contains_key(&name) {
            self.read.insert(name.clone(), Arc::new(Application::read(&name, folder)?));
        }
        Ok(Arc::clone(&self.read[&name]))
    }
}

fn read_workload(path: &Path, profiles: &mut Profiles, batch: Batch) -> Result<Workload, Error> {
    let columns = &["name", "time", "application", "num_replicas", "batch_size"];
    let mut jobs = Vec::new();
    for row in csv_file::read(path, columns, Header::Required)? {
        let application = profiles.application_of(&row)?;
        jobs.push((read_job(&row, Arc::clone(&application), batch)?, application.name.clone()));
    }
    jobs.sort_by_key(|(job, _)| job.arrival);
    let (jobs, applications) = jobs.into_iter().unzip();
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Workload { name, jobs, applications })
}

fn read_job(row: &Row, application: Arc<Application>, mode: Batch) -> Result<Job, Error> {
    let Application { name, smallest_batch, largest_batch, .. } = &*application;
    let (gpus, batch) = (row.count("num_replicas", MAX_GPUS)?, row.count("batch_size", MAX_BATCH)?);
    if !(smallest_batch..=largest_batch).contains(&&batch) {
        return Err(row.error(format!(
            "batch_size is {batch}, but {name} was measured from {smallest_batch} to {largest_batch}"
        )));
    }
    let batch = Some(batch).filter(|_| mode == Batch::Fixed || application.is_rigid());
    let most = application.most_gpus(batch.unwrap_or(*largest_batch));
    if gpus > most {
        let message = format!("num_replicas is {gpus}, but {name} can use {most} at this batch");
        return Err(row.error(message));
    }
    let kind = batch.map_or_else(|| name.clone(), |batch| format!("{name}-{batch}"));
    let training = Training { application, batch };
    Ok(Job {
        name: row.text("name")?.into(),
        arrival: Timestamp(0) + engine::span(row.number("time", 0.0..=LATEST_ARRIVAL_S)?),
        tenant: TenantName::default(),
        spec: engine::training_spec(&kind, [1, gpus, most], Every::Never),
        habits: Habits {
            grain: Span::from_secs(1),
            ..Habits::obedient(RESTART, Span::ZERO, training.steps())
        },
        behaviour: Arc::new(training),
        usual_layout: engine::packed(gpus, GPUS_PER_NODE),
    })
}
