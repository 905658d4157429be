//! Long computations that no commit waits for.

use godwit_scheduler::State;
use tokio::task::{JoinError, spawn_blocking};

/// With fewer jobs and nodes, such work is over before it could be in anything's way.
const LARGE: u32 = 10_000;
/// Under contention it gets about a sixth of what a deciding thread does.
const NICENESS: i32 = 8;

/// Runs `work` off the threads that carry Raft's heartbeats. If the state is large, it also gives way
/// to them for the processor.
pub(crate) async fn beside<T: Send + 'static>(
    state: &State,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let totals = state.totals();
    if totals.jobs.unfinished() + totals.jobs.finished() + totals.nodes < LARGE {
        return spawn_blocking(work).await;
    }
    // On Linux niceness is a thread's own. It cannot be taken back, so the thread is not the pool's.
    let humbly = move || {
        let _ = rustix::process::nice(NICENESS);
        work()
    };
    let joined = || std::thread::spawn(humbly).join();
    spawn_blocking(|| joined().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).await
}
