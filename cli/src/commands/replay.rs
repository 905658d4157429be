//! `godwit replay`.

use anyhow::Result;
use godwit_events::Timestamp;
use godwit_events::api::{Moment, Replay, Replayed};
use godwit_events::units::Span;
use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};

use super::Common;
use crate::show::table::{cell, facts};
use crate::show::{jobs, nodes, text};

const FORMS: &str = "write an event's number, or a time such as 14:20, \"2030-01-31 14:20\", \
                     2030-01-31T14:20:00Z or \"10m ago\"";

#[derive(clap::Args)]
#[command(after_help = "\
A time with no offset is local, and one with no date is the last such time. The tables' times count
from that moment.

Examples:
  godwit replay --at 1200              just after event 1200
  godwit replay --at 14:20
  godwit replay --at '2030-01-31 14:20'
  godwit replay --at '10m ago' --json")]
pub(super) struct Args {
    /// An event's number from `godwit events`, or a time [default: now]
    #[arg(long, value_name = "SEQ|TIME", value_parser = moment_from_now)]
    at: Option<Moment>,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let cluster = args.common.connect().await?;
    let mut past = cluster.call(&Replay { at: args.at, after: None }).await?;
    while past.next.is_some() {
        let rest = Replay { at: Some(Moment::Seq(past.seq)), after: past.next };
        let page = cluster.call(&rest).await?;
        past.jobs.extend(page.jobs);
        past.next = page.next;
    }
    args.common.format.print(&past, describe)
}

fn describe(past: &Replayed) -> String {
    if past.seq == 0 {
        return "That is before the cluster's first event.\n".into();
    }
    let mut sections = vec![facts([
        ("After event", cell(past.seq)),
        ("At", cell(text::local(past.time))),
        ("Nodes", nodes::ready(&past.totals)),
        ("GPUs", nodes::gpus_in_use(&past.totals)),
        ("Jobs", cell(jobs::counts(past.totals.jobs))),
    ])];
    if !past.nodes.is_empty() {
        sections.push(nodes::table(&past.nodes, past.time).to_string());
    }
    if !past.jobs.is_empty() {
        let rows = past.jobs.iter().map(|job| jobs::row(job, false, past.time));
        sections.push(jobs::table().with(rows).to_string());
    }
    sections.join("\n")
}

pub(super) fn moment_from_now(text: &str) -> Result<Moment, String> {
    moment(text, &ZonedDateTime::now())
}

/// The end of a range, where a length of time can only mean that long ago.
pub(super) fn past_time(text: &str) -> Result<Timestamp, String> {
    match (text.parse::<Span>(), moment_from_now(text)) {
        (_, Ok(Moment::Time(time))) => Ok(time),
        (Ok(span), _) => Ok(text::now() - span),
        (_, Err(why)) if why != FORMS => Err(why),
        _ => Err("write how long ago, such as 7d, or a time such as \"2030-01-31 14:20\"".into()),
    }
}

fn moment(text: &str, now: &ZonedDateTime) -> Result<Moment, String> {
    let text = text.trim();
    let at = |time: jiff::Timestamp| Timestamp(time.as_millisecond().try_into().unwrap_or(0));
    if let Ok(seq) = text.parse() {
        return Ok(Moment::Seq(seq));
    }
    if let Some(span) = text.to_lowercase().strip_suffix("ago") {
        let span = span.parse::<Span>().map_err(|error| error.to_string())?;
        return Ok(Moment::Time(at(now.timestamp()) - span));
    }
    if let Ok(time) = text.parse() {
        return Ok(Moment::Time(time));
    }
    let local = text.parse::<DateTime>().ok().or_else(|| last_time_of_day(text, now));
    match now.time_zone().to_ambiguous_timestamp(local.ok_or(FORMS)?).unambiguous() {
        Ok(time) => Ok(Moment::Time(at(time))),
        Err(_) => Err("the clocks changed at that time; add an offset, such as +01:00".into()),
    }
}

fn last_time_of_day(text: &str, now: &ZonedDateTime) -> Option<DateTime> {
    // The parser would take an offset, and ignore it.
    let plain = text.chars().all(|c| c.is_ascii_digit() || c == ':' || c == '.');
    let hour = text.find(':').filter(|_| plain)?;
    let time: Time = format!("{}{text}", if hour == 1 { "0" } else { "" }).parse().ok()?;
    let date = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
    Some(date.to_datetime(time))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    fn read(text: &str) -> Result<Moment, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        moment(
            text,
            &"2030-01-31T14:00:00Z".parse::<jiff::Timestamp>().unwrap().to_zoned_datetime(zone),
        )
    }

    #[test]
    fn a_moment_takes_the_forms_that_people_write() {
        assert_eq!(read("1420"), Ok(Moment::Seq(1420)));
        for (text, utc) in [
            ("2030-01-31T14:20:00+03:00", "2030-01-31T11:20:00Z"),
            ("2030-01-31 14:20", "2030-01-31T13:20:00Z"),
            ("2030-01-31 14:20:05.250", "2030-01-31T13:20:05.250Z"),
            ("2029-07-01", "2029-06-30T22:00:00Z"),
            ("14:20", "2030-01-31T13:20:00Z"),
            ("9:05", "2030-01-31T08:05:00Z"),
            ("23:00", "2030-01-30T22:00:00Z"),
            ("10m ago", "2030-01-31T13:50:00Z"),
            ("1 hour AGO", "2030-01-31T13:00:00Z"),
        ] {
            assert_eq!(read(text), Ok(Moment::Time(utc.parse().unwrap())), "{text}");
        }
    }

    #[test]
    fn an_unclear_moment_is_refused() {
        assert!(read("2029-10-28 02:30").unwrap_err().contains("clocks changed"));
        for text in ["", "10m", "25:00", "14:20+03:00", "-1"] {
            assert_eq!(read(text), Err(FORMS.into()), "{text}");
        }
    }
}
