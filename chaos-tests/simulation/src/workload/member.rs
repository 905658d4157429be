//! The stand-in for one member's processes: a trainer that follows the checkpoint contract, with
//! real files, and keeps its own record of what it did.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use godwit_chaos_tests::records::{Execution, Resumed};
use godwit_events::units::GpuAmount;
use godwit_events::{AttemptId, ExitStatus, JobId, Rank, StopManner};
use godwit_worker_agent::Post;

use super::gang::Gang;
use crate::world::Machine;
use crate::{journal, kernel, lock};

const STEP: Duration = Duration::from_millis(150);

struct Member {
    machine: &'static Machine,
    post: Post,
    /// Its place among the witnesses' executions.
    record: usize,
    gang: Arc<Mutex<Gang>>,
    attempt: AttemptId,
    rank: Rank,
    ranks: Rank,
    step: u64,
}

pub(crate) fn execute(machine: &'static Machine, mut post: Post) {
    // As a supervisor does, if it is too late to start.
    let (post, status, finished) = match post.stop() {
        Some(_) => (post, ExitStatus::NotRun, false),
        None => Member::start(machine, post).run(),
    };
    post.record_exit(status, finished).expect("its folder outlasts a job");
    tell_agent(machine);
}

impl Member {
    fn start(machine: &'static Machine, post: Post) -> Self {
        let (job, number) = (JobId(get(&post, "GODWIT_JOB_ID")), get(&post, "GODWIT_ATTEMPT"));
        let (attempt, rank) = (AttemptId { job, number }, get(&post, "GODWIT_NODE_RANK"));
        let from: PathBuf = get(&post, "GODWIT_RESUME_FROM");
        let (resumed, step) = restore(&from).unzip();
        resumed.iter().for_each(|_| journal::count("members resumed from a checkpoint"));
        journal::trace(format_args!("rank {rank} of {attempt} starts from {resumed:?}"));
        let fraction = post.env().get("GODWIT_GPU_FRACTION").and_then(|it| it.parse().ok());
        let devices: String = get(&post, "CUDA_VISIBLE_DEVICES");
        let execution = Execution {
            key: get(&post, "GODWIT_JOB_NAME"),
            attempt,
            rank,
            node: machine.name().into(),
            devices: devices.split(',').map(String::from).collect(),
            share: GpuAmount((fraction.unwrap_or(1.0_f64) * f64::from(GpuAmount::WHOLE)) as u64),
            started: kernel::true_time(),
            last_alive: kernel::true_time(),
            resumed,
            saved: Vec::new(),
            finished: false,
        };
        let witnesses = &machine.site.witnesses;
        let mut executions = lock(&witnesses.executions);
        executions.push((execution, true));
        let gang = Arc::clone(lock(&witnesses.gangs).entry(attempt).or_default());
        let (record, ranks) = (executions.len() - 1, get(&post, "GODWIT_NUM_NODES"));
        Self { machine, post, record, gang, attempt, rank, ranks, step: step.unwrap_or(0) }
    }

    fn run(mut self) -> (Post, ExitStatus, bool) {
        let status = self.train().expect("its folder outlasts a job");
        let finished = status == ExitStatus::Code(0) && self.step >= get(&self.post, "STEPS");
        journal::trace(format_args!("rank {} of {} {status}", self.rank, self.attempt));
        let (execution, runs) = &mut lock(&self.machine.site.witnesses.executions)[self.record];
        (execution.finished, *runs) = (finished, false);
        (self.post, status, finished)
    }

    fn train(&mut self) -> io::Result<ExitStatus> {
        let (steps, saves) = (get(&self.post, "STEPS"), get(&self.post, "SAVES"));
        let request = get::<PathBuf>(&self.post, "GODWIT_CONTROL_DIR").join("save");
        let (ignores_term, hangs_without_peer) = (kernel::chance(0.3), kernel::chance(0.5));
        self.post.record_start()?;
        self.post.print("training")?;
        tell_agent(self.machine);
        lock(&self.gang).reach(self.rank, self.step);
        while self.step < steps {
            let stop = self.work();
            match stop {
                Some((_, at)) if at <= Instant::now() => return Ok(ExitStatus::Signal(9)),
                Some((StopManner::Terminate, _)) if !ignores_term => {
                    return Ok(ExitStatus::Signal(15));
                }
                _ => {}
            }
            let mut gang = lock(&self.gang);
            if saves && matches!(stop, Some((StopManner::Save, _))) {
                gang.plan_stop();
            } else if saves && fs::remove_file(&request).is_ok() {
                gang.plan_save();
            }
            match gang.laggard(self.ranks, self.step) {
                Some(peer) if !hangs_without_peer && self.has_died(peer) => {
                    return Ok(ExitStatus::Code(1));
                }
                Some(_) => continue,
                None => self.step += 1,
            }
            gang.reach(self.rank, self.step);
            if let Some(savers) = gang.join_save(self.step) {
                self.save(savers == self.ranks as usize)?;
            }
            if gang.stops_after(self.step) && self.step < steps {
                return Ok(ExitStatus::Code(0));
            }
        }
        Ok(ExitStatus::Code(get::<bool>(&self.post, "FAILS").into()))
    }

    /// Lets a step's time pass, or what there is of it before a deadline.
    fn work(&mut self) -> Option<(StopManner, Instant)> {
        let left = self.post.stop().map(|(_, at)| at.saturating_duration_since(Instant::now()));
        let span = left.unwrap_or(STEP).min(STEP);
        let due = kernel::true_time() + span.into();
        kernel::sleep(span);
        // A machine that was frozen meanwhile did nothing, and its supervisor acts first.
        self.note(|it| it.last_alive = due);
        self.post.stop()
    }

    /// The last rank to write its shard writes the marker.
    fn save(&self, is_last: bool) -> io::Result<()> {
        let name = format!("step-{}", self.step);
        let entry = get::<PathBuf>(&self.post, "GODWIT_CHECKPOINT_DIR").join(&name);
        fs::create_dir(&entry)?;
        let shard = format!("{} {} {}", self.attempt.number, self.step, self.ranks);
        fs::write(entry.join(format!("shard-{}", self.rank)), shard)?;
        self.note(|it| it.saved.push(name));
        if is_last { fs::write(entry.join("DONE"), "") } else { Ok(()) }
    }

    fn has_died(&self, peer: Rank) -> bool {
        let executions = lock(&self.machine.site.witnesses.executions);
        executions.iter().any(|(it, runs)| (it.attempt, it.rank) == (self.attempt, peer) && !runs)
    }

    fn note(&self, amend: impl FnOnce(&mut Execution)) {
        amend(&mut lock(&self.machine.site.witnesses.executions)[self.record].0);
    }
}

/// What is in the entry, and its step. `None` on a first start.
fn restore(from: &Path) -> Option<(Resumed, u64)> {
    let entry = from.file_name()?.display().to_string();
    let shard = |rank: u64| fs::read_to_string(from.join(format!("shard-{rank}"))).ok();
    let first = shard(0).unwrap_or_default();
    let numbers: Vec<u64> = first.split(' ').filter_map(|word| word.parse().ok()).collect();
    let [attempt, step, ranks] = numbers[..] else {
        return Some((Resumed { attempt: 0, entry, whole: false }, 0));
    };
    let whole = (1..ranks).all(|rank| shard(rank).as_ref() == Some(&first));
    Some((Resumed { attempt: attempt as u32, entry, whole }, step))
}

/// There is news in the FIFO.
fn tell_agent(machine: &Machine) {
    machine.daemon_process().into_iter().for_each(kernel::Pid::nudge);
}

fn get<T: FromStr>(post: &Post, variable: &str) -> T {
    let value = post.env().get(variable).and_then(|text| text.parse().ok());
    value.unwrap_or_else(|| panic!("the job has no sensible {variable}"))
}
