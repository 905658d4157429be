//! One readable line for each event. The common kinds have words of their own; any other, also one
//! from a later release, shows its fields as they come.

use console::style;
use godwit_events::api::EventView;
use godwit_events::{Berth, Event, HoldKind, JobOutcome, NodeInfo, Origin, Seat, Share, Stall};
use serde_json::{Value, json};

use super::text::{count, few, local, printable, relative};
use super::{gpus, jobs, policy};

/// Fields that the line shows in its subject.
const SUBJECT_FIELDS: [&str; 3] = ["job", "attempt", "node"];
const LONGEST_VALUE: usize = 80;

pub(crate) fn line(event: &EventView) -> String {
    let subject = match (event.job, event.attempt, &event.node) {
        (Some(job), Some(attempt), _) => format!("job {job} #{attempt}"),
        (Some(job), None, _) => format!("job {job}"),
        (None, _, Some(node)) => node.to_string(),
        (None, _, None) => "cluster".into(),
    };
    let summary = in_words(event).unwrap_or_else(|| fields(&event.data));
    // That a node reported on its own job goes without saying.
    let by = event.by.as_ref().filter(|by| event.job.is_none() || !by.starts_with("node:"));
    let by = by.map(|by| format!(" (by {by})")).unwrap_or_default();
    let what = format!("{summary}{by}");
    let rest = printable(&format!("{subject:11}  {:20}  {}", event.kind, what.trim_start()));
    format!("{:>5}  {}  {}\n", event.seq, style(local(event.time)).dim(), rest.trim_end())
}

fn in_words(view: &EventView) -> Option<String> {
    Some(match serde_json::from_value(json!({ &view.kind: view.data })).ok()? {
        Event::NodeJoined { info, .. } => hardware(&info),
        Event::NodeNoticed { deadline, source: Some(source), .. } => {
            format!("{source}; deadline {}", relative(deadline, view.time))
        }
        Event::NodeAtRisk { until, source, .. } => {
            format!("{source}; takes work again {}", relative(until, view.time))
        }
        Event::NodeNoticeWithdrawn { .. } => "it is to stay after all".into(),
        Event::JobSeeded { checkpoint, .. } => {
            let Origin { job, id } = checkpoint.origin?;
            format!("to start from {}, checkpoint {id} of job {job}", checkpoint.entry)
        }
        Event::MemberStalled { rank, stall, .. } => match stall {
            Some(Stall::Quiet) => format!("rank {rank} has neither printed nor saved"),
            Some(Stall::NoProgress) => format!("rank {rank} has stopped taking steps"),
            None => format!("rank {rank} is at work again"),
        },
        Event::MembersJoined { seats, .. } => {
            format!("gains {}", jobs::shares(&Vec::from_iter(seats.into_iter().map(share))))
        }
        Event::MemberDismissed { rank, order, .. } => {
            let deadline = relative(order.deadline, view.time);
            format!("rank {rank} is to leave: {}; deadline {deadline}", order.reason)
        }
        Event::NodeNoticed { deadline, .. }
        | Event::NodeDrained { deadline: Some(deadline), .. } => {
            format!("deadline {}", relative(deadline, view.time))
        }
        Event::JobSubmitted { spec, .. } => match &spec.array {
            Some(array) => format!("{}, {}", spec.display_name(), count(array.len(), "task")),
            None => spec.display_name().into(),
        },
        Event::LeasesExpired { .. } => "no node that was cut off can still be running it".into(),
        Event::JobBackedOff { until, .. } => format!("next try {}", relative(until, view.time)),
        Event::JobFinished { outcome, .. } => match outcome {
            JobOutcome::Succeeded => "succeeded".into(),
            JobOutcome::Failed { reason } => jobs::with_reason("failed", &reason),
            JobOutcome::Cancelled { reason } => jobs::with_reason("cancelled", &reason),
        },
        Event::HoldPlaced { hold, .. } => {
            let place = place(&hold.shares, hold.berth);
            match hold.kind {
                HoldKind::Reservation => format!("next in line for {place}"),
                HoldKind::Destination => format!("bound for {place}"),
            }
        }
        Event::AttemptPlaced { seats, resume, .. } => {
            let berth = seats.first().and_then(|seat| {
                Some(Berth { gpu: *seat.gpus.first()?, portion: seat.portion.clone()? })
            });
            let resume = resume.map(|checkpoint| format!(", from checkpoint {checkpoint}"));
            place(&Vec::from_iter(seats.into_iter().map(share)), berth)
                + &resume.unwrap_or_default()
        }
        Event::MemberStarted { rank, isolation: Some(isolation), .. } => {
            format!("rank {rank}; its share is {isolation}")
        }
        Event::MemberStarted { rank, .. } | Event::MemberLost { rank, .. } => {
            format!("rank {rank}")
        }
        Event::ProgressReported { progress, .. } => format!("step {}", jobs::step(progress)),
        Event::StopRequested { order, .. } => {
            format!("{}; deadline {}", order.reason, relative(order.deadline, view.time))
        }
        Event::MemberExited { rank, exit, .. } => {
            let error = exit.error.as_ref().map(|error| format!(": {}", error.message));
            format!("rank {rank} {}{}", exit.status, error.unwrap_or_default())
        }
        Event::AttemptEnded { outcome, .. } => outcome.to_string(),
        Event::SaveScheduled { at, .. } => format!("next save {}", relative(at, view.time)),
        Event::CheckpointStarted { entry, .. } => entry,
        Event::PartUploaded { rank, part, .. } => format!("rank {rank}, {}", part.bytes),
        Event::CheckpointCommitted { checkpoint, .. } => {
            format!("{}, as checkpoint {}", checkpoint.entry, checkpoint.id)
        }
        Event::CopyStarted { checkpoint, to, .. }
        | Event::CheckpointCopied { checkpoint, to, .. } => {
            format!("checkpoint {checkpoint}, to {to}")
        }
        Event::CopyAbandoned { reason, .. } => reason,
        Event::CopiesDamaged { checkpoint, regions, reason, .. } => {
            format!("checkpoint {checkpoint}, in {}: {reason}", regions.join(" and "))
        }
        Event::JobStranded { .. } => "its checkpoints are all in stores that are lost".into(),
        Event::StoreReached { region }
        | Event::StoreLost { region }
        | Event::StoreEmptied { region } => region,
        Event::RequestSettled { receipt, .. } => {
            let outcome = match &receipt.outcome {
                Ok(_) => "accepted".into(),
                Err(error) => jobs::with_reason("rejected", &error.to_string()),
            };
            let request = &receipt.request;
            format!("{} {} of {} {outcome}", request.kind, request.id, request.source)
        }
        Event::PolicySet { policy } => policy::in_brief(&policy),
        Event::TenantsSet { tenants } => match tenants.tenants.len() {
            0 => "no tenants".into(),
            all => format!("{}: {}", count(all, "tenant"), few(tenants.tenants.keys(), 8)),
        },
        Event::GpuQuarantined { gpu, reason, .. } => format!("{gpu}: {reason}"),
        Event::TokenIssued { token } => format!("{}, {}", token.name, token.role),
        Event::TokenRevoked { name } => name.to_string(),
        Event::GpuReleased { gpu, .. } => gpu,
        Event::IntensityMeasured { heavy, .. } => if heavy { "heavy" } else { "light" }.into(),
        _ => return None,
    })
}

fn share(seat: Seat) -> Share {
    Share { gpus: seat.gpus.len() as u32, node: seat.node }
}

fn place(shares: &[Share], berth: Option<Berth>) -> String {
    match (shares, berth) {
        ([only], Some(Berth { gpu, portion })) => {
            format!("{} on {}", gpus::portion_of(&portion, gpu), only.node)
        }
        _ => jobs::shares(shares),
    }
}

fn hardware(info: &NodeInfo) -> String {
    let gpus = info.gpus.first().map(|gpu| format!("{} x {}", info.gpus.len(), gpu.model));
    let gpus = gpus.unwrap_or_else(|| "no GPU".into());
    let simulated = if info.simulated { " (simulated)" } else { "" };
    format!("{gpus}, {}, {}{simulated}", count(info.cpus, "CPU"), info.memory)
}

fn fields(data: &Value) -> String {
    let pairs = data.as_object().into_iter().flatten();
    let shown = pairs.filter(|(key, value)| !value.is_null() && !SUBJECT_FIELDS.contains(&&***key));
    let pair = |(key, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
        format!("{key}={}", console::truncate_str(&printable(&value), LONGEST_VALUE, "…"))
    };
    shown.map(pair).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_of_a_later_release_shows_its_fields() {
        let event = json!({
            "seq": 7, "time": "2030-01-31T14:20:00Z", "type": "quota_changed", "job": 3,
            "data": {"job": 3, "gpus": 8, "by": "a\nb", "until": null},
        });
        let line = line(&serde_json::from_value(event).unwrap());
        let words: Vec<_> = line.split_whitespace().skip(3).collect();
        assert_eq!(words, ["job", "3", "quota_changed", "gpus=8", r"by=a\nb"]);
    }
}
