//! Which of a job's processes get its checkpoint signal.
//!
//! The top process alone is wrong, because shells and launchers die of a signal or swallow it.
//! Every process is wrong too, because a rank needs its data loaders to finish the step.
//! The ranks are therefore:
//!
//! 1. the topmost processes that a launcher gave a local rank, or if there are none,
//! 2. the topmost that are not shells.
//!
//! Who handles the signal settles the rest. A shell that traps it is the rank, unless a program
//! below handles it too: so a script that loops over `sleep` is told, and a wrapper round a
//! trainer is not. And where some candidates handle it, those that would only die, such as the
//! `tee` of a pipeline, are spared.

use std::fs;

use rustix::process::Signal;

use super::processes::{Process, ProcessId};

pub(crate) const RANK_VARIABLES: [&str; 6] = [
    "LOCAL_RANK",
    "HOROVOD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
];
const SHELLS: [&str; 9] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Handler {
    None,
    /// A shell catches the signal, perhaps only for purposes of its own.
    Incidental,
    Deliberate,
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    pid: i32,
    parent: i32,
    is_shell: bool,
    is_fork: bool,
    has_rank: bool,
    handler: Handler,
}

/// For a moment there may be none, between a shell's commands.
pub(super) fn find(mut family: Vec<Process>, signal: Signal) -> Vec<Process> {
    let table: Vec<_> = family.iter().filter_map(|process| inspect(process, signal)).collect();
    let ranks = select(&table);
    family.retain(|process| ranks.contains(&process.id.pid));
    family
}

/// Those that would act on the signal. The others die of it or ignore it.
pub(super) fn handlers(processes: &[Process], signal: Signal) -> Vec<ProcessId> {
    let handles = |p: &&Process| inspect(p, signal).is_some_and(|c| c.handler != Handler::None);
    processes.iter().filter(handles).map(|process| process.id).collect()
}

fn inspect(process: &Process, signal: Signal) -> Option<Candidate> {
    let pid = process.id.pid;
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let holds = |mask, signal: Signal| {
        let bits = field(mask).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        bits.is_some_and(|bits| bits >> (signal.as_raw() - 1) & 1 == 1)
    };
    // A script goes by its own name, and a busybox shell by busybox's executable.
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let names = [program.file_name().and_then(|name| name.to_str()), field("Name:")];
    let is_shell = names.into_iter().flatten().any(|name| SHELLS.contains(&name));
    // Shells catch INT unasked, and bash catches every fatal signal for a trap on EXIT.
    let unasked = is_shell && (signal == Signal::INT || holds("SigCgt:", Signal::ILL));
    let handler = match holds("SigCgt:", signal) {
        true if unasked => Handler::Incidental,
        true => Handler::Deliberate,
        // A program blocks a signal in order to wait for it.
        false if !is_shell && holds("SigBlk:", signal) => Handler::Deliberate,
        false => Handler::None,
    };
    let has_rank = process.id.has_variable(|variable| {
        let name = variable.split(|byte| *byte == b'=').next().unwrap_or_default();
        RANK_VARIABLES.iter().any(|known| known.as_bytes() == name)
    });
    let Process { parent, is_fork, .. } = *process;
    Some(Candidate { pid, parent, is_shell, is_fork, has_rank, handler })
}

fn select(table: &[Candidate]) -> Vec<i32> {
    let roots = || table.iter().filter(|p| table.iter().all(|other| other.pid != p.parent));
    let launched: Vec<_> = roots().flat_map(|root| topmost_with_rank(table, root)).collect();
    let ranks = if launched.is_empty() {
        prefer_handlers(roots().flat_map(|root| behind_shells(table, root)).collect())
    } else {
        launched.into_iter().flat_map(|rank| behind_wrapper(table, rank)).collect()
    };
    ranks.iter().map(|rank| rank.pid).collect()
}

fn children(table: &[Candidate], parent: Candidate) -> impl Iterator<Item = &Candidate> {
    table.iter().filter(move |process| process.parent == parent.pid)
}

fn topmost_with_rank(table: &[Candidate], top: &Candidate) -> Vec<Candidate> {
    if top.has_rank {
        return vec![*top];
    }
    children(table, *top).flat_map(|child| topmost_with_rank(table, child)).collect()
}

/// A launcher may start each rank through a script.
fn behind_wrapper(table: &[Candidate], rank: Candidate) -> Vec<Candidate> {
    let inner = prefer_handlers(behind_shells(table, &rank));
    if rank.handler == Handler::Deliberate || inner.is_empty() { vec![rank] } else { inner }
}

fn behind_shells(table: &[Candidate], top: &Candidate) -> Vec<Candidate> {
    if !top.is_shell {
        return vec![*top];
    }
    let below: Vec<_> = children(table, *top).flat_map(|c| behind_shells(table, c)).collect();
    let outranks = |inner: &Candidate| match inner.handler {
        Handler::None => false,
        _ if !inner.is_shell => true,
        // A fork on its way to becoming `sleep` still shows its parent's handlers.
        _ => top.handler == Handler::Incidental && !inner.is_fork,
    };
    if top.handler == Handler::None || below.iter().any(outranks) { below } else { vec![*top] }
}

fn prefer_handlers(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    if candidates.iter().any(|candidate| candidate.handler != Handler::None) {
        candidates.retain(|candidate| candidate.handler != Handler::None);
    }
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is its parent's pid and some words. Pids count from 1.
    fn ranks(processes: &[(i32, &str)]) -> Vec<i32> {
        let candidate = |(pid, &(parent, words)): (i32, &(i32, &str))| Candidate {
            pid,
            parent,
            is_shell: words.contains("shell"),
            is_fork: words.contains("fork"),
            has_rank: words.contains("rank"),
            handler: match words {
                _ if words.contains("handles") => Handler::Deliberate,
                _ if words.contains("incidental") => Handler::Incidental,
                _ => Handler::None,
            },
        };
        select(&(1..).zip(processes).map(candidate).collect::<Vec<_>>())
    }

    #[test]
    fn launched_ranks_are_told_and_neither_launcher_nor_loaders() {
        let job = [
            (0, "shell handles"),
            (1, "launcher handles"),
            (2, "rank handles"),
            (2, "rank"),
            (3, "rank loader handles"),
        ];
        assert_eq!(ranks(&job), [3, 4]);
    }

    #[test]
    fn a_launched_script_is_passed_over_unless_it_traps() {
        assert_eq!(ranks(&[(0, "mpirun"), (1, "shell rank"), (2, "rank handles")]), [3]);
        assert_eq!(ranks(&[(0, "mpirun"), (1, "shell rank handles"), (2, "rank handles")]), [2]);
    }

    #[test]
    fn without_a_launcher_the_topmost_programs_are_told() {
        assert_eq!(ranks(&[(0, "shell"), (1, "shell"), (2, "python"), (3, "loader")]), [3]);
        assert_eq!(ranks(&[(0, "shell"), (1, "python handles"), (1, "tee")]), [2]);
        assert_eq!(ranks(&[(0, "shell")]), [0; 0]);
    }

    #[test]
    fn a_trapping_shell_is_told_unless_a_program_below_handles_the_signal() {
        assert_eq!(ranks(&[(0, "shell handles"), (1, "sleep")]), [1]);
        assert_eq!(ranks(&[(0, "shell"), (1, "shell handles"), (2, "sleep")]), [2]);
        assert_eq!(ranks(&[(0, "shell handles"), (1, "python handles")]), [2]);
        assert_eq!(ranks(&[(0, "shell incidental"), (1, "shell handles"), (2, "sleep")]), [2]);
        assert_eq!(ranks(&[(0, "shell incidental"), (1, "shell fork incidental")]), [1]);
    }
}
