//! Clusters so large that a search no longer compares every node, or weighs every job.

use std::collections::BTreeSet;

use godwit_events::agent::{Join, MemberReport, PartReport, PartResult, Report, Warning};
use godwit_events::api::{JobState, JobView};
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::{ClusterId, Event, HoldKind, Incarnation, JobId, NodeName, Timestamp};
use godwit_scheduler::{Answer, Draft, Input, Settings, State, Submission, replan};
use uuid::Uuid;

use crate::agent::hardware;
use crate::words::Words;

const NODES: u32 = 320;
const RACKS: u32 = 40;

/// Without the harness, whose checks after each step read the whole state.
struct Large {
    state: State,
    now: Timestamp,
    events: Vec<Event>,
}

fn node(number: u32) -> NodeName {
    format!("n{number:03}").parse().unwrap()
}

impl Large {
    /// Neighbours by name are in different racks.
    fn new(words: &str) -> Self {
        Self::with_each(|_| words)
    }

    fn with_each<'w>(words: impl Fn(u32) -> &'w str) -> Self {
        let mut large = Self { state: State::default(), now: Timestamp(1), events: Vec::new() };
        let join = |number| {
            let words = words(number);
            let info = hardware(8, &mut Words::new(&format!("rack=r{} {words}", number % RACKS)));
            let incarnation = Incarnation { disk: Uuid::nil(), boot: Uuid::nil() };
            Input::Join { node: node(number), join: Join { cluster: None, incarnation, info } }
        };
        large.decide(
            [Input::FormCluster(ClusterId::default())].into_iter().chain((0..NODES).map(join)),
        );
        large
    }

    fn decide(&mut self, inputs: impl IntoIterator<Item = Input>) -> Option<Answer> {
        let settings = Settings::default();
        let mut draft = Draft::new(self.state.clone(), &settings, self.now);
        let mut answer = None;
        inputs.into_iter().for_each(|input| answer = Some(draft.decide(input).unwrap()));
        draft.plan();
        let decided = draft.finish(1);
        (self.state, self.events) =
            (decided.state, decided.batch.map_or(Vec::new(), |it| it.events));
        answer
    }

    fn submit(&mut self, fields: &str) -> JobView {
        let spec = JobSpec::parse(format!("{{run: x, {fields}}}").as_bytes()).unwrap();
        let input = Input::SubmitWith(Submission::new(Default::default(), spec).into());
        let Some(Answer::Submitted(job)) = self.decide([input]) else { panic!("another answer") };
        self.view(job.id)
    }

    fn view(&self, job: JobId) -> JobView {
        self.state.job_view(job, self.now).unwrap()
    }

    fn replan_later(&mut self) {
        self.now = self.now + Span::from_secs(600);
        self.decide([Input::Replan(replan(&self.state, self.now))]);
    }

    fn stopped(&self) -> Vec<JobView> {
        let is_stop = |event: &&Event| matches!(event, Event::StopRequested { .. });
        self.events.iter().filter(is_stop).map(|event| self.view(event.job().unwrap())).collect()
    }

    fn held(&self, wanted: HoldKind) -> Vec<(NodeName, u32)> {
        let shares = self.events.iter().filter_map(|event| match event {
            Event::HoldPlaced { hold, .. } if hold.kind == wanted => Some(&hold.shares),
            _ => None,
        });
        shares.flatten().map(|share| (share.node.clone(), share.gpus)).collect()
    }
}

fn racks_of(job: &JobView) -> BTreeSet<u32> {
    let members = job.attempts[0].members.iter();
    members.map(|member| member.node.as_str()[1..].parse::<u32>().unwrap() % RACKS).collect()
}

#[test]
fn gangs_stay_in_one_rack_for_as_long_as_any_has_room() {
    let mut large = Large::new("");
    for _ in 0..2 * RACKS {
        assert_eq!(racks_of(&large.submit("gpus: 24")).len(), 1);
    }
    assert_eq!(large.submit("gpus: 24, placement: {within: rack}").state, JobState::Pending);
    assert!(racks_of(&large.submit("gpus: 24, priority: 1")).len() > 1);
    assert_eq!(large.state.audit(), Ok(()));
}

#[test]
fn a_gang_larger_than_any_rack_starts_unless_it_must_stay_in_one() {
    let mut large = Large::new("");
    assert_eq!(large.submit("gpus: 804").attempts[0].members.len(), 101);
    let confined = large.submit("gpus: 72, placement: {within: rack}");
    assert!(confined.reason.unwrap().contains("no such place"));
}

#[test]
fn a_reservation_is_made_where_most_is_free() {
    let mut large = Large::new("");
    large.submit(&format!("array: 1-{}", 8 * NODES - 5));
    assert_eq!(large.submit("gpus: 8").state, JobState::Pending);
    assert_eq!(large.held(HoldKind::Reservation), [(node(NODES - 1), 8)]);

    // The freest nodes are not enough of one rack, so all are looked at.
    large.submit("gpus: 64, priority: 1, placement: {within: rack}");
    assert_eq!(large.held(HoldKind::Reservation).len(), 8);
}

#[test]
fn slices_fill_one_card_before_the_next_is_cut() {
    let mut large = Large::new("mig=switch");
    let cards: BTreeSet<_> = (0..4)
        .map(|_| large.submit("mig: 3g.40gb").attempts[0].members[0].clone())
        .map(|member| (member.node, member.gpus))
        .collect();
    assert_eq!(cards.len(), 2);
    assert_eq!(large.state.audit(), Ok(()));
}

#[test]
fn a_preemption_finds_the_one_node_that_it_may_clear() {
    let mut large = Large::new("");
    // Every other node has jobs of the lowest priority, and one that outranks the newcomer.
    for _ in 1..NODES {
        large.submit("array: 1-7, priority: -1");
        large.submit("priority: 9");
    }
    large.submit("array: 1-8, priority: 0");
    large.submit("gpus: 8, priority: 5");
    large.replan_later();
    // Its eight victims in turn displace as many of the lowest.
    let priorities = Vec::from_iter(large.stopped().iter().map(|job| job.priority));
    assert_eq!(priorities, [[-1; 8], [0; 8]].concat());
    assert!(large.held(HoldKind::Destination).contains(&(node(NODES - 1), 8)));
}

#[test]
fn a_preemption_looks_on_until_its_victims_are_in_one_rack() {
    let mut large = Large::new("");
    large.submit(&format!("array: 1-{}", 8 * NODES));
    large.submit("gpus: 32, priority: 5, placement: {within: rack}");
    large.replan_later();
    let stopped = large.stopped();
    assert_eq!(stopped.len(), 32);
    assert_eq!(BTreeSet::from_iter(stopped.iter().flat_map(racks_of)).len(), 1);
}

#[test]
fn a_preemption_passes_over_the_nodes_that_the_job_cannot_use() {
    for (others, need) in [("spot", "placement: {spot: never}"), ("memory=64Gi", "memory: 100Gi")] {
        let mut large = Large::with_each(|number| if number == NODES / 2 { "" } else { others });
        large.submit(&format!("array: 1-{}", 8 * NODES));
        large.submit(&format!("gpus: 8, priority: 5, {need}"));
        large.replan_later();
        assert_eq!(large.held(HoldKind::Destination), [(node(NODES / 2), 8)], "{need}");
    }
}

#[test]
fn a_preemption_clears_only_as_much_of_each_node_as_the_job_takes() {
    let mut large = Large::new("");
    for _ in 0..NODES {
        large.submit("array: 1-7");
        large.submit("priority: 9");
    }
    large.submit("gpus: 16, gpus_per_node: 4, priority: 5");
    large.replan_later();
    assert_eq!(large.stopped().len(), 16);
}

#[test]
fn a_preemption_takes_the_lowest_priority_first() {
    let mut large = Large::new("");
    large.submit(&format!("array: 1-{}", 8 * NODES - 1));
    let lowest = large.submit("priority: -1");
    large.submit("priority: 5");
    large.replan_later();
    assert_eq!(Vec::from_iter(large.stopped().iter().map(|job| job.id)), [lowest.id]);
}

#[test]
fn a_mass_reclaim_stops_every_job_and_promises_each_free_gpu_once() {
    let mut large = Large::new("");
    large.submit(&format!("array: 1-{}, checkpoint: true", 8 * (NODES - 20)));
    let within = Span::from_secs(120);
    large.decide((0..50).map(|number| Input::Notice { node: node(number), within }));
    assert_eq!(large.stopped().len(), 8 * 50);
    let promised = large.held(HoldKind::Destination);
    assert_eq!(promised.len(), 8 * 20);
    assert_eq!(BTreeSet::from_iter(promised).len(), 20);
    assert_eq!(large.state.audit(), Ok(()));
}

#[test]
fn a_heartbeat_is_routine_once_its_news_is_in_the_log() {
    let mut large = Large::new("");
    large.submit("gpus: 1");
    let set = large.state.assignments(&node(0), large.now).unwrap();
    let members =
        vec![MemberReport { started: true, ..MemberReport::new(set.assignments[0].attempt) }];
    let (incarnation, applied) = (set.incarnation, set.stamp);
    let report = Report { incarnation, applied, members, faults: Vec::new(), warning: None };
    assert!(!large.state.is_routine(&node(0), &report, large.now));
    large.decide([Input::Report { node: node(0), report: report.clone() }]);
    assert!(large.state.is_routine(&node(0), &report, large.now));

    // An agent repeats both of these in every heartbeat.
    let mut repeated = Report { warning: Some(Warning::Withdrawn), ..report.clone() };
    repeated.members[0].part = Some(PartReport { save: 1, result: PartResult::Failed("x".into()) });
    assert!(large.state.is_routine(&node(0), &repeated, large.now));
    let mut noticed = Large { state: large.state.clone(), now: large.now, events: Vec::new() };
    let warning = Some(Warning::Reclaim { within: Span::from_secs(120), source: "test".into() });
    noticed.decide([Input::Report { node: node(0), report: Report { warning, ..report.clone() } }]);
    assert!(!noticed.state.is_routine(&node(0), &repeated, noticed.now));

    large.decide([Input::Silent(vec![node(0)])]);
    assert!(!large.state.is_routine(&node(0), &report, large.now));
}

#[test]
fn jobs_that_share_most_of_a_spec_keep_the_rest_through_a_snapshot() {
    let mut large = Large::new("");
    let long = "y".repeat(5_000);
    let own = [
        "name: a, env: {A: '1.10'}".into(),
        "name: b, array: 1-2".into(),
        format!("env: {{A: {long}}}"),
    ];
    let ids = own.each_ref().map(|fields| large.submit(fields).id);
    large.state = State::from_snapshot(&large.state.to_snapshot()).unwrap();
    for (id, fields) in ids.into_iter().zip(own) {
        let spec = JobSpec::parse(format!("{{run: x, {fields}}}").as_bytes()).unwrap();
        for member in large.state.family(id) {
            assert_eq!(*large.view(JobId(member)).spec, spec);
        }
    }
}
