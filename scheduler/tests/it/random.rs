//! Random scripts. [`Cluster::step`] checks every batch, and this adds what spans a whole run.
//!
//! A failure prints its script, to be kept in `tests/scripts`. To search further, set
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.

use std::panic::{self, AssertUnwindSafe};

use godwit_events::JobId;
use godwit_events::api::{JobState, JobView};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::cluster::Cluster;
use crate::{checks, moves};

/// Commands with their weights. `$word` is drawn from [`choices`].
const UPHEAVAL: &[(u32, &str)] = &[
    (16, "submit $name $key {$size, $wish, $manner, $order}"),
    (10, "exit $running $rank $exit"),
    (6, "save $running $entry $rank step=$number"),
    (4, "$action $job"),
    (1, "$action $selection"),
    (6, "advance $pause"),
    (2, "jump $span"),
    (3, "silent $node"),
    (1, "cut $node"),
    (4, "hear $node"),
    (2, "leases-over"),
    (3, "quirk $node $quirk"),
    (1, "drain $node"),
    (1, "drain $node $span"),
    (2, "notice $node $span"),
    (3, "uncordon $node"),
    (1, "remove $node"),
    (2, "replace $node $gpus $hardware"),
    (1, "rejoin $node address=127.0.0.$number"),
    (1, "forget"),
    (1, "orphan"),
    (5, "forge $node {attempt: {job: $running, number: $number}, started: $bool, $claim}"),
    (5, "replan"),
    (2, "propose"),
    (2, "accept"),
    (2, "policy $policy $setting"),
    (2, "migrate $running $target"),
];

/// A calmer cluster, whose jobs live long enough to be resized, preempted and moved.
const CONTENTION: &[(u32, &str)] = &[
    (14, "submit $name {$range, $rival, $saving}"),
    (2, "submit $name {$size, $wish, $manner}"),
    (8, "run $while"),
    (5, "advance $while"),
    (8, "replan"),
    (4, "propose"),
    (4, "accept"),
    (3, "policy $policy $setting"),
    (3, "exit $running $rank $exit"),
    (2, "progress $running $number"),
    (2, "migrate $running $target"),
    (2, "$action $job"),
    (1, "plan $name {$range, $rival}"),
    (1, "silent $node"),
    (2, "hear $node"),
    (1, "notice $node 30s"),
    (1, "drain $node"),
    (2, "uncordon $node"),
    (1, "replace $node $gpus $hardware"),
    (1, "failover"),
];

/// Tenants with guarantees and limits, whose jobs want whole cards and parts of them.
const RIVALRY: &[(u32, &str)] = &[
    (14, "tenant $tenant; submit $name {$range, $rival, $saving}"),
    (12, "tenant $tenant; submit $name {$part, $rival, $saving}"),
    (1, "tenants {$tree}"),
    (6, "run $while"),
    (3, "advance $while"),
    (8, "replan"),
    (3, "propose"),
    (3, "accept"),
    (2, "policy $policy $setting placement=$rule"),
    (4, "exit $running $rank $exit"),
    (2, "busy $running $percent"),
    (2, "migrate $running $target"),
    (2, "$action $job"),
    (1, "fault $node $number"),
    (1, "quarantine $node $number"),
    (1, "release $node $number"),
    (1, "silent $node"),
    (2, "hear $node"),
    (1, "notice $node 30s"),
    (1, "uncordon $node"),
    (1, "failover"),
];

#[rustfmt::skip]
fn choices(word: &str) -> &'static [&'static str] {
    match word {
        "name" => &["a", "b", "c"],
        "node" => &["n1", "n2", "n3"],
        "gpus" => &["0", "2", "4", "4", "8"],
        "hardware" => &[
            "", "rack=r1", "rack=r1 spot", "model=h100,a100", "model=a100 nvlink=2", "region=west",
            "cpus=8 memory=16Gi address=127.0.0.9",
        ],
        "key" => &["", "", "", "", "", "", "key=k$number", "request=$number"],
        "size" => &[
            "gpus: 0", "gpus: 1", "gpus: 1", "gpus: 2", "gpus: 3", "gpus: 4", "gpus: 6", "gpus: 8",
            "gpus: 2..8", "gpus: 1..4, gpus_preferred: 2",
            "nodes: 2, gpus_per_node: 1", "nodes: 2, gpus_per_node: 2",
            "nodes: 3, gpus_per_node: 1", "gpus: 1, gpu_model: a100", "gpus: 2, gpu_model: h100",
        ],
        "wish" => &[
            "cpus: 0", "cpus: 0", "cpus: 6", "cpus: 40", "memory: 300Gi", "priority: $number",
            "placement: {spot: prefer}", "placement: {spot: never}", "placement: {within: rack}",
            "placement: {regions: [east]}", "labels: {team: x}",
        ],
        "manner" => &[
            "retries: 0", "retries: 2", "time_limit: 20s", "time_limit: 1m, retries: 1",
            "time_limit: 300d", "run_on: first", "checkpoint: {}", "on_disconnect: stop",
            "checkpoint: {every: 1m, keep: 1}, retries: 1",
            "checkpoint: {every: never, grace: 5s}, time_limit: 30s",
        ],
        "order" => &[
            "env: {}", "env: {}", "env: {}", "env: {}", "after_ok: [$job]", "after_any: [$job]",
            "array: 0-2", "array: 0-3%2", "array: 0-2%1, after_ok: [$job]",
        ],
        "range" => &[
            "gpus: 1..4", "gpus: 1..8", "gpus: 2..12", "gpus: 1..8, gpus_preferred: 3", "gpus: 1",
            "gpus: 2", "gpus: 3", "gpus: 4", "nodes: 1..3, gpus_per_node: 2",
            "nodes: 1..3, gpus_per_node: 2, run_on: first, resize: live",
            "nodes: 2..3, gpus_per_node: 1, run_on: first, resize: live",
        ],
        "rival" => &["cpus: 0", "cpus: 0", "priority: $number", "priority: $number", "$wish"],
        "saving" => &[
            "checkpoint: {}", "checkpoint: {every: never}", "checkpoint: {grace: 5s}",
            "checkpoint: {every: 1m}, time_limit: 2m", "retries: 1",
        ],
        "policy" => &[
            "goodput", "goodput", "goodput", "fifo", "elastic-fifo", "srjf", "elastic-srjf",
            "tiresias", "elastic-tiresias", "ffdl", "afs-l",
        ],
        "setting" => &[
            "", "", "min_run_factor=0", "min_run_factor=1", "node_settle=0s", "max_wait=1m",
            "scatter=$bool", "defragment=$bool", "tiresias_threshold=1m", "interval=0s",
        ],
        "tenant" => &["x", "y", "z"],
        "tree" => &[
            "x: {}, y: {}, z: {weight: 3}",
            "x: {guarantee: 6}, y: {guarantee: {h100: 4}}, z: {}",
            "x: {guarantee: 2.5, share_gpus: true}, y: {limit: 4, share_gpus: true}, z: {}",
            "p: {guarantee: 8, tenants: {x: {guarantee: 3}, y: {weight: 2}}}, z: {guarantee: 2}",
            "x: {limit: 6, tenants: {y: {guarantee: 4}}}, z: {max_running: 2, regions: [east]}",
        ],
        "part" => &[
            "gpus: 0.1", "gpus: 0.25", "gpus: 0.5", "gpus: 0.5, gpu_intensity: heavy", "gpus: 0.9",
            "gpu_memory: 30Gi", "mig: 1g.10gb", "mig: 3g.40gb",
        ],
        "mig" => &["", "mig=switch", "mig=switch", "mig=on", "mig=1g.10gb@1,2g.20gb@4"],
        "rule" => &["adaptive", "best-fit", "fgd"],
        "percent" => &["10", "90", "90"],
        "target" => &["", "force", "to=$node", "to=$node force"],
        "while" => &["5s", "10s", "35s"],
        "rank" => &["", "", "rank=0", "rank=1"],
        "exit" => &["", "", "finished", "code=1", "code=1", "fault=disk", "damaged=sum", "unstartable=no"],
        "entry" => &["e1", "e2", "e3", "../e"],
        "number" => &["1", "1", "2", "3"],
        "bool" => &["true", "false"],
        "action" => &["cancel", "suspend", "resume", "suspend-now", "resume", "ask-to-save"],
        "selection" => &["", "label=team=x", "key=k$number", "a b", "999 key=k$number"],
        "pause" => &["1ms", "2s", "10s", "30s", "6m"],
        "span" => &["0s", "1ms", "5s", "30s", "30s", "25h", "40d", "36500d"],
        "quirk" => &["slow-start", "slow-upload", "slow-upload", "failing-upload", "none"],
        "claim" => &[
            "progress: {step: $number}", "progress: {step: 9223372036854775807, total: 0}",
            "mark: {entry: $entry, saves_seen: 0}", "mark: {entry: $entry, saves_seen: $number}",
            "part: {save: $number, result: {failed: lies}}",
            "exit: {status: $status, stopped: $bool, finished: $bool, tail: x}",
            "exit: {status: $status, stopped: $bool, finished: $bool, tail: x}",
        ],
        "status" => &[
            "{code: 0}", "{code: -1}", "{signal: 2147483647}", "not_run", "{node_fault: x}",
            "{checkpoint_damaged: x}",
        ],
        other => panic!("${other} has no choices"),
    }
}

/// A command, and the draws that will fill it in. Which jobs there are is known only later.
type Sketch = (&'static str, [Index; 12]);

fn sketches(commands: &[(u32, &'static str)]) -> impl Strategy<Value = Vec<Sketch>> + use<> {
    let commands = commands.iter().map(|(weight, command)| (*weight, Just(*command)));
    let sketch = (prop::strategy::Union::new_weighted(commands.collect()), any::<[Index; 12]>());
    prop::collection::vec(sketch.no_shrink(), 0..60)
}

fn fill_in((command, draws): &Sketch, cluster: &Cluster) -> String {
    let (mut line, mut draws) = (command.to_string(), draws.iter());
    while let Some((before, rest)) = line.split_once('$') {
        let end = rest.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(rest.len());
        let draw = draws.next().expect("a command has few blanks");
        let job = |is_wanted: fn(&JobView) -> bool| {
            let jobs: Vec<_> = cluster.jobs().into_iter().filter(is_wanted).collect();
            if jobs.is_empty() { "1".into() } else { draw.get(&jobs).id.to_string() }
        };
        let choice = match &rest[..end] {
            "job" => job(|_| true),
            "running" => job(|job| job.attempts.last().is_some_and(|a| a.ended_at.is_none())),
            word => draw.get(choices(word)).to_string(),
        };
        line = format!("{before}{choice}{}", &rest[end..]);
    }
    line
}

/// Keeps the commands that were run, for the message of a failure.
struct Run {
    cluster: Cluster,
    script: Vec<String>,
}

impl Run {
    fn command(&mut self, line: String) {
        // A job can be named only by its own tenant.
        let named = line.split(' ').nth(1).and_then(|word| word.parse().ok());
        let owner = named.and_then(|id| self.cluster.state.tenant_of(JobId(id)));
        if let Some(owner) = owner.filter(|owner| **owner != self.cluster.tenant) {
            self.command(format!("tenant {owner}"));
        }
        self.script.push(line);
        // Many random commands are refused, and `step` checks that those leave no event.
        let _refusal = self.cluster.run(&self.script[self.script.len() - 1]);
    }

    fn play<'s>(&mut self, sketches: impl Iterator<Item = &'s Sketch>, cut: Index) {
        for sketch in sketches {
            let batches = self.cluster.log.len();
            fill_in(sketch, &self.cluster).split("; ").for_each(|line| self.command(line.into()));
            if self.cluster.log.len() > batches {
                checks::every_wait_is_explained_and_needed(&self.cluster);
            }
        }
        moves::replanning_comes_to_rest(&self.cluster);
        self.heal();
        checks::receipts_add_up(&self.cluster);
        let totals = self.cluster.state.totals();
        assert_eq!((totals.jobs.unfinished(), totals.gpus_used), (0, 0));
        assert!(self.cluster.jobs().iter().all(|job| job.state.is_finished()));
        assert!(self.cluster.agents.values().all(|agent| agent.members.is_empty()));
        checks::history_gives_the_live_state(&self.cluster, cut.index(self.cluster.log.len()));
    }

    /// Mends every node, adds room for any job, and lets all that runs finish.
    fn heal(&mut self) {
        for node in choices("node") {
            self.command(format!("quirk {node} none"));
            self.command(format!("rejoin {node}"));
            self.command(format!("uncordon {node}"));
        }
        self.command("tenants {}".into());
        self.command("nodes 3x16 model=h100,a100 rack=spare mig=switch".into());
        checks::every_wait_is_explained_and_needed(&self.cluster);
        for _ in 0..100 {
            let mut jobs = self.cluster.jobs();
            jobs.retain(|job| !job.state.is_finished() && job.tasks.is_none());
            if jobs.is_empty() {
                return;
            }
            for job in jobs {
                match job.state {
                    JobState::Suspended => self.command(format!("resume {}", job.id)),
                    JobState::Running => self.command(format!("exit {} finished", job.id)),
                    _ => {}
                }
            }
            self.command("leases-over".into());
            self.command("advance 10s".into());
        }
    }
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 16;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Fails with the script that was run.
fn check(opening: &[Sketch], sketches: &[Sketch], cut: Index) -> Result<(), TestCaseError> {
    let mut run = Run { cluster: Cluster::new(), script: Vec::new() };
    let play = AssertUnwindSafe(|| run.play(opening.iter().chain(sketches), cut));
    let outcome = panic::catch_unwind(play);
    prop_assert!(outcome.is_ok(), "this script fails:\n{}\n", run.script.join("\n"));
    Ok(())
}

/// These commands, in this order.
fn opening(commands: &[&'static str]) -> impl Strategy<Value = Vec<Sketch>> + use<> {
    let sketch = |command: &&'static str| (Just(*command), any::<[Index; 12]>());
    commands.iter().map(sketch).collect::<Vec<_>>().no_shrink()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn whatever_happens_the_state_stays_sound_and_every_job_can_finish(
        opening in opening(&["nodes 1x4 $hardware"; 3]),
        sketches in sketches(UPHEAVAL),
        cut in any::<Index>(),
    ) {
        check(&opening, &sketches, cut)?;
    }

    #[test]
    fn under_any_policy_moves_are_sound_and_come_to_an_end(
        opening in opening(&[
            "nodes 2x4",
            "nodes 1x4 $hardware",
            "policy $policy $setting",
            "trainer a curve=good steps=2000 save=2s",
            "trainer b curve=poor steps=150 save=8s start=3s",
        ]),
        sketches in sketches(CONTENTION),
        cut in any::<Index>(),
    ) {
        check(&opening, &sketches, cut)?;
    }

    #[test]
    fn tenants_keep_to_their_terms_and_evictions_come_to_an_end(
        opening in opening(&[
            "nodes 1x4",
            "nodes 1x4 $mig",
            "nodes 1x4 $hardware",
            "tenants {$tree}",
            "policy $policy $setting",
            "trainer a curve=good steps=2000 save=2s",
            "trainer b curve=poor steps=150 save=8s start=3s",
        ]),
        sketches in sketches(RIVALRY),
        cut in any::<Index>(),
    ) {
        check(&opening, &sketches, cut)?;
    }
}
