//! What a drill found.

use console::Style;
use godwit_events::JobId;
use godwit_events::units::{ByteSize, Span};
use serde::Serialize;

use crate::show::table::{cell, facts, maybe};
use crate::show::text::{printable, seconds};

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) verdict: Verdict,
    /// The copy that was run. Its status and logs remain.
    pub(super) job: Option<JobId>,
    /// `None` if that could not be told, or the drill did not get so far.
    pub(super) carried_on: Option<bool>,
    /// Whether it ran on after a kill with no warning. `None` if the drill did not get so far.
    pub(super) survived_kill: Option<bool>,
    pub(super) saved_step: Option<u64>,
    /// The first that it reported after resuming.
    pub(super) resumed_step: Option<u64>,
    pub(super) checkpoint_size: Option<ByteSize>,
    /// From the order to stop until the checkpoint was safe in the store.
    pub(super) save_s: Option<f64>,
    /// The part of that until the job had written it.
    pub(super) write_s: Option<f64>,
    pub(super) grace_s: Option<f64>,
    pub(super) notice_s: Option<f64>,
    findings: Vec<Finding>,
}

/// From best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    #[default]
    Passed,
    /// It saved and started again, but did not show from where.
    Unsure,
    /// The drill was cut short by something that is no fault of the job's checkpoints.
    Incomplete,
    Failed,
}

#[derive(Serialize)]
pub(super) struct Finding {
    code: &'static str,
    /// What the drill's verdict is at best.
    verdict: Verdict,
    message: String,
    remedy: String,
}

macro_rules! findings {
    ($($name:ident => $verdict:ident),*) => {
        impl Finding {
            $(pub(super) fn $name(
                code: &'static str,
                message: impl Into<String>,
                remedy: impl Into<String>,
            ) -> Self {
                let (message, remedy) = (message.into(), remedy.into());
                Self { code, verdict: Verdict::$verdict, message, remedy }
            })*
        }
    };
}
findings!(advice => Passed, doubt => Unsure, obstacle => Incomplete, fault => Failed);

impl Report {
    pub(super) fn add(&mut self, finding: Finding) {
        self.verdict = self.verdict.max(finding.verdict);
        self.findings.push(finding);
    }

    pub(super) fn describe(&self) -> String {
        let (verdict, style) = match self.verdict {
            Verdict::Passed => {
                ("passed: it saved, and carried on from there", Style::new().green())
            }
            Verdict::Unsure => (
                "unsure: it saved and ran again, but did not show from where",
                Style::new().yellow(),
            ),
            Verdict::Incomplete => ("incomplete: the drill was cut short", Style::new().yellow()),
            Verdict::Failed => ("failed: a reclaim would cost it work", Style::new().red()),
        };
        let save = self.save_s.zip(self.write_s).zip(self.checkpoint_size);
        let save = save.map(|((all, write), size)| {
            let (write, store) = (seconds(write), seconds(all - write));
            format!("{} for {size}: {write} to write and {store} to store", seconds(all))
        });
        let notice = self.notice_s.map(|notice| seconds(notice).to_string());
        let unknown = "not known; AWS gives 2m, and Google Cloud and Azure 30s";
        let steps = self.saved_step.zip(self.resumed_step);
        let steps = steps.map(|(saved, next)| format!("saved at {saved}, and came back at {next}"));
        let mut text = facts([
            ("drill", cell(verdict).styled(style)),
            ("job", maybe(self.job.map(|id| format!("{id}; see `godwit logs {id}`")))),
            ("save", maybe(save.as_ref())),
            ("grace", maybe(self.grace_s.map(seconds))),
            ("notice", maybe(save.map(|_| notice.unwrap_or(unknown.into())))),
            ("steps", maybe(steps)),
            (
                "kill",
                maybe(self.survived_kill.map(|it| if it { "survived" } else { "not survived" })),
            ),
        ]);
        for Finding { verdict, message, remedy, .. } in &self.findings {
            let label = if *verdict == Verdict::Failed { "fault" } else { "note" };
            text += &format!("\n{label}: {}\n  fix: {}\n", printable(message), printable(remedy));
        }
        text
    }
}

pub(super) fn in_seconds(span: Span) -> f64 {
    span.as_duration().as_secs_f64()
}
