//! What a run leaves: its trace, its counts and the promises that it saw broken.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write as _};
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::{Options, kernel, lock};

/// A broken replica breaks a promise with every entry, and the first few say it all.
const MAX_VIOLATIONS: usize = 20;

static RUN: OnceLock<(Options, PathBuf)> = OnceLock::new();
static OUTCOME: Mutex<Outcome> =
    Mutex::new(Outcome { digest: 0, violations: Vec::new(), counts: BTreeMap::new() });

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// Of every turn that a thread took, and of when it took it.
    pub(crate) digest: u64,
    pub(crate) violations: Vec<String>,
    pub(crate) counts: BTreeMap<String, u64>,
}

/// From here on a panic on any thread ends the run. `scratch` is removed when it ends.
pub(crate) fn open(options: &Options, scratch: PathBuf) {
    if options.trace {
        tracing::subscriber::set_global_default(DaemonLog).expect("nothing else logs");
    }
    RUN.get_or_init(|| (options.clone(), scratch));
    std::panic::set_hook(Box::new(|panic| {
        abort(format_args!("nothing panics: on {} it {panic}", kernel::host().name));
    }));
}

/// Adds a line to the trace. It draws no random number and takes no time, so that a run is the
/// same with a trace and without.
pub(crate) fn trace(line: impl Display) {
    if let Some((_, scratch)) = RUN.get().filter(|(options, _)| options.trace) {
        let line = line.to_string().replace(&*scratch.to_string_lossy(), "");
        let (at, host) = (kernel::elapsed().as_secs_f64(), kernel::host());
        // A reader such as `head` may have seen enough.
        let _ = writeln!(std::io::stdout(), "{at:10.6} {:8} {line}", host.name);
    }
}

pub(crate) fn count(what: &str) {
    add(what, 1);
}

pub(crate) fn add(what: &str, amount: u64) {
    *lock(&OUTCOME).counts.entry(what.into()).or_default() += amount;
}

pub(crate) fn violation(text: impl Display) {
    trace(format_args!("VIOLATION {text}"));
    let (text, violations) = (text.to_string(), &mut lock(&OUTCOME).violations);
    let rule = |text: &str| text.split(':').next().map(str::to_owned);
    if violations.len() < MAX_VIOLATIONS || violations.iter().all(|old| rule(old) != rule(&text)) {
        violations.push(text);
    }
}

/// For a violation that leaves nothing worth running.
pub(crate) fn abort(text: impl Display) -> ! {
    violation(text);
    close()
}

/// Reports the outcome and ends the real process, with all its threads where they stand.
pub(crate) fn close() -> ! {
    let (options, scratch) = RUN.get().expect("the journal is open");
    let (turns, digest) = kernel::schedule();
    add("turns of threads", turns);
    add("simulated seconds", kernel::elapsed().as_secs_f64().round() as u64);
    let outcome = Outcome { digest, ..std::mem::take(&mut lock(&OUTCOME)) };
    let report = match options.json {
        true => serde_json::to_string(&outcome).expect("it is plain data"),
        false => outcome.describe(options),
    };
    let _ = writeln!(std::io::stdout(), "{report}");
    let _ = std::fs::remove_dir_all(scratch);
    // SAFETY: it takes a number and does not return.
    unsafe { libc::_exit((!outcome.violations.is_empty()).into()) }
}

impl Outcome {
    pub(crate) fn describe(&self, options: &Options) -> String {
        let seed = options.seed.unwrap_or_default();
        if self.violations.is_empty() {
            return format!("seed {seed} passed; its digest is {:016x}", self.digest);
        }
        let (found, replay) = (self.violations.join("\n  "), options.arguments().join(" "));
        format!("seed {seed} FAILED\n  {found}\n  replay: scripts/simulate.sh {replay} --trace")
    }
}

/// One step of a digest.
pub(crate) fn mix(digest: u64, value: u64) -> u64 {
    (digest.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Puts what the coordinators and agents log into the trace.
struct DaemonLog;

impl Subscriber for DaemonLog {
    fn enabled(&self, it: &Metadata<'_>) -> bool {
        let detail = if it.target().starts_with("godwit") { Level::DEBUG } else { Level::ERROR };
        it.is_event() && *it.level() <= detail
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |_: &_, value: &dyn fmt::Debug| {
            let _ = write!(line, " {value:?}");
        });
        trace(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
