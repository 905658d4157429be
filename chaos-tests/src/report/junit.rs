//! A report as JUnit XML, which CI systems show.

use super::Report;

enum Outcome {
    Passed(String),
    Skipped(String),
    Failed(String),
}

impl Report {
    /// One test case for each check and for each fault. A fault that did not bite is skipped.
    pub fn junit(&self) -> String {
        let (bites, needed) = (self.bites(), self.min_faults);
        let too_few = (bites < needed).then(|| format!("{bites} bit, and {needed} had to"));
        let enough = ("enough faults bite".to_owned(), Vec::from_iter(too_few));
        let checks = self.checks().into_iter().chain([enough]).map(|(name, evidence)| {
            let outcome = if evidence.is_empty() { Outcome::Passed } else { Outcome::Failed };
            (name, outcome(evidence.join("\n")))
        });
        let faults = (1..).zip(&self.faults).map(|(number, blow)| {
            let outcome = if blow.bit { Outcome::Passed } else { Outcome::Skipped };
            (format!("fault {number}: {}", blow.heading()), outcome(blow.proof.clone()))
        });
        suite(&self.scenario, self.seed, self.took.0, &checks.chain(faults).collect::<Vec<_>>())
    }
}

/// For a run that ended without a report.
pub fn junit_of_failure(scenario: &str, seed: u64, why: &str) -> String {
    suite(scenario, seed, 0, &[("the run completes".into(), Outcome::Failed(why.into()))])
}

fn suite(scenario: &str, seed: u64, millis: u64, cases: &[(String, Outcome)]) -> String {
    let class = escape(&format!("chaos.{scenario}"));
    let (mut body, mut failures, mut skipped) = (String::new(), 0, 0);
    for (name, outcome) in cases {
        let inside = match outcome {
            Outcome::Passed(output) => format!("<system-out>{}</system-out>", escape(output)),
            Outcome::Skipped(why) => {
                skipped += 1;
                format!("<skipped message=\"{}\"/>", escape(why))
            }
            Outcome::Failed(why) => {
                failures += 1;
                let first = escape(why.lines().next().unwrap_or_default());
                format!("<failure message=\"{first}\">{}</failure>", escape(why))
            }
        };
        let name = escape(name);
        body +=
            &format!("    <testcase classname=\"{class}\" name=\"{name}\">{inside}</testcase>\n");
    }
    let (tests, seconds) = (cases.len(), millis as f64 / 1000.0);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{class}" tests="{tests}" failures="{failures}" skipped="{skipped}" time="{seconds}">
    <properties><property name="seed" value="{seed}"/></properties>
{body}  </testsuite>
</testsuites>
"#
    )
}

/// XML has no way to write most control characters, which a log's tail may hold.
fn escape(text: &str) -> String {
    let escape = |c| match c {
        '&' | '<' | '>' | '"' | '\n' => format!("&#{};", u32::from(c)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}'.into(),
        plain => plain.into(),
    };
    text.chars().map(escape).collect()
}
