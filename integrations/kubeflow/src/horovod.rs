//! The sizes that an elastic `horovodrun` accepts, read from the launcher's command.

use godwit_events::limits::MAX_JOB_GPUS;

use crate::at::At;
use crate::role::{self, Sizes};
use crate::{Result, voda};

const DISCOVERY: [&str; 1] = ["--host-discovery-script"];
const START: [&str; 2] = ["-np", "--num-proc"];
const LEAST: [&str; 2] = ["--min-np", "--min-num-proc"];
const MOST: [&str; 2] = ["--max-np", "--max-num-proc"];
const SLOTS: [&str; 2] = ["--slots-per-host", "--slots"];

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Processes in each pod.
    pub(crate) slots: u32,
    /// The launcher's pod is among the hosts.
    pub(crate) launcher_works: bool,
    pub(crate) replicas: u32,
}

/// The sizes of the workers' role: those that Voda's variables `declared`, else Horovod's own.
pub(crate) fn sizes<'a>(
    launcher: &At<'a>,
    layout: Layout,
    declared: Option<Sizes<'a>>,
    warnings: &mut Vec<String>,
) -> Result<Option<Sizes<'a>>> {
    let source = launcher.get("args").given().unwrap_or_else(|| launcher.get("command"));
    let flags = Flags::of(launcher);
    if flags.value(&DISCOVERY).is_none() {
        if declared.is_none() && flags.value(&LEAST).or(flags.value(&MOST)).is_some() {
            let message = "with no --host-discovery-script, the job is not resized";
            warnings.push(source.remark(message));
        }
        return Ok(declared);
    }
    let slots = flags.number(&SLOTS).unwrap_or(layout.slots).max(1);
    let workers = |hosts: u32| hosts.saturating_sub(layout.launcher_works.into()).max(1);
    let enough = |flag: &[&str]| flags.number(flag).map(|count| workers(count.div_ceil(slots)));
    let start = enough(&START);
    let mut sizes = match (declared, enough(&LEAST).or(start)) {
        (Some(declared), _) => declared,
        (None, Some(least)) => {
            let most = flags.number(&MOST).map(|count| workers(count / slots));
            let most = most.unwrap_or_else(|| {
                let message = "--max-np is not a number here, so the job grows only to replicas";
                warnings.push(source.remark(message));
                layout.replicas.max(least).max(start.unwrap_or_default())
            });
            Sizes { least, most, preferred: None, source: source.clone() }
        }
        (None, None) => {
            let message = "neither --min-np nor -np is a number here, so the job is not resized";
            warnings.push(source.remark(message));
            return Ok(None);
        }
    };
    if sizes.least.max(start.unwrap_or_default()) > sizes.most {
        let most = sizes.most;
        let message = format!("needs more than the job's {most} workers; lower -np and --min-np");
        return Err(source.refuse(message));
    }
    // Any attempt may be a fresh start, in which Horovod waits for that many and then gives up.
    if let Some(start) = start.filter(|start| *start > sizes.least) {
        warnings.push(source.remark(format!(
            "Horovod starts only once it has -np processes, so the job gets at least {start} \
             workers; to let it run on {}, lower -np",
            sizes.least
        )));
        sizes.least = start;
        sizes.preferred = sizes.preferred.map(|size| size.max(start));
    }
    Ok(Some(sizes))
}

/// The words after `horovodrun`, whether they are arguments or within a shell's script.
struct Flags<'a> {
    words: Vec<&'a str>,
    variables: voda::Variables<'a>,
}

impl<'a> Flags<'a> {
    fn of(launcher: &At<'a>) -> Self {
        let parts = |c: char| c.is_whitespace() || "=;\\\"'".contains(c);
        let words = role::command(launcher, launcher).into_iter().flat_map(|arg| arg.split(parts));
        let words = words.filter(|word| !word.is_empty());
        let words = words.skip_while(|word| word.rsplit('/').next() != Some("horovodrun"));
        Self { words: words.collect(), variables: voda::Variables::of(launcher) }
    }

    /// The first, since a later one is the training script's.
    fn value(&self, spellings: &[&str]) -> Option<&'a str> {
        self.words.iter().skip_while(|word| !spellings.contains(word)).nth(1).copied()
    }

    fn number(&self, spellings: &[&str]) -> Option<u32> {
        let word = self.value(spellings)?;
        let text = match word.strip_prefix('$') {
            Some(name) => self.variables.get(name.trim_matches(['(', ')', '{', '}']))?.text()?,
            None => word,
        };
        text.trim().parse().ok().filter(|count| *count <= MAX_JOB_GPUS)
    }
}
