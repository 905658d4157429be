//! What a run asks of the real machine: a folder in memory, and one CPU.

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, setrlimit};

/// For a loop that never waits, which the kernel cannot see.
const MAX_CPU_SECONDS: u64 = 300;

/// Its length is always the same, since it appears in messages.
pub(crate) fn scratch_of(process: u32) -> PathBuf {
    format!("/dev/shm/godwit-simulation-{process:010}").into()
}

/// Only one thread runs at a time, and handing over is several times cheaper within one CPU.
pub(crate) fn prepare_process() {
    let limit = Some(MAX_CPU_SECONDS);
    let _ = setrlimit(Resource::Cpu, Rlimit { current: limit, maximum: limit });
    // SAFETY: none of these keeps a pointer, and each may fail without harm.
    unsafe {
        keep_to(libc::sched_getcpu().max(0) as usize);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub(crate) fn usable_cpus() -> Vec<usize> {
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: the set is plain data of the size given, and every index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        let all = 0..libc::CPU_SETSIZE as usize;
        all.filter(|cpu| libc::CPU_ISSET(*cpu, &set)).take(count).collect()
    }
}

/// For the calling thread, and whatever it starts.
pub(crate) fn keep_to(cpu: usize) {
    // SAFETY: as above.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}
