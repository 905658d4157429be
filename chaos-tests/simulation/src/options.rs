//! The command line.

use clap::{Parser, ValueEnum, value_parser};
use godwit_events::planted::Bug;

use crate::faults::Kind;

const BUGS: [(&str, Bug); 10] = [
    ("acknowledge-before-sync", Bug::AcknowledgeBeforeSync),
    ("reply-before-commit", Bug::ReplyBeforeCommit),
    ("apply-orphans", Bug::ApplyOrphans),
    ("forget-keys-in-snapshots", Bug::ForgetKeysInSnapshots),
    ("no-attempt-fence", Bug::NoAttemptFence),
    ("no-idempotency", Bug::NoIdempotency),
    ("commit-partial-checkpoints", Bug::CommitPartialCheckpoints),
    ("accept-stale-sets", Bug::AcceptStaleSets),
    ("start-on-busy-gpus", Bug::StartOnBusyGpus),
    ("ignore-leases", Bug::IgnoreLeases),
];

/// Runs whole Godwit clusters under a virtual clock, network and disk. Exits 1 if one broke a
/// promise.
#[derive(Clone, Parser)]
#[command(name = "simulate")]
pub(crate) struct Options {
    /// Run this one seed
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "from", "until", "jobs"])]
    pub(crate) seed: Option<u64>,
    /// Print every fault, event and log line of that run
    #[arg(long, requires = "seed")]
    pub(crate) trace: bool,
    /// How many seeds to run
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    pub(crate) seeds: u64,
    /// The first of them
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) from: u64,
    /// Stop at the first violation that has this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) until: Option<String>,
    /// How many to run at once [default: one on each CPU]
    #[arg(long, value_name = "COUNT")]
    pub(crate) jobs: Option<std::num::NonZeroUsize>,
    /// Make each run longer: a round is four jobs and about five faults
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10))]
    pub(crate) rounds: u32,
    /// Draw only from these kinds of fault
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    pub(crate) faults: Vec<Kind>,
    /// Plant this bug
    #[arg(long, value_name = "BUG", value_parser = BUGS.map(|(name, _)| name))]
    plant: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Options {
    pub(crate) fn bug(&self) -> Option<Bug> {
        BUGS.iter().find(|(name, _)| self.plant.as_deref() == Some(name)).map(|(_, bug)| *bug)
    }

    /// Those that decide what happens in the run of one seed.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let kinds = self.faults.iter().filter_map(Kind::to_possible_value);
        let kinds: Vec<_> = kinds.map(|kind| kind.get_name().to_owned()).collect();
        let given = [
            ("--seed", self.seed.map(|seed| seed.to_string())),
            ("--rounds", (self.rounds > 1).then(|| self.rounds.to_string())),
            ("--faults", Some(kinds.join(",")).filter(|kinds| !kinds.is_empty())),
            ("--plant", self.plant.clone()),
        ];
        given
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub(crate) fn for_seed(&self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self.clone() }
    }
}
