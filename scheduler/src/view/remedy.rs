//! The smallest changes to a waiting job that would let it start now.

use godwit_events::Timestamp;
use godwit_events::spec::{GpuRange, Spot, Within};
use godwit_events::units::{ByteSize, Cpus};

use crate::State;
use crate::demand::Demand;
use crate::plan::room::Room;
use crate::state::Job;

const MOST_SHOWN: usize = 3;

impl State {
    /// Each is tried on the placement code. Those that keep the job's size come first.
    pub(super) fn remedy(&self, job: &Job, now: Timestamp) -> Option<String> {
        let (demand, gpus) = (&**job.demand(), self.floor(job));
        let room = Room::for_job(self, job, now);
        let relaxed = |advice: &str, relax: &dyn Fn(&mut Demand)| {
            let mut changed = demand.clone();
            relax(&mut changed);
            (changed != *demand && room.find(&changed, gpus).is_some()).then(|| advice.to_owned())
        };
        let dropped = [
            relaxed(&format!("without `within: {}`", demand.within), &|d| {
                d.within = Within::Region
            }),
            relaxed("on any GPU model", &|d| d.models.clear()),
            relaxed("without `gpu_memory`", &|d| d.gpu_memory = ByteSize(0)),
            relaxed("in any region", &|d| d.regions.clear()),
            relaxed("with `spot: allow`", &|d| d.spot = Spot::Allow),
            relaxed("with fewer `cpus`", &|d| d.cpus = Cpus(0)),
            relaxed("with less `memory`", &|d| d.memory = ByteSize(0)),
        ];
        let largest = self.supplies().values().map(|supply| supply.node_size).max().unwrap_or(0);
        let split = (1..=largest.min(gpus))
            .rev()
            .filter(|each| gpus % each == 0 && demand.per_pod.is_none())
            .find_map(|each| {
                relaxed(&format!("with `gpus_per_node: {each}`"), &|d| d.per_node = Some(each))
            });
        let least = demand.gpus.step;
        let any_size = Demand { gpus: GpuRange { min: least, ..demand.gpus }, ..demand.clone() };
        let smaller =
            room.find_largest(&any_size, gpus.saturating_sub(least), least).map(|layout| match job
                .spec
                .nodes
            {
                Some(_) => format!("with `nodes: {}`", layout.shares.len()),
                None => format!("with `gpus: {}`", layout.gpus()),
            });
        let changes = dropped.into_iter().chain([self.backfill_limit(job, now), split, smaller]);
        let changes: Vec<String> = changes.flatten().take(MOST_SHOWN).collect();
        (!changes.is_empty()).then(|| format!("It would start now {}.", changes.join(", or ")))
    }

    /// The time limit with which it would be gone before the reservations in its way come due.
    fn backfill_limit(&self, job: &Job, now: Timestamp) -> Option<String> {
        let layout = Room::ignoring_holds(self).find(job.demand(), self.floor(job))?;
        let room = Room::for_job(self, job, now);
        let holds =
            layout.shares.iter().flat_map(|share| room.binding_holds(self.node(&share.node)));
        let window = |(holder, ..): (&Job, _, _)| match holder.destination() {
            Some(_) => now,
            None => self.hold_outlook(holder, now).not_before,
        };
        let grace = job.spec.checkpoint.as_ref().map(|terms| terms.grace).unwrap_or_default();
        let limit = (holds.map(window).min()?.since(now) - grace).rounded();
        (limit.0 >= 1000).then(|| format!("with a `time_limit` under {limit}"))
    }
}
