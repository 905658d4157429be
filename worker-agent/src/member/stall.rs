//! Notices a member that runs and gets nowhere, for a job with a `stall_timeout`.
//!
//! The clocks start with the command, and again with each agent, which cannot know what it missed.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use godwit_artifacts::Fence;
use godwit_events::{Progress, Stall};
use tokio::time::{Instant, sleep};

use super::{Duty, Member, blocking, until};
use crate::records;
use crate::supervisor::protocol::Launch;

const LOOKS_PER_TIMEOUT: u32 = 5;
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_secs(10);
/// How much of a checkpoint folder is looked at for signs of a save.
const MAX_FILES: usize = 20_000;

/// Returns once the member has exited, or is known to have no timeout.
pub(super) async fn watch(member: &Member) {
    tokio::select! {
        () = until(&member.life, |life| life.exit.as_ref().map(drop)) => {}
        () = keep_time(member) => {}
    }
}

async fn keep_time(member: &Member) {
    let duty = member.first_duty().await;
    let spec = &duty.assignment.spec;
    let Some(timeout) = spec.stall_timeout.filter(|_| !duty.is_idle() && !spec.interactive) else {
        return;
    };
    until(&member.life, |life| life.started.then_some(())).await;
    let (timeout, mut printed) = (timeout.as_duration(), member.printed.subscribe());
    let mut clocks = Clocks::new(Instant::now());
    loop {
        let saved = saved_so_far(member, &duty).await;
        let signs = Signs {
            has_printed: printed.has_changed().unwrap_or(false),
            progress: member.report().progress,
            saved,
        };
        printed.mark_unchanged();
        let stall = clocks.judge(signs, timeout, Instant::now());
        member.amend_report(|report| report.stall = stall);
        sleep((timeout / LOOKS_PER_TIMEOUT).min(LOOK_AT_LEAST_EVERY)).await;
    }
}

#[derive(Clone, Copy, Default)]
struct Signs {
    has_printed: bool,
    progress: Option<Progress>,
    /// Changes whenever a checkpoint's files do.
    saved: Option<u64>,
}

struct Clocks {
    last: Signs,
    looked: Instant,
    /// When it last stepped or saved.
    worked: Instant,
    printed: Instant,
}

impl Clocks {
    fn new(now: Instant) -> Self {
        Self { last: Signs::default(), looked: now, worked: now, printed: now }
    }

    fn judge(&mut self, signs: Signs, timeout: Duration, now: Instant) -> Option<Stall> {
        // An agent that was frozen has yet to read what the job did meanwhile.
        let was_away = now - self.looked > timeout;
        if was_away || signs.progress != self.last.progress || signs.saved != self.last.saved {
            self.worked = now;
        }
        if signs.has_printed {
            self.printed = now;
        }
        (self.last, self.looked) = (signs, now);
        // After its last step a job may well evaluate or upload.
        let has_steps_left =
            signs.progress.is_some_and(|at| at.total.is_none_or(|total| at.step < total));
        match has_steps_left {
            true => (now - self.worked >= timeout).then_some(Stall::NoProgress),
            false => (now - self.worked.max(self.printed) >= timeout).then_some(Stall::Quiet),
        }
    }
}

async fn saved_so_far(member: &Member, duty: &Duty) -> Option<u64> {
    let (folder, shared) = (member.folder.clone(), duty.shared_checkpoints());
    let base = duty.assignment.spec.checkpoint.as_ref().and_then(|terms| terms.path.clone());
    blocking(move || {
        let user = records::read::<Launch>(&folder.launch()).ok()??.user;
        let fence = base.map_or(folder.fence(user), |base| Fence::new(base, user));
        fence.inside(&shared.unwrap_or_else(|| folder.checkpoints()), fingerprint).ok()
    })
    .await
}

fn fingerprint(top: &Path) -> io::Result<u64> {
    let (mut hasher, mut folders, mut left) =
        (DefaultHasher::new(), vec![top.to_owned()], MAX_FILES);
    while let Some(folder) = folders.pop() {
        let items = fs::read_dir(folder).into_iter().flatten().flatten().take(left);
        let mut items: Vec<_> =
            items.filter_map(|item| Some((item.metadata().ok()?, item.path()))).collect();
        left -= items.len();
        // The newest is looked into first, as it is the one being written.
        items.sort_by_key(|(found, _)| (found.mtime(), found.mtime_nsec(), found.ino()));
        for (found, path) in items {
            (found.len(), found.mtime(), found.mtime_nsec()).hash(&mut hasher);
            folders.extend(found.is_dir().then_some(path));
        }
    }
    Ok(hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    /// The verdict after a look each second for three timeouts.
    fn after(signs: impl Fn(u64) -> Signs) -> Option<Stall> {
        let start = Instant::now();
        let mut clocks = Clocks::new(start);
        let at = |second| start + Duration::from_secs(second);
        (0..30).map(|second| clocks.judge(signs(second), TIMEOUT, at(second))).last().flatten()
    }

    fn at_step(step: u64) -> Signs {
        Signs { progress: Some(Progress { step, total: Some(100) }), ..Signs::default() }
    }

    #[test]
    fn output_counts_as_work_only_where_no_step_is_due() {
        assert_eq!(after(|_| Signs::default()), Some(Stall::Quiet));
        assert_eq!(after(|s| Signs { has_printed: s % 9 == 0, ..Signs::default() }), None);
        assert_eq!(after(|_| Signs { has_printed: true, ..at_step(5) }), Some(Stall::NoProgress));
        assert_eq!(after(|_| Signs { has_printed: true, ..at_step(100) }), None);
        assert_eq!(after(|_| at_step(100)), Some(Stall::Quiet));
    }

    #[test]
    fn steps_and_saves_are_work() {
        assert_eq!(after(|second| at_step(second / 9)), None);
        assert_eq!(after(|second| Signs { saved: Some(second / 9), ..at_step(5) }), None);
    }

    #[test]
    fn time_in_which_the_agent_did_not_look_is_not_held_against_the_job() {
        let start = Instant::now();
        let mut clocks = Clocks::new(start);
        clocks.judge(at_step(5), TIMEOUT, start);
        assert_eq!(clocks.judge(at_step(5), TIMEOUT, start + 2 * TIMEOUT), None);
    }
}
