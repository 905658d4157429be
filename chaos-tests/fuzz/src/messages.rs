//! What reaches the leader from publishers, admins and nodes. None of them may bring it down.

use godwit_events::agent::Report;
use godwit_events::codec;
use godwit_events::inbox::{DeadLetter, Request, RequestEvent, structured};
use godwit_events::spec::JobSpec;
use godwit_scheduler::Input;
use serde_json::json;

use crate::cluster::{BUSY, join, node, survives};
use crate::typed::try_job;
use crate::{Target, bytes_of};

/// Lines of `NAME: VALUE`, an empty line, and the body.
pub(crate) const CLOUD_EVENT: Target = Target {
    name: "cloud-event",
    try_input: |message| {
        let end = message.windows(2).position(|pair| pair == b"\n\n").unwrap_or(0);
        let (head, body) = (String::from_utf8_lossy(&message[..end]), &message[end..]);
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let headers: Vec<_> = headers.map(|(name, value)| (name.into(), value.into())).collect();
        match structured(&headers, body).and_then(RequestEvent::read) {
            Ok(event) => match (event.content(), event.request()) {
                (_, Ok(Request::Submit(data))) => JobSpec::from_value(data.spec).is_ok_and(try_job),
                (_, request) => request.is_ok(),
            },
            Err(fault) => {
                let (timeline, sent) =
                    (BUSY.state.timeline(), ("id", "subject", BUSY.state.time()));
                codec::to_json(&DeadLetter::new(timeline, sent, &headers, body, fault));
                false
            }
        }
    },
    seeds: || {
        bytes_of(&[
            r#"{"specversion": "1.0", "id": "1", "source": "/s", "type": "godwit.v1.job.submit",
                "time": "2026-01-31T12:00:00Z", "data": {"spec": {"run": "a"}, "key": "k"}}"#,
            r#"{"specversion": "1.0", "id": "2", "source": "/s", "type": "godwit.v1.job.cancel",
                "data_base64": "eyJqb2IiOiAxfQ=="}"#,
            "ce-specversion: 1.0\nce-id: a%20b\nce-source: /s\nce-type: godwit.v1.node.reclaim\n\
             ce-subject: n1\nContent-Type: application/json\n\n{\"within\": \"30s\"}",
        ])
    },
};

pub(crate) const POLICY: Target = Target {
    name: "policy",
    try_input: |json| codec::from_json(json).is_ok_and(|it| survives(Input::AdjustPolicy(it))),
    seeds: || {
        bytes_of(&[
            r#"{"name": "goodput", "settings": {"restart_cost": "1s", "min_run_factor": "2"}}"#,
            r#"{"name": "tiresias", "settings": {"tiresias_threshold": "1h", "max_wait": "1d"}}"#,
            r#"{"settings": {"interval": "5s", "placement": "fgd", "tiresias_promotion": "8"}}"#,
        ])
    },
};

pub(crate) const JOIN: Target = Target {
    name: "join",
    // As a new node, and as one that has jobs.
    try_input: |json| {
        let joins = |n| {
            codec::from_json(json).is_ok_and(|join| survives(Input::Join { node: node(n), join }))
        };
        joins(1) | joins(3)
    },
    seeds: || ["h100-80gb", "h200"].map(|model| codec::to_json(&join(model))).into(),
};

pub(crate) const REPORT: Target = Target {
    name: "report",
    try_input: |json| {
        codec::from_json(json)
            .is_ok_and(|report: Report| survives(Input::Report { node: node(1), report }))
    },
    seeds: || {
        let (incarnation, applied) = BUSY.state.node_stamp(&node(1)).expect("it has joined");
        let member = |job, more: serde_json::Value| {
            let mut member = json!({"attempt": {"job": job, "number": 1}, "started": true});
            more.as_object().into_iter().flatten().for_each(|(key, it)| member[key] = it.clone());
            member
        };
        let load = json!({"mean_busy_percent": 90, "memory": "1Gi", "peak_memory": "2Gi", "watched": "1m"});
        let exit = json!({"status": {"code": 1}, "stopped": false, "finished": false, "tail": "t"});
        let busy = json!({"progress": {"step": 5, "total": 9}, "load": load, "stall": "quiet",
            "mark": {"entry": "e", "step": 5, "saves_seen": 0}});
        let warning = json!({"reclaim": {"within": "30s", "source": "s"}});
        let fault = json!([{"gpu": "GPU-1", "reason": "r"}]);
        [(busy, json!([]), warning), (json!({"exit": exit}), fault, json!(null))]
            .map(|(news, faults, warning)| {
                let members = [1, 2, 3].map(|job| member(job, news.clone()));
                codec::to_json(&json!({"incarnation": incarnation, "applied": applied,
                    "members": members, "faults": faults, "warning": warning}))
            })
            .into()
    },
};
