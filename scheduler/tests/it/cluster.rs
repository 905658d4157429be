//! A leader, one follower and some agents, under a clock that the test moves.

use std::collections::BTreeMap;

use godwit_events::api::{ApiError, JobView};
use godwit_events::units::Span;
use godwit_events::{Batch, ClusterId, JobId, NodeName, TenantName, Timestamp, codec};
use godwit_scheduler::{Answer, Draft, Input, Proposal, Settings, State};
use uuid::Uuid;

use crate::agent::Agent;
use crate::trainer::Trainers;
use crate::{checks, moves, quotas};

/// The start of 2030. Scripts show times as spans from here.
pub(crate) const START: Timestamp = Timestamp(1_893_456_000_000);

#[derive(Clone)]
pub(crate) struct Cluster {
    pub state: State,
    pub settings: Settings,
    pub now: Timestamp,
    pub tenant: TenantName,
    pub agents: BTreeMap<NodeName, Agent>,
    pub log: Vec<Batch>,
    pub follower: State,
    /// The leader's mark on its batches.
    pub author: u64,
    pub trainers: Trainers,
    /// Worked out, and not yet handed to the leader.
    pub proposal: Proposal,
}

impl Cluster {
    pub(crate) fn new() -> Self {
        let mut cluster = Self {
            state: State::default(),
            settings: Settings::default(),
            now: START,
            tenant: TenantName::default(),
            agents: BTreeMap::new(),
            log: Vec::new(),
            follower: State::default(),
            author: 1,
            trainers: Trainers::default(),
            proposal: Proposal::default(),
        };
        cluster.step(Some(Input::FormCluster(ClusterId(Uuid::nil())))).unwrap();
        cluster
    }

    /// Decides and commits one batch, and checks all that must hold afterwards.
    pub(crate) fn step(&mut self, input: Option<Input>) -> Result<Answer, ApiError> {
        let mut draft = Draft::new(self.state.clone(), &self.settings, self.now);
        let is_routine = matches!(&input, Some(Input::Report { node, report })
            if self.state.is_routine(node, report, self.now));
        let answer = input.map_or(Ok(Answer::Done), |input| draft.decide(input));
        assert!(
            !is_routine || draft.event_count() == 0,
            "a report that had news passed as routine"
        );
        assert!(answer.is_ok() || draft.event_count() == 0, "a refusal left an event");
        draft.plan();
        let decided = draft.finish(self.author);
        if let Some(batch) = &decided.batch {
            let stored: Batch = codec::decode(&codec::encode(batch)).unwrap();
            assert!(self.follower.apply(&stored), "the follower dropped {batch:?}");
            assert_eq!(decided.state.audit(), Ok(()), "after {batch:?}");
            checks::nothing_is_given_out_twice(&decided.state);
            checks::changed_sets_are_stamped_and_sent(&self.state, &decided);
            quotas::starts_keep_to_the_terms(&self.state, batch);
            moves::sizes_are_legal(&decided.state, batch);
            self.log.push(stored);
            moves::destinations_are_sound(&decided.state, &self.log, self.now);
        }
        assert!(self.follower == decided.state, "the follower differs after {:?}", decided.batch);
        let deadline = decided.state.next_deadline();
        assert!(deadline.is_none_or(|at| at > self.now), "a timer is left due, at {deadline:?}");
        self.state = decided.state;
        if decided.batch.is_some() && !self.state.tenants().tenants.is_empty() {
            quotas::usage_is_the_sum_of_live_allocations(self);
        }
        answer
    }

    /// Lets the agents and the leader talk until neither has news.
    pub(crate) fn settle(&mut self) {
        for _ in 0..1000 {
            let mut reports = Vec::new();
            for (name, agent) in &mut self.agents {
                // One that was away speaks before it hears, and so may report stale attempts.
                let is_back = agent.applied.is_some() && agent.reported.is_none();
                if agent.connected && !is_back {
                    self.state.assignments(name, self.now).into_iter().for_each(|s| agent.apply(s));
                }
                agent.work(&self.trainers, self.now);
                let report = agent.report();
                if agent.connected && report != agent.reported {
                    agent.reported.clone_from(&report);
                    let node = name.clone();
                    reports.extend(report.map(|report| Input::Report { node, report }));
                }
            }
            if reports.is_empty() {
                return;
            }
            reports.into_iter().for_each(|report| drop(self.step(Some(report)).unwrap()));
        }
        panic!("the agents and the leader never fall quiet");
    }

    /// Moves the clock, stopping wherever the leader or an agent has something to do.
    pub(crate) fn advance(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            let events = self.agents.values().filter_map(|agent| agent.next_event(self.now));
            let next = events.chain(self.state.next_deadline()).fold(end, Timestamp::min);
            self.jump(next);
        }
    }

    /// Sets the clock, as if the leader had slept through the time between.
    pub(crate) fn jump(&mut self, to: Timestamp) {
        self.now = to.max(self.now);
        self.step(None).unwrap();
        self.settle();
    }

    /// Every job, array and task in live state.
    pub(crate) fn jobs(&self) -> Vec<JobView> {
        let submitted = self.log.iter().flat_map(|batch| &batch.events).filter_map(|e| e.job());
        let last = submitted.map(|id| *self.state.family(id).end()).max().unwrap_or(0);
        (1..=last).filter_map(|id| self.state.job_view(JobId(id), self.now)).collect()
    }
}
