//! Microsoft's Philly trace as Gavel (Narayanan et al., OSDI '20) prepared it: a file for each
//! virtual cluster, which becomes a tenant.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use godwit_events::limits::MAX_NAME_BYTES;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{TenantName, Timestamp};

use super::task::Work;
use super::throughputs::{Throughputs, plain};
use super::{GPUS_PER_NODE, Mix, Task, Team};
use crate::Error;
use crate::csv_file::{self, Header, Row};
use crate::engine::{seconds, span};
use crate::error::quoted;

const COLUMNS: &[&str] =
    &["job_type", "command", "step_flag", "needs_data", "total_steps", "arrival", "gpus"];
const START: Span = Span::from_secs(30);
const SAVE: Span = Span::from_secs(10);
/// The traces last for months, which would take hours at a live cluster's pace.
const INTERVAL: Span = Span::from_secs(300);
/// A job that can share a card, and is shorter than this, is taken for a debugging run.
const DEBUGGING_S: f64 = 3600.0;
const YEAR_S: f64 = 365.0 * 86_400.0;
const MAX_GPUS: u32 = 1024;
const MAX_NODES: u32 = 1000;

impl Mix {
    /// The cluster is as large as makes the jobs' work about `load` times what it can do.
    pub fn gavel(throughputs: &Path, traces: &[PathBuf], load: f64) -> Result<Self, Error> {
        let types = Throughputs::read(throughputs)?;
        let named = traces.iter().map(|path| Ok((tenant_of(path)?, path)));
        let mut named = named.collect::<Result<Vec<_>, Error>>()?;
        named.sort();
        if let Some([(name, _), (_, path)]) = named.windows(2).find(|two| two[0].0 == two[1].0) {
            let message = format!("it is the second file for the tenant {name}; rename it");
            return Err(Error::in_file(path, message));
        }
        let (teams, tasks) = (Vec::new(), Vec::new());
        let mut mix = Self { name: "gavel".into(), teams, tasks, interval: INTERVAL };
        for (team, (name, path)) in named.into_iter().enumerate() {
            let mut largest = 1;
            for row in csv_file::read(path, COLUMNS, Header::Optional)? {
                let task = read_task(&row, &types, team, format!("{name}:{}", row.line()))?;
                largest = largest.max(task.cards());
                mix.tasks.push(task);
            }
            mix.teams.push(Team { name, nodes: largest.div_ceil(GPUS_PER_NODE) });
        }
        mix.tasks.sort_by_key(|task| task.arrival);
        mix.grow_to(load)?;
        Ok(mix)
    }

    /// Each further node goes to the team with the most work for each node that it has, which is
    /// the best case for static partitioning.
    fn grow_to(&mut self, load: f64) -> Result<(), Error> {
        let mut work = vec![0.0; self.teams.len()];
        self.tasks.iter().for_each(|task| work[task.team] += task.gpu_s());
        let window_s = seconds(Span(self.last_arrival().0));
        let wanted = work.iter().sum::<f64>() / (load * window_s * f64::from(GPUS_PER_NODE));
        let least = self.gpus() / GPUS_PER_NODE;
        if wanted > MAX_NODES.into() || least > MAX_NODES || least == 0 {
            return Err(Error::Input(format!(
                "these jobs arrive within {window_s} s, and would need over {MAX_NODES} nodes; \
                 give fewer, or a trace whose arrivals are further apart"
            )));
        }
        for _ in least..wanted.round() as u32 {
            let burden = |(team, work): &(&mut Team, &f64)| *work / f64::from(team.nodes);
            let teams = self.teams.iter_mut().zip(&work);
            let neediest = teams.max_by(|a, b| burden(a).total_cmp(&burden(b)));
            neediest.into_iter().for_each(|(team, _)| team.nodes += 1);
        }
        Ok(())
    }
}

fn tenant_of(path: &Path) -> Result<TenantName, Error> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = stem.chars().map(fit).take(MAX_NAME_BYTES).collect();
    name.parse().map_err(|_| Error::in_file(path, "name a trace file, not a folder"))
}

fn read_task(row: &Row, types: &Throughputs, team: usize, name: String) -> Result<Task, Error> {
    let kind = row.text("job_type")?;
    let Some(job_type) = types.get(kind) else {
        let kind = quoted(kind);
        return Err(row.error(format!("job_type is {kind}, which the throughputs do not list")));
    };
    let (gpus, steps) = (row.count("gpus", MAX_GPUS)?, row.count("total_steps", u32::MAX)?);
    let Some(steps_per_second) = job_type.speed(gpus) else {
        return Err(row.error(format!("gpus is {gpus}, but this type was measured only on more")));
    };
    let manners = job_type.manners.clone().filter(|_| gpus == 1);
    let work = Work { steps: steps.into(), steps_per_second, manners };
    if work.seconds() > YEAR_S {
        return Err(row.error(format!("total_steps is {steps}, which would take over a year")));
    }
    let (size, save) = match work.manners {
        Some(_) if work.seconds() < DEBUGGING_S => (GpuAmount(250), None),
        Some(_) => (GpuAmount(500), Some(SAVE)),
        None => (GpuAmount::whole(gpus), Some(SAVE)),
    };
    let arrival = Timestamp(0) + span(row.number("arrival", 0.0..=YEAR_S)?);
    let (kind, work) = (plain(kind), Arc::new(work));
    Ok(Task { name, kind, team, arrival, size, start: START, save, work })
}
