//! Words for values, and users' text made safe for a terminal.

use std::fmt::Display;
use std::time::SystemTime;

use godwit_events::Timestamp;
use godwit_events::units::Span;
use jiff::tz::TimeZone;

/// `text` on one line, with whatever would move the cursor or reorder the line spelt out.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// A line of a job's output as a terminal would have left it: no colours, and only the last state
/// of a progress bar.
pub(crate) fn settled(line: &str) -> String {
    let line = console::strip_ansi_codes(line);
    let last = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
    printable(&last.replace('\t', "    "))
}

/// `1 job`, `2 jobs`.
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `a, b, c and 9 more`.
pub(crate) fn few<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Seconds, or GPU-seconds, as a round length of time.
pub(crate) fn seconds(seconds: f64) -> Span {
    Span::from_millis((seconds * 1000.0) as u64).rounded()
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// `3m12s ago`, `in 28s`.
pub(crate) fn relative(time: Timestamp, now: Timestamp) -> String {
    let second = Span::from_secs(1);
    match (now.since(time), time.since(now)) {
        (past, _) if past >= second => format!("{} ago", past.rounded()),
        (_, future) if future >= second => format!("in {}", future.rounded()),
        _ => "now".into(),
    }
}

/// The local date and time, to the millisecond: a form that `replay --at` takes.
pub(crate) fn local(time: Timestamp) -> String {
    match jiff::Timestamp::from_millisecond(time.0.cast_signed()) {
        Ok(time) => TimeZone::system().to_datetime(time).strftime("%F %T%.3f").to_string(),
        Err(_) => time.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_move_the_cursor_or_forge_a_line() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_progress_bar_settles_to_its_last_state() {
        assert_eq!(settled("10%\r\x1b[32m99%\x1b[0m\tdone\r"), "99%    done");
    }
}
