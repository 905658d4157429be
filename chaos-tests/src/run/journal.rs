//! Reads the record that `job.sh` keeps.

use std::fs;
use std::path::{Path, PathBuf};

use godwit_events::units::GpuAmount;
use godwit_events::{AttemptId, JobId, Timestamp};

use crate::records::{Execution, Resumed};

pub(super) struct Journal {
    pub(super) execution: Execution,
    pid: u32,
    pub(super) control: PathBuf,
}

impl Journal {
    /// Every record in a folder that the jobs write to.
    pub(super) fn all_in(folder: &Path) -> Vec<Self> {
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        let texts = files.filter_map(|file| fs::read_to_string(file.path()).ok());
        texts.flat_map(|text| Self::parse(&text)).collect()
    }

    /// One for each start in the text. Lines that are cut short or are not the job's are skipped.
    pub(super) fn parse(text: &str) -> Vec<Self> {
        let mut journals = Vec::<Self>::new();
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let words: Vec<_> = line.splitn(12, ' ').collect();
            let Ok(micros) = words[0].parse::<u64>() else { continue };
            let at = Timestamp(micros / 1000);
            journals.extend(Self::start(at, &words[1..]));
            let Some(Self { execution, .. }) = journals.last_mut() else { continue };
            execution.last_alive = at;
            match words[1..] {
                ["saved", entry] => execution.saved.push(entry.into()),
                ["finished"] => execution.finished = true,
                _ => {}
            }
        }
        journals
    }

    fn start(at: Timestamp, words: &[&str]) -> Option<Self> {
        let ["start", key, job, number, rank, node, devices, share, found, pid, control] = *words
        else {
            return None;
        };
        let resumed = match found.splitn(3, ',').collect::<Vec<_>>()[..] {
            ["nothing", ..] => None,
            [verdict, attempt, entry] => Some(Resumed {
                attempt: attempt.parse().unwrap_or(0),
                entry: entry.into(),
                whole: verdict == "whole",
            }),
            _ => return None,
        };
        let execution = Execution {
            key: key.into(),
            attempt: AttemptId { job: JobId(job.parse().ok()?), number: number.parse().ok()? },
            rank: rank.parse().ok()?,
            node: node.into(),
            devices: devices.split(',').filter(|id| !id.is_empty()).map(String::from).collect(),
            share: GpuAmount(share.parse().ok()?),
            started: at,
            last_alive: at,
            resumed,
            saved: Vec::new(),
            finished: false,
        };
        Some(Self { execution, pid: pid.parse().ok()?, control: control.into() })
    }

    /// For a job on this machine. Its key is among its arguments, which rules out a reused pid.
    pub(super) fn is_alive(&self) -> bool {
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", self.pid));
        arguments.is_ok_and(|all| all.split('\0').any(|word| word == self.execution.key))
    }
}
