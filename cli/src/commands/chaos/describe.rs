//! A run's report in words.

use std::collections::BTreeMap;

use console::style;
use godwit_chaos_tests::{Blow, Report, Verdict};
use godwit_events::units::Span;

use crate::show::table::{Table, cell, maybe};
use crate::show::text::printable;

/// More faults than this are summed up by kind.
const MOST_LISTED: usize = 30;
const MOST_EVIDENCE: usize = 5;

pub(super) fn report(report: &Report) -> String {
    let mut text = faults(&report.faults) + "\n";
    for (name, evidence) in report.checks() {
        let mark =
            if evidence.is_empty() { style("ok    ").green() } else { style("BROKEN").red() };
        text += &format!("{mark}  {name}\n");
        for line in evidence.iter().take(MOST_EVIDENCE).flat_map(|piece| piece.lines()) {
            text += &format!("          {}\n", printable(line));
        }
        if evidence.len() > MOST_EVIDENCE {
            text += &format!("          and {} more\n", evidence.len() - MOST_EVIDENCE);
        }
    }
    let Report { scenario, seed, jobs, attempts, resumes, min_faults, .. } = report;
    let verdict = match report.verdict {
        Verdict::Passed => style("passed".to_owned()).green(),
        Verdict::Incomplete => {
            style(format!("is incomplete: {min_faults} faults had to bite")).yellow()
        }
        Verdict::Failed => style("failed".to_owned()).red(),
    };
    format!(
        "{text}\n{} of {} faults bit. {jobs} jobs made {attempts} attempts, {resumes} from a \
         checkpoint.\nA commit took {} before the faults, and the last job ended {} after them.\n\
         {} with --seed {seed} {verdict}, in {}.\n",
        report.bites(),
        report.faults.len(),
        report.commit,
        report.settled.rounded(),
        printable(scenario),
        report.took.rounded(),
    )
}

/// The times are the longest of each row's faults.
fn faults(blows: &[Blow]) -> String {
    let mut rows = BTreeMap::<_, Vec<&Blow>>::new();
    for (position, blow) in blows.iter().enumerate() {
        let row = match blows.len() {
            ..=MOST_LISTED => (position, blow.heading()),
            _ => (0, blow.title.clone()),
        };
        rows.entry(row).or_default().push(blow);
    }
    let rows = rows.into_iter().map(|((_, name), blows)| {
        let count = |holds: fn(&Blow) -> bool| blows.iter().filter(|blow| holds(blow)).count();
        let longest =
            |of: fn(&Blow) -> Option<Span>| maybe(blows.iter().filter_map(|b| of(b)).max());
        [
            cell(name),
            cell(format_args!("{}/{}", count(|blow| blow.bit), blows.len())),
            cell(count(|blow| blow.new_leader.is_some())),
            longest(|blow| blow.commit),
            cell(blows.iter().map(|blow| blow.jobs_moved).sum::<usize>()),
            longest(|blow| blow.rerun),
        ]
    });
    let heading = ["FAULT", "BIT", "NEW LEADERS", "NEXT COMMIT", "JOBS MOVED", "RAN AGAIN"];
    Table::new(heading).with(rows).to_string()
}
