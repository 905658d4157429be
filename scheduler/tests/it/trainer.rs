//! A model of a training job, which works, saves when asked and exits when told with no help from
//! a script.

use std::collections::BTreeMap;

use godwit_events::units::Span;
use godwit_events::{ExitStatus, NodeInfo, Progress, StopManner, Timestamp};

use crate::agent::Member;
use crate::words::Words;

/// Steps a second on 1 to 8 GPUs. More GPUs than that add nothing.
const CURVES: [(&str, [f64; 8]); 3] = [
    ("linear", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
    ("good", [1.0, 1.875, 2.625, 3.25, 3.75, 4.125, 4.375, 4.5]),
    ("poor", [1.0, 1.5, 1.75, 1.875, 1.875, 1.875, 1.875, 1.875]),
];
const FAST_MODEL_GAIN: f64 = 3.0;

/// By job name.
#[derive(Clone, Default)]
pub(crate) struct Trainers(BTreeMap<String, Program>);

#[derive(Clone)]
struct Program {
    /// Without one, it reports nothing and never finishes.
    curve: Option<[f64; 8]>,
    steps: Option<u64>,
    fast_on: Option<String>,
    start: Span,
    save: Span,
}

/// One member's process.
#[derive(Clone)]
pub(crate) struct Trainer {
    done: f64,
    /// When `done` was counted, or when it will have finished starting.
    clock: Timestamp,
    saving_until: Option<Timestamp>,
    requests_seen: u32,
}

impl Trainer {
    pub(crate) fn next_event(&self, now: Timestamp) -> Option<Timestamp> {
        self.saving_until.into_iter().chain([self.clock]).filter(|at| *at > now).min()
    }
}

impl Trainers {
    pub(crate) fn define(&mut self, words: &mut Words) {
        let curve = |name: String| CURVES.iter().find(|(known, _)| *known == name).unwrap().1;
        let program = Program {
            curve: words.option("curve").map(curve),
            steps: words.option("steps"),
            fast_on: words.option("fast-on"),
            start: words.option("start").unwrap_or_default(),
            save: words.option("save").unwrap_or_default(),
        };
        self.0.insert(words.next(), program);
    }

    pub(crate) fn work(&self, member: &mut Member, node: &NodeInfo, now: Timestamp) {
        let Some(program) = self.0.get(member.assignment.spec.display_name()) else { return };
        let resumed = member.assignment.resume.as_ref().and_then(|checkpoint| checkpoint.step);
        let mut trainer = member.trainer.take().unwrap_or(Trainer {
            done: resumed.unwrap_or(0) as f64,
            clock: now + program.start,
            saving_until: None,
            requests_seen: 0,
        });
        program.train(&mut trainer, member, node, now);
        program.obey(&mut trainer, member, now);
        member.trainer = Some(trainer);
    }
}

impl Program {
    fn train(&self, trainer: &mut Trainer, member: &mut Member, node: &NodeInfo, now: Timestamp) {
        let Some(curve) = self.curve.filter(|_| trainer.clock <= now) else { return };
        let assignment = &member.assignment;
        let gpus: u32 = assignment.gang.iter().map(|peer| peer.gpus).sum();
        let mut cards = node.gpus.iter().filter(|gpu| assignment.gpus.contains(&gpu.uuid));
        let is_fast = cards.any(|gpu| Some(&gpu.model) == self.fast_on.as_ref());
        let gain = if is_fast { FAST_MODEL_GAIN } else { 1.0 };
        if assignment.stop.is_none() {
            let seconds = now.since(trainer.clock).as_duration().as_secs_f64();
            trainer.done += seconds * gain * curve[gpus.clamp(1, 8) as usize - 1];
        }
        trainer.clock = now;
        let step = (trainer.done as u64).min(self.steps.unwrap_or(u64::MAX));
        member.progress = Some(Progress { step, total: self.steps });
        if Some(step) == self.steps {
            member.end(ExitStatus::Code(0), true, "");
        }
    }

    fn obey(&self, trainer: &mut Trainer, member: &mut Member, now: Timestamp) {
        let manner = member.assignment.stop.as_ref().map(|order| order.manner);
        if manner == Some(StopManner::Terminate) {
            return member.end(ExitStatus::Signal(15), false, "");
        }
        let requests = member.assignment.save_requests;
        if std::mem::replace(&mut trainer.requests_seen, requests) < requests || manner.is_some() {
            trainer.saving_until.get_or_insert(now + self.save);
        }
        if trainer.saving_until.take_if(|until| *until <= now).is_some() {
            let step = trainer.done as u64;
            member.entry = Some((format!("step-{step}"), self.curve.map(|_| step)));
            if manner.is_some() {
                member.end(ExitStatus::Code(0), false, "");
            }
        }
    }
}
