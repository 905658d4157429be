//! Measuring what members use, and finding whose fault it is when a shared card runs out.

use std::time::{Duration, Instant};

use godwit_events::agent::Load;
use godwit_events::units::{ByteSize, Span};
use godwit_events::{ExitStatus, JobId, StopManner};

use super::driver::Usage;
use super::gpus::{Gpus, lock};
use super::hold::Hold;
use crate::folder::Folder;
use crate::supervisor::protocol::Order;

/// About how far back the mean looks.
const MEAN_SPAN: Duration = Duration::from_secs(180);
/// A program that was refused memory may take this long to exit, and by then the culprit is gone.
const WRONG_MEMORY: Duration = Duration::from_secs(10);

/// A hold, and what this agent has seen of it.
pub(super) struct Holder {
    pub(super) hold: Hold,
    pub(super) load: Option<Load>,
    measured_at: Instant,
    mean_busy: Option<f64>,
    /// The last neighbour that was seen over its share, and when.
    wronged: Option<(JobId, Instant)>,
}

impl Holder {
    pub(super) fn new(hold: Hold) -> Self {
        Self { hold, load: None, measured_at: Instant::now(), mean_busy: None, wronged: None }
    }

    pub(super) fn is_on(&self, gpu: &str) -> bool {
        !self.hold.released && self.hold.is_on(gpu)
    }

    pub(super) fn release(&mut self, failed_by_itself: bool) {
        let wronged =
            self.wronged.filter(|(_, at)| failed_by_itself && at.elapsed() < WRONG_MEMORY);
        let excuse = wronged.map(|(job, _)| ExitStatus::NeighbourOverran(job));
        self.hold.verdict = self.hold.verdict.take().or(excuse);
        self.hold.released = true;
    }

    fn record(&mut self, Usage { memory, busy_percent }: Usage, now: Instant) {
        let step = now.duration_since(self.measured_at);
        self.measured_at = now.max(self.measured_at);
        let before = self.load.unwrap_or_default();
        let watched = before.watched + Span::from(step);
        if let Some(busy) = busy_percent.map(f64::from) {
            // A plain mean at first, and then one that forgets.
            let span = watched.as_duration().clamp(Duration::from_millis(1), MEAN_SPAN);
            let mean = self.mean_busy.get_or_insert(busy);
            *mean += (busy - *mean) * step.div_duration_f64(span).min(1.0);
        }
        self.load = Some(Load {
            busy_percent,
            mean_busy_percent: self.mean_busy.map(|mean| mean.round() as u8),
            memory,
            peak_memory: before.peak_memory.max(memory),
            watched,
        });
    }
}

impl Gpus {
    pub(super) fn measure(&self, holds: &[(Folder, Hold)]) {
        let usages = self.driver.measure(holds);
        let now = Instant::now();
        let mut holders = lock(&self.holders);
        for ((folder, hold), usage) in holds.iter().zip(usages) {
            let holder = holders.get_mut(&folder.0).filter(|holder| !holder.hold.released);
            let (Some(holder), Some(usage)) = (holder, usage) else { continue };
            holder.record(usage, now);
            let Some(limit) = hold.limit.filter(|limit| usage.memory > *limit) else { continue };
            stop_for_overrun(folder, &mut holder.hold, usage.memory, limit);
            for (path, other) in holders.iter_mut() {
                if other.hold.gpus == hold.gpus && *path != folder.0 {
                    other.wronged = Some((hold.job, now));
                }
            }
        }
    }
}

/// It gets no time to save, because its neighbours may fail for as long as it runs.
fn stop_for_overrun(folder: &Folder, hold: &mut Hold, used: ByteSize, limit: ByteSize) {
    if hold.verdict.is_none() {
        let why = format!(
            "it used {used} of GPU memory, and its share is {limit} (raise gpus or gpu_memory)"
        );
        let verdict = ExitStatus::Overran(why);
        let _ = Order::Note(format!("the job {verdict}")).send(folder);
        hold.verdict = Some(verdict);
        hold.update(folder);
    }
    let (manner, reason) = (StopManner::Terminate, "overran".into());
    // This fails only where the job has already ended.
    let _ = Order::Stop { manner, reason, within: Span::ZERO }.send(folder);
}

#[cfg(test)]
mod tests {
    use godwit_events::Isolation;

    use super::*;

    fn holder() -> Holder {
        Holder::new(Hold {
            job: JobId(1),
            gpus: Vec::new(),
            portion: None,
            devices: Vec::new(),
            isolation: Isolation::Advisory,
            limit: None,
            verdict: None,
            released: false,
        })
    }

    #[test]
    fn the_mean_is_plain_at_first_and_forgets_later() {
        let mut holder = holder();
        let mut run = |seconds, busy, memory| {
            for _ in 0..seconds {
                let usage = Usage { memory: ByteSize(memory), busy_percent: Some(busy) };
                holder.record(usage, holder.measured_at + Duration::from_secs(1));
            }
            holder.load.unwrap()
        };
        run(30, 0, 9);
        assert_eq!(run(10, 100, 5).mean_busy_percent, Some(25));
        let late = run(1160, 100, 5);
        assert_eq!((late.mean_busy_percent, late.watched), (Some(100), Span::from_secs(1200)));
        assert_eq!((late.memory, late.peak_memory), (ByteSize(5), ByteSize(9)));
    }

    #[test]
    fn only_a_recent_overrun_excuses_a_failure() {
        let verdict = |ago, failed| {
            let mut holder = holder();
            holder.wronged = Some((JobId(7), Instant::now() - ago));
            holder.release(failed);
            holder.hold.verdict
        };
        assert_eq!(verdict(Duration::ZERO, true), Some(ExitStatus::NeighbourOverran(JobId(7))));
        assert_eq!(verdict(Duration::ZERO, false), None);
        assert_eq!(verdict(WRONG_MEMORY, true), None);
    }
}
