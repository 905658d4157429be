//! A report as JUnit XML, which CI systems show.

use super::Report;

impl Report {
    /// One test case for each check and for each fault. A fault that did not bite is skipped.
    pub fn junit(&self) -> String {
        let class = escape(&format!("chaos.{}", self.scenario));
        let case = |name: &str, inside: String| {
            let name = escape(name);
            format!("    <testcase classname=\"{class}\" name=\"{name}\">{inside}</testcase>\n")
        };
        let (bites, needed) = (self.bites(), self.min_faults);
        let too_few = (bites < needed).then(|| format!("{bites} bit, and {needed} had to"));
        let mut checks = self.checks();
        checks.push(("enough faults bite".into(), Vec::from_iter(too_few)));

        let mut cases = String::new();
        for (name, evidence) in &checks {
            let failure = evidence.first().map(|first| {
                let (first, all) = (escape(first), escape(&evidence.join("\n")));
                format!("<failure message=\"{first}\">{all}</failure>")
            });
            cases += &case(name, failure.unwrap_or_default());
        }
        for (number, blow) in (1..).zip(&self.faults) {
            let proof = escape(&blow.proof);
            let inside = match blow.bit {
                true => format!("<system-out>{proof}</system-out>"),
                false => format!("<skipped message=\"{proof}\"/>"),
            };
            cases += &case(&format!("fault {number}: {}", blow.heading()), inside);
        }
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"{class}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" \
             time=\"{:.3}\">\n    \
             <properties><property name=\"seed\" value=\"{}\"/></properties>\n\
             {cases}  </testsuite>\n</testsuites>\n",
            checks.len() + self.faults.len(),
            checks.iter().filter(|(_, evidence)| !evidence.is_empty()).count(),
            self.faults.len() as u64 - bites,
            self.took_ms as f64 / 1000.0,
            self.seed,
        )
    }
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
