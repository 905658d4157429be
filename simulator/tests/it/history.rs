//! Made-up pasts, replayed.

use godwit_events::Timestamp;
use godwit_events::api::EventView;
use godwit_events::policy::PolicyName::{self, ElasticFifo, Fifo};
use godwit_simulator::Summary;
use godwit_simulator::history::{Past, Window};
use serde_json::{Value, json};

use crate::toy::{Toy, assert_near, assert_refused, policy};

fn at(second: u64) -> Timestamp {
    Timestamp(1_900_000_000_000 + 1000 * second)
}

#[derive(Default)]
struct Log(Vec<(u64, &'static str, Value)>);

impl Log {
    fn with_node(gpus: u32) -> Self {
        let gpu = |index| json!({"uuid": format!("GPU-{index}"), "model": "t4", "memory": "16Gi"});
        let gpus: Vec<_> = (0..gpus).map(gpu).collect();
        let info = json!({"address": "a", "region": "r", "version": "1", "gpus": gpus});
        let id = uuid::Uuid::nil();
        let joined = json!({"node": "n", "incarnation": {"disk": id, "boot": id}, "info": info});
        Self(vec![(0, "node_joined", joined)])
    }

    fn submit(&mut self, second: u64, job: u64, spec: Value) {
        self.submit_as("t", second, job, spec);
    }

    fn submit_as(&mut self, tenant: &str, second: u64, job: u64, mut spec: Value) {
        spec["run"] = "train".into();
        let data = json!({"job": job, "tenant": tenant, "spec": spec, "after": []});
        self.0.push((second, "job_submitted", data));
    }

    fn declare(&mut self, second: u64, tenants: Value) {
        self.0.push((second, "tenants_set", json!({"tenants": {"tenants": tenants}})));
    }

    /// The newest attempt had only this much of its GPU.
    fn in_part(&mut self, milli: u32) {
        let (.., placed) = self.0.iter_mut().rfind(|event| event.1 == "attempt_placed").unwrap();
        placed["seats"][0]["portion"] = json!({"fraction": {"milli": milli}});
    }

    /// A first attempt, which takes 10 s to start. With no outcome it still runs.
    fn run(&mut self, job: u64, gpus: u8, from: u64, end: Option<(u64, &str)>) {
        let attempt = json!({"job": job, "number": 1});
        let seats = json!([{"node": "n", "gpus": Vec::from_iter(0..gpus)}]);
        self.0.push((
            from,
            "attempt_placed",
            json!({"attempt": attempt, "seats": seats, "port": 1}),
        ));
        self.0.push((from + 10, "member_started", json!({"attempt": attempt, "rank": 0})));
        if let Some((second, outcome)) = end {
            self.0.push((second, "attempt_ended", json!({"attempt": attempt, "outcome": outcome})));
        }
    }

    fn events(mut self) -> Vec<EventView> {
        self.0.sort_by_key(|(second, ..)| *second);
        let view = |(seq, (second, kind, data)): (u64, (u64, &str, Value))| {
            let (time, kind) = (at(second), kind.into());
            EventView { seq, time, kind, job: None, attempt: None, node: None, data, by: None }
        };
        (1..).zip(self.0).map(view).collect()
    }

    /// What happened, and the replay.
    fn replay(self, name: PolicyName, window: Window) -> [Summary; 2] {
        let past = Past::from_events(self.events(), window).unwrap();
        past.run(&[policy(name)]).unwrap().try_into().unwrap()
    }
}

/// Two jobs that take turns on one GPU.
fn queue() -> Log {
    let mut log = Log::with_node(1);
    log.submit(0, 1, json!({}));
    log.submit(50, 2, json!({}));
    log.run(1, 1, 0, Some((300, "succeeded")));
    log.run(2, 1, 300, Some((400, "cancelled")));
    log
}

#[test]
fn the_same_policy_repeats_what_happened() {
    let mut log = queue();
    log.submit(60, 3, json!({"name": "never-ran"}));
    log.0.push((70, "from_a_later_release", json!({})));
    let [truth, replay] = log.replay(Fifo, Window::default());
    assert_eq!(truth.workloads[0].jobs, 2);
    assert_near(truth.figures.mean_jct_s, (300.0 + 350.0) / 2.0);
    assert_eq!(replay.figures, truth.figures);
}

#[test]
fn a_window_keeps_only_the_work_done_within_it() {
    let window = Window { since: Some(at(100)), until: Some(at(350)) };
    let [truth, replay] = queue().replay(Fifo, window);
    assert_near(truth.figures.gpu_time.useful_gpu_s, 200.0 + 40.0);
    assert_near(truth.figures.mean_jct_s, (200.0 + 250.0) / 2.0);
    assert_near(replay.figures.gpu_time.useful_gpu_s, 200.0 + 40.0);
    let later = Window { since: Some(at(500)), until: None };
    assert_refused(Past::from_events(queue().events(), later), &["no job ran"]);
}

#[test]
fn another_size_takes_the_time_that_the_assumed_scaling_gives() {
    let mut log = Log::with_node(4);
    log.submit(0, 1, json!({"gpus": "1..4", "checkpoint": {"every": "never"}}));
    log.run(1, 1, 0, Some((1010, "succeeded")));
    for (second, step) in [(10, 0), (510, 2500)] {
        let progress = json!({"step": step, "total": 5000});
        let data = json!({"attempt": {"job": 1, "number": 1}, "progress": progress});
        log.0.push((second, "progress_reported", data));
    }
    let [truth, replay] = log.replay(ElasticFifo, Window::default());
    assert_near(truth.figures.mean_jct_s, 1010.0);
    assert_near(replay.figures.mean_jct_s, 10.0 + 1000.0 / 4_f64.powf(0.8));
}

#[test]
fn an_arrays_task_arrives_when_it_is_released_and_one_that_still_runs_counts_so_far() {
    let mut log = Log::with_node(1);
    log.submit(0, 1, json!({"array": "0-1%1"}));
    log.run(2, 1, 0, Some((100, "succeeded")));
    log.0.push((100, "job_released", json!({"job": 3})));
    log.run(3, 1, 100, None);
    log.0.push((160, "node_uncordoned", json!({"node": "n"})));
    let [truth, replay] = log.replay(Fifo, Window::default());
    assert_near(truth.figures.mean_jct_s, (100.0 + 60.0) / 2.0);
    assert_eq!(replay.figures, truth.figures);
}

#[test]
fn a_lost_node_interrupts_the_replay_and_jobs_left_without_one_are_counted() {
    let outage = |returns: bool| {
        let mut log = queue();
        log.0.push((100, "node_lost", json!({"node": "n"})));
        log.0.extend(returns.then(|| (120, "node_returned", json!({"node": "n"}))));
        let [_, replay] = log.replay(Fifo, Window::default());
        replay
    };
    assert_near(outage(true).figures.gpu_time.redone_gpu_s, 90.0);
    assert_eq!(outage(false).workloads[0].unfinished, 2);
}

#[test]
fn fractions_count_as_parts_and_share_a_card_if_their_tenants_agreed() {
    let replay = |share_gpus: bool| {
        let mut log = Log::with_node(1);
        log.declare(0, json!({"t": {"share_gpus": true}, "u": {"share_gpus": share_gpus}}));
        for (job, tenant) in [(1, "t"), (2, "u")] {
            log.submit_as(tenant, 0, job, json!({"gpus": 0.25}));
            log.run(job, 1, 0, Some((110, "succeeded")));
            log.in_part(250);
        }
        log.replay(Fifo, Window::default())
    };
    let [truth, shared] = replay(true);
    assert_near(truth.figures.gpu_time.useful_gpu_s, 2.0 * 0.25 * 100.0);
    assert_eq!(shared.figures, truth.figures);
    assert_near(replay(false)[1].figures.makespan_s, 220.0);
}

#[test]
fn a_limit_binds_the_replay_for_as_long_as_it_was_in_force() {
    let mut log = Log::with_node(2);
    log.declare(0, json!({"t": {"limit": {"*": 1}}}));
    log.declare(200, json!({"t": {}}));
    log.submit(0, 1, json!({}));
    log.submit(0, 2, json!({}));
    log.run(1, 1, 0, Some((300, "succeeded")));
    log.run(2, 1, 200, Some((400, "succeeded")));
    let [truth, replay] = log.replay(Fifo, Window::default());
    assert_near(truth.figures.mean_jct_s, 350.0);
    assert_eq!(replay.figures, truth.figures);
}

#[test]
fn no_terms_refuse_a_job_that_once_ran() {
    let strict = json!({"limit": {"*": 0.5}, "max_queued": 0, "max_priority": -1});
    for tenants in [
        json!({"t": strict}),
        json!({"t": {"parent": "top"}, "top": strict}),
        json!({"other": {}}),
        json!({"t": {"parent": "top", "weight": 0}, "top": {"parent": "t"}}),
    ] {
        let mut log = queue();
        log.declare(60, tenants.clone());
        let [_, replay] = log.replay(Fifo, Window { since: Some(at(100)), until: None });
        assert_eq!(replay.workloads[0].jobs, 2, "{tenants}");
    }
}

#[test]
fn a_quarantined_gpu_takes_no_work_until_its_release() {
    let mut log = Log::with_node(1);
    log.0.push((0, "gpu_quarantined", json!({"node": "n", "gpu": "GPU-0", "reason": "Xid 79"})));
    log.0.push((100, "gpu_released", json!({"node": "n", "gpu": "GPU-0"})));
    log.submit(5, 1, json!({}));
    log.run(1, 1, 100, Some((200, "succeeded")));
    let [truth, replay] = log.replay(Fifo, Window::default());
    assert_eq!(replay.figures, truth.figures);
}

#[test]
fn a_file_of_events_is_read_or_refused_with_its_line() {
    let toy = Toy::new();
    let lines: Vec<_> = queue().events().iter().map(|event| json!(event).to_string()).collect();
    let read = |text: String| Past::from_file(&toy.write("past.jsonl", text), Window::default());
    let past = read(format!("\u{feff}{}", lines.join("\r\n\r\n"))).unwrap();
    assert_near(past.run(&[]).unwrap()[0].figures.makespan_s, 400.0);

    assert_refused(read(format!("{}\n{{", lines[0])), &["past.jsonl:2: ", "events --raw"]);
    assert_refused(read(format!("{}\n{}", lines[1], lines[0])), &[":2: ", "in order"]);
    assert_refused(read(lines[1].replace("tenant", "x")), &[":1: ", "tenant"]);
    let mut hasty = queue();
    hasty.0.push((1, "policy_set", json!({"policy": {"interval": "0s"}})));
    assert_refused(Past::from_events(hasty.events(), Window::default()), &["at least 100ms"]);
    assert_refused(read(lines[1..].join("\n")), &["no node joins"]);
}
