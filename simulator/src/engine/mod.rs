//! A virtual clock round the real scheduler.
//!
//! ```text
//! Scenario ─▶ submissions, joins, notices ─▶ decide, replan, plan ─▶ assignment sets
//!                                                   ▲                      │
//!                                                reports ◀── Agents ◀──────┘
//!                                                               │
//!                                             Process: the truth, which no policy sees
//! ```
//!
//! The clock jumps to the next moment at which anything is due. Messages take no time, so at each
//! moment the scheduler and the agents answer one another until neither has more to say.

mod agents;
mod gang;
mod outcome;
mod process;
mod scenario;
mod sharing;

use std::mem;

use godwit_events::api::{QuarantineGpu, ReleaseGpu};
use godwit_events::units::Span;
use godwit_events::{ClusterId, Event, JobId, Timestamp};
use godwit_scheduler::{Draft, Input, Settings, State, replan};

use crate::Error;
use agents::{Agents, place_of};
use gang::Telling;
pub(crate) use outcome::{JobRecord, Outcome, Service, Usage};
pub use scenario::Pacing;
pub(crate) use scenario::{
    Behaviour, Change, Habits, Job, NodeChange, OnStop, Reporting, Scenario, Stretch,
    numbered_node, packed, seconds, span, steady_cluster, training_spec, uniform_node,
};
pub(crate) use sharing::Manners;

/// How often a live cluster's jobs report their progress.
pub(crate) const HEARTBEAT: Span = Span::from_secs(5);
/// Waiting jobs are given up once nothing has run, come or gone for this long.
const PATIENCE: Span = Span::from_secs(6 * 3600);

pub(crate) fn simulate(scenario: &Scenario) -> Result<Outcome, Error> {
    let settings = Settings::default();
    let mut engine = Engine {
        scenario,
        settings: &settings,
        state: State::default(),
        agents: Agents::new(scenario.jobs),
        now: Timestamp(0),
        submitted: 0,
        changed: 0,
        declared: 0,
        finished: 0,
        inbox: vec![
            Input::FormCluster(ClusterId::default()),
            Input::SetPolicy(scenario.policy.clone()),
        ],
        last_activity: Timestamp(0),
        usage: Vec::new(),
    };
    engine.change_nodes();
    engine.declare_tenants();
    engine.exchange(Telling::News, false)?;
    loop {
        engine.act()?;
        match engine.next_moment() {
            Some(next) => engine.now = next,
            None => return Ok(engine.into_outcome()),
        }
    }
}

struct Engine<'a> {
    scenario: &'a Scenario<'a>,
    settings: &'a Settings,
    state: State,
    agents: Agents<'a>,
    now: Timestamp,
    /// How many of the scenario's jobs, node changes and terms have had their turn.
    submitted: usize,
    changed: usize,
    declared: usize,
    finished: usize,
    /// What the scheduler has yet to hear, besides reports.
    inbox: Vec<Input>,
    last_activity: Timestamp,
    usage: Vec<Usage>,
}

impl<'a> Engine<'a> {
    fn act(&mut self) -> Result<(), Error> {
        self.agents.advance(self.now);
        self.change_nodes();
        self.declare_tenants();
        match self.scenario.pacing {
            Pacing::Events => {
                self.submit_arrivals();
                let beats = self.is_multiple_of(self.scenario.heartbeat);
                self.exchange(if beats { Telling::Heartbeat } else { Telling::News }, true)?;
                if self.is_multiple_of(self.scenario.policy.interval) {
                    self.inbox.extend(reoptimise(&self.state, self.now));
                    self.exchange(Telling::News, true)?;
                }
            }
            Pacing::Ticks(tick) if self.is_multiple_of(tick) => self.tick()?,
            Pacing::Ticks(_) => self.exchange(Telling::NewsButNoExits, false)?,
        }
        if !self.agents.are_idle() {
            self.last_activity = self.now;
        }
        let (in_use, capacity) = (self.agents.gpus_in_use(), self.agents.capacity());
        Usage::record(&mut self.usage, Usage { at: self.now, in_use, capacity });
        Ok(())
    }

    /// The scheduler and the agents take turns until neither has news.
    fn exchange(&mut self, mut telling: Telling, plans: bool) -> Result<(), Error> {
        loop {
            let mut inputs = self.agents.report(telling, self.now);
            if telling != Telling::NewsButNoExits {
                inputs.append(&mut self.inbox);
                telling = Telling::News;
            }
            let is_due = plans && self.state.next_deadline().is_some_and(|at| at <= self.now);
            if inputs.is_empty() && !is_due {
                return Ok(());
            }
            let mut draft = self.draft();
            decide_all(&mut draft, inputs)?;
            if plans {
                draft.plan();
            }
            if !self.commit(draft) {
                return Ok(());
            }
        }
    }

    /// All in one draft, since a draft plans only after changes that it made itself. Stops are
    /// obeyed before the plan, so a job that saves in no time moves within the tick.
    fn tick(&mut self) -> Result<(), Error> {
        self.submit_arrivals();
        let mut draft = self.draft();
        decide_all(&mut draft, self.agents.report(Telling::Heartbeat, self.now))?;
        decide_all(&mut draft, mem::take(&mut self.inbox))?;
        let mut inputs = Vec::from_iter(reoptimise(draft.state(), self.now));
        let nodes = self.agents.names();
        while !inputs.is_empty() {
            decide_all(&mut draft, inputs)?;
            self.agents.receive(draft.state(), &nodes, self.now);
            inputs = self.agents.report(Telling::News, self.now);
        }
        draft.plan();
        self.commit(draft);
        self.exchange(Telling::NewsButNoExits, false)
    }

    fn draft(&mut self) -> Draft<'a> {
        Draft::new(mem::take(&mut self.state), self.settings, self.now)
    }

    /// Returns whether the draft held any event.
    fn commit(&mut self, draft: Draft) -> bool {
        let decided = draft.finish(0);
        self.state = decided.state;
        let Some(batch) = decided.batch else { return false };
        for event in &batch.events {
            match event {
                Event::AttemptEnded { attempt, .. } => self.agents.forget(*attempt, self.now),
                Event::JobFinished { .. } => self.finished += 1,
                _ => {}
            }
        }
        self.agents.receive(&self.state, &decided.changed_nodes, self.now);
        true
    }

    fn submit_arrivals(&mut self) {
        let waiting = &self.scenario.jobs[self.submitted..];
        for job in waiting.iter().take_while(|job| job.arrival <= self.now) {
            let (tenant, spec) = (job.tenant.clone(), job.spec.clone());
            self.inbox.push(Input::Submit {
                tenant,
                spec,
                key: None,
                workdir: None,
                traceparent: None,
            });
            self.submitted += 1;
            self.last_activity = self.now;
            if self.submitted == self.scenario.jobs.len() {
                self.agents.note_last_arrival(self.now);
            }
        }
    }

    fn declare_tenants(&mut self) {
        let coming = &self.scenario.tenants[self.declared..];
        for (_, tenants) in coming.iter().take_while(|(at, _)| *at <= self.now) {
            self.inbox.push(Input::SetTenants { tenants: tenants.clone(), dry_run: false });
            self.declared += 1;
            self.last_activity = self.now;
        }
    }

    fn change_nodes(&mut self) {
        let (changes, now) = (&self.scenario.changes[self.changed..], self.now);
        for NodeChange { node, change, .. } in changes.iter().take_while(|next| next.at <= now) {
            let (node, is_up) = (node.clone(), self.agents.is_up(node));
            self.inbox.extend(match *change {
                Change::Join(ref info) => Some(self.agents.boot(&node, info, now)),
                Change::Vanish => {
                    self.agents.vanish(&node, now);
                    None
                }
                Change::Silent => (!is_up).then(|| Input::Silent(vec![node])),
                Change::Notice(within) => is_up.then_some(Input::Notice { node, within }),
                Change::Drain(within) => is_up.then_some(Input::Drain { node, within }),
                Change::Uncordon => is_up.then_some(Input::Uncordon(node)),
                Change::Quarantine(ref gpu) => is_up.then(|| {
                    Input::Quarantine(QuarantineGpu { node, gpu: gpu.clone(), reason: None })
                }),
                Change::Release(ref gpu) => {
                    is_up.then(|| Input::Release(ReleaseGpu { node, gpu: gpu.clone() }))
                }
            });
            self.changed += 1;
            self.last_activity = now;
        }
    }

    fn is_multiple_of(&self, period: Span) -> bool {
        self.now.0 > 0 && self.now.0.is_multiple_of(period.0)
    }

    /// None once every job has finished, or those that are left never will.
    fn next_moment(&self) -> Option<Timestamp> {
        let Scenario { jobs, changes, tenants, policy, pacing, heartbeat, horizon, .. } =
            self.scenario;
        let arrival = jobs.get(self.submitted).map(|job| job.arrival);
        let change = changes.get(self.changed).map(|change| change.at);
        let terms = tenants.get(self.declared).map(|(at, _)| *at);
        let round = if let Pacing::Ticks(tick) = *pacing { tick } else { policy.interval };
        let is_stuck = self.now.since(self.last_activity) > PATIENCE + policy.max_wait + round;
        let is_busy = self.finished < self.submitted && !is_stuck;
        if self.finished == jobs.len() {
            return None;
        }
        let soon = self.now + Span(1);
        let round_up =
            |at: Timestamp, period: Span| Timestamp(0) + period * at.0.div_ceil(period.0);
        let own = match *pacing {
            Pacing::Events if is_busy => vec![
                arrival,
                self.state.next_deadline(),
                Some(round_up(soon, *heartbeat)),
                Some(round_up(soon, policy.interval)),
            ],
            Pacing::Events => vec![arrival],
            Pacing::Ticks(tick) if is_busy => vec![Some(round_up(soon, tick))],
            Pacing::Ticks(tick) => vec![arrival.map(|at| round_up(at.max(soon), tick))],
        };
        let next = own.into_iter().chain([change, terms, self.agents.due()]).flatten().min()?;
        Some(next.max(soon)).filter(|next| next <= horizon)
    }

    fn into_outcome(self) -> Outcome {
        let Self { scenario, state, agents, now, usage, .. } = self;
        let ledgers = agents.into_ledgers(now);
        let unfinished = (1..=ledgers.len() as u64).map(JobId);
        let unfinished = unfinished.filter(|id| ledgers[place_of(*id)].finished.is_none());
        let explain = |id| {
            let waiting = state.job_view(id, now).and_then(|job| job.waiting.and(job.reason));
            let running = || format!("it is not done after {}", Span(now.0).rounded());
            (scenario.jobs[place_of(id)].name.clone(), waiting.unwrap_or_else(running))
        };
        let stranded = unfinished.map(explain).collect();
        let records = scenario.jobs.iter().zip(&ledgers).filter_map(|(job, ledger)| {
            Some(JobRecord {
                arrival: job.arrival,
                finish: ledger.finished?,
                seconds_alone: job.seconds_alone(),
                restarts: ledger.attempts - 1,
                spent: ledger.spent,
            })
        });
        let service = scenario.jobs.iter().zip(&ledgers).map(|(job, ledger)| Service {
            held: ledger.held,
            steps_by_last_arrival: ledger.early_steps.unwrap_or_else(|| job.behaviour.steps()),
        });
        let (jobs, service) = (records.collect(), service.collect());
        Outcome { name: scenario.name.into(), jobs, stranded, usage, service }
    }
}

fn reoptimise(state: &State, now: Timestamp) -> Option<Input> {
    let proposal = replan(state, now);
    (!proposal.is_empty()).then_some(Input::Replan(proposal))
}

fn decide_all(draft: &mut Draft, inputs: Vec<Input>) -> Result<(), Error> {
    for input in inputs {
        draft.decide(input)?;
    }
    Ok(())
}
