//! The jobs of a run, the users who submit them, and what both say of it afterwards.

mod caller;
mod gang;
mod member;
mod user;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use godwit_chaos_tests::records::{Execution, Submission};
use godwit_events::AttemptId;
use serde_json::{Value, json};

pub(crate) use self::caller::Caller;
use self::gang::Gang;
pub(crate) use self::member::execute;
pub(crate) use self::user::attend;
use crate::lock;
use crate::plan::{pick, up_to};

#[derive(Clone, Debug)]
pub(crate) struct Job {
    key: String,
    arrives: Duration,
    size: Size,
    steps: u64,
    priority: i32,
    saves: bool,
    fails: bool,
    is_exclusive: bool,
    /// What its user does to it, and how long after submitting it.
    whim: Option<(Whim, Duration)>,
}

#[derive(Clone, Copy, Debug)]
enum Size {
    Half,
    One,
    Two,
    Elastic,
    /// One GPU on each of two nodes.
    Gang,
}

#[derive(Clone, Copy, Debug)]
enum Whim {
    SubmitAgain,
    Cancel,
    Suspend,
    Migrate,
}

impl Job {
    pub(crate) fn draw(number: usize, arrives: Duration, rng: &mut Rng) -> Self {
        use {Size::*, Whim::*};
        let whim = pick(rng, &[SubmitAgain, SubmitAgain, Cancel, Suspend, Migrate]);
        Self {
            key: format!("job-{number}"),
            arrives,
            size: pick(rng, &[Half, One, One, Two, Two, Elastic, Gang, Gang]),
            steps: pick(rng, &[2, 3, 4, 6, 8, 16]),
            priority: pick(rng, &[0, 0, 0, 1]),
            saves: rng.u8(..3) > 0,
            fails: rng.u8(..10) == 0,
            is_exclusive: rng.u8(..4) == 0,
            whim: Some((whim, up_to(rng, Duration::from_secs(1)))).filter(|_| rng.bool()),
        }
    }

    fn spec(&self) -> Value {
        let (steps, fails, saves) = (self.steps.to_string(), self.fails, self.saves);
        let mut spec = json!({
            "name": self.key,
            "run": "train",
            "priority": self.priority,
            "retries": u8::from(fails),
            "env": {"STEPS": steps, "FAILS": fails.to_string(), "SAVES": saves.to_string()},
            "gpus": match self.size {
                Size::Half => "0.5",
                Size::One => "1",
                Size::Two | Size::Gang => "2",
                Size::Elastic => "1..4",
            },
        });
        if matches!(self.size, Size::Gang) {
            spec["gpus_per_node"] = json!(1);
        }
        if saves {
            spec["checkpoint"] = json!({"every": "400ms", "grace": "1s", "keep": 2});
        }
        if self.is_exclusive {
            (spec["on_disconnect"], spec["lease"]) = (json!("stop"), json!("2s"));
        }
        spec
    }
}

/// What the users and the jobs saw for themselves.
#[derive(Default)]
pub(crate) struct Witnesses {
    submissions: Mutex<BTreeMap<String, Submission>>,
    /// Each with whether it still runs.
    executions: Mutex<Vec<(Execution, bool)>>,
    gangs: Mutex<BTreeMap<AttemptId, Arc<Mutex<Gang>>>>,
}

impl Witnesses {
    pub(crate) fn submissions(&self) -> Vec<Submission> {
        lock(&self.submissions).values().cloned().collect()
    }

    pub(crate) fn executions(&self) -> Vec<Execution> {
        lock(&self.executions).iter().map(|(execution, _)| execution.clone()).collect()
    }

    pub(crate) fn alive(&self) -> Vec<AttemptId> {
        lock(&self.executions).iter().filter(|(_, runs)| *runs).map(|(it, _)| it.attempt).collect()
    }

    /// The node has lost its power.
    pub(crate) fn bury(&self, node: &str) {
        lock(&self.executions)
            .iter_mut()
            .filter(|it| it.0.node == node)
            .for_each(|it| it.1 = false);
    }
}
