//! Each rule of the checker can fail: a sound run is spoiled in one way at a time.

use godwit_chaos_tests::records::{End, Execution, Held, Records, Replica, Resumed, Submission};
use godwit_chaos_tests::{Rule, check};
use godwit_events::api::JobState;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{AttemptId, CheckpointId, Event, JobId, JobOutcome, Timestamp};
use serde_json::{Value, json};

const JOB: JobId = JobId(1);

fn event(value: Value) -> Event {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn submitted(job: u64) -> Event {
    event(json!({"job_submitted": {
        "job": job, "tenant": "a", "spec": {"run": "true"}, "after": [], "key": {"user": "k"},
    }}))
}

fn placed(number: u32) -> Event {
    let seats = json!([{"node": "n", "gpus": [0]}]);
    event(json!({"attempt_placed": {"attempt": attempt(number), "seats": seats, "port": 1}}))
}

fn committed(attempt: u32, save: u32) -> Event {
    event(json!({"checkpoint_committed": {"job": JOB, "keep": 3, "checkpoint": {
        "id": {"attempt": attempt, "save": save}, "epoch": 1, "entry": format!("step-{save}"),
        "taken_at": Timestamp(0), "parts": [], "stores": ["east"],
    }}}))
}

fn attempt(number: u32) -> AttemptId {
    AttemptId { job: JOB, number }
}

fn resumed(entry: &str) -> Option<Resumed> {
    Some(Resumed { attempt: 1, entry: entry.into(), whole: true })
}

/// Attempt 1 saves three times, of which two commit. Attempt 2 takes over its card and finishes.
fn sound() -> Records {
    let first = Execution {
        key: "k".into(),
        attempt: attempt(1),
        rank: 0,
        node: "n".into(),
        devices: vec!["GPU-0".into()],
        share: GpuAmount::whole(1),
        started: Timestamp(100),
        last_alive: Timestamp(200),
        resumed: None,
        saved: ["step-1", "step-2", "step-3"].map(String::from).into(),
        finished: false,
    };
    let second = Execution {
        attempt: attempt(2),
        started: Timestamp(200),
        last_alive: Timestamp(300),
        resumed: resumed("step-2"),
        saved: vec![],
        finished: true,
        ..first.clone()
    };
    let finished = Event::JobFinished { job: JOB, outcome: JobOutcome::Succeeded };
    let replica = |name: &str| Replica { name: name.into(), state: Some((6, "ab".into())) };
    Records {
        submissions: vec![Submission {
            key: "k".into(),
            acknowledged: vec![JOB, JOB],
            exclusive: true,
            told: vec![JobState::Running, JobState::Succeeded, JobState::Succeeded],
            ..Submission::default()
        }],
        executions: vec![first, second],
        events: vec![
            submitted(1),
            placed(1),
            committed(1, 1),
            committed(1, 2),
            placed(2),
            finished,
        ],
        end: End { replicas: vec![replica("a"), replica("b")], ..End::default() },
        ..Records::default()
    }
}

#[track_caller]
fn breaks(rules: &[Rule], spoil: impl FnOnce(&mut Records)) {
    let mut records = sound();
    spoil(&mut records);
    let found = check(&records);
    assert_eq!(found.iter().map(|it| it.rule).collect::<Vec<_>>(), rules, "{found:#?}");
}

fn end_as(records: &mut Records, state: JobState, outcome: JobOutcome) {
    records.submissions[0].told = vec![state];
    records.events[5] = Event::JobFinished { job: JOB, outcome };
}

#[test]
fn a_sound_run_breaks_no_rule() {
    breaks(&[], |_| {});
}

#[test]
fn a_lost_job_is_found() {
    breaks(&[Rule::NoJobLost], |it| it.end.unknown.push(JOB));
    breaks(&[Rule::NoJobLost], |it| drop(it.events.remove(0)));
}

#[test]
fn a_duplicate_is_found_by_any_witness() {
    breaks(&[Rule::NoJobDuplicated], |it| it.events.push(submitted(2)));
    breaks(&[Rule::NoJobLost, Rule::NoJobDuplicated], |it| {
        it.submissions[0].acknowledged.push(JobId(2));
    });
    breaks(&[Rule::NoJobDuplicated], |it| {
        it.executions.push(Execution { devices: vec![], ..it.executions[0].clone() });
    });
}

#[test]
fn a_second_outcome_is_found() {
    breaks(&[Rule::OneOutcome], |it| it.events.push(it.events[5].clone()));
    breaks(&[Rule::OneOutcome], |it| it.submissions[0].told.insert(0, JobState::Failed));
    breaks(&[Rule::OneOutcome], |it| drop(it.events.pop()));
}

#[test]
fn an_outcome_must_be_deserved() {
    let fail = |it: &mut _| end_as(it, JobState::Failed, JobOutcome::Failed { reason: "x".into() });
    let cancel =
        |it: &mut _| end_as(it, JobState::Cancelled, JobOutcome::Cancelled { reason: "x".into() });
    breaks(&[Rule::OneOutcome], fail);
    breaks(&[Rule::OneOutcome], cancel);
    breaks(&[], |it| {
        fail(it);
        it.submissions[0].fails = true;
    });
    breaks(&[], |it| {
        cancel(it);
        it.submissions[0].cancelled = true;
    });
    breaks(&[Rule::OneOutcome], |it| {
        (it.executions[0].finished, it.executions[1].finished) = (true, false);
    });
    breaks(&[], |it| (it.executions[1].finished, it.may_have_gaps) = (false, true));
}

#[test]
fn two_owners_of_a_card_are_found_unless_their_shares_fit() {
    let overlap = |share| {
        move |it: &mut Records| {
            it.submissions[0].exclusive = false;
            it.executions[0].last_alive = Timestamp(201);
            it.executions.iter_mut().for_each(|run| run.share = GpuAmount(share));
        }
    };
    breaks(&[Rule::OneOwnerPerDevice], overlap(1000));
    breaks(&[Rule::OneOwnerPerDevice], overlap(501));
    breaks(&[], overlap(500));
}

#[test]
fn overlapping_attempts_are_found_beyond_the_error_of_the_clocks() {
    let overlap = |clock_error| {
        move |it: &mut Records| {
            (it.executions[0].node, it.executions[0].last_alive) = ("m".into(), Timestamp(250));
            it.clock_error = Span(clock_error);
        }
    };
    breaks(&[Rule::ExclusiveAttempts], overlap(49));
    breaks(&[], overlap(50));
}

#[test]
fn a_partial_checkpoint_is_found_by_its_reader_or_its_writer() {
    breaks(&[Rule::WholeCheckpoints], |it| {
        it.executions[1].resumed.as_mut().unwrap().whole = false
    });
    breaks(&[Rule::WholeCheckpoints], |it| it.executions[0].saved.truncate(1));
}

#[test]
fn only_the_newest_sound_commit_may_be_resumed() {
    for wrong in [resumed("step-1"), resumed("step-3"), None] {
        breaks(&[Rule::CurrentCheckpoints], |it| it.executions[1].resumed = wrong);
    }
    breaks(&[Rule::CurrentCheckpoints], |it| it.events.insert(5, committed(1, 3)));
    breaks(&[], |it| {
        let (checkpoint, reason) = (CheckpointId { attempt: 1, save: 2 }, "torn".into());
        it.events.insert(4, Event::CheckpointDamaged { job: JOB, checkpoint, reason });
        it.executions[1].resumed = resumed("step-1");
    });
}

#[test]
fn an_older_checkpoint_will_do_only_while_the_newer_is_out_of_reach() {
    let copied = |save| {
        let checkpoint = CheckpointId { attempt: 1, save };
        Event::CheckpointCopied { job: JOB, checkpoint, to: "west".into(), keep: 3 }
    };
    let lost = || Event::StoreLost { region: "east".into() };
    let after = |news: Vec<Event>, found| {
        move |it: &mut Records| {
            it.events.splice(4..4, news);
            it.executions[1].resumed = found;
        }
    };
    let broken = &[Rule::CurrentCheckpoints];
    breaks(&[], after(vec![copied(1), lost()], resumed("step-1")));
    breaks(broken, after(vec![copied(1), copied(2), lost()], resumed("step-1")));
    let back = Event::StoreReached { region: "east".into() };
    breaks(broken, after(vec![copied(1), lost(), back], resumed("step-1")));
    breaks(broken, after(vec![lost()], None));
}

#[test]
fn leaks_are_found() {
    let held = Held { device: "GPU-0".into(), job: JOB, share: GpuAmount(250) };
    breaks(&[Rule::NoLeaks], |it| it.end.held.push(held));
    breaks(&[Rule::NoLeaks], |it| it.end.quota_used = GpuAmount(1));
    breaks(&[Rule::NoLeaks], |it| it.end.alive.push(attempt(1)));
}

#[test]
fn a_replica_that_differs_lags_or_is_silent_is_found() {
    for state in [Some((6, "cd".into())), Some((5, "ab".into())), None] {
        breaks(&[Rule::EqualReplicas], |it| it.end.replicas[0].state = state);
    }
    breaks(&[Rule::EqualReplicas], |it| it.end.replicas.clear());
}

#[test]
fn a_job_that_stays_unfinished_or_unanswered_is_found() {
    breaks(&[Rule::Progress], |it| it.submissions[0].told.truncate(1));
    breaks(&[Rule::Progress], |it| {
        it.submissions.push(Submission { key: "other".into(), ..Submission::default() });
    });
}
