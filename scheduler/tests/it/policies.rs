//! Policies in a live cluster, where it takes too many steps for a script.

use godwit_events::policy::PolicyName;

use crate::cluster::Cluster;

#[test]
fn under_every_policy_nothing_moves_when_nothing_has_changed() {
    for policy in PolicyName::ALL {
        let mut cluster = Cluster::new();
        cluster.must("nodes 2x4");
        cluster.must("nodes 1x8");
        cluster.must(&format!("policy {policy} tiresias_threshold=24h"));
        let jobs = [("a", "good", "1..8"), ("b", "poor", "2..6"), ("c", "linear", "1..4")];
        for (name, curve, gpus) in jobs.into_iter().chain([("d", "good", "2")]) {
            cluster.must(&format!("trainer {name} curve={curve} steps=1000000 save=2s"));
            cluster.must(&format!("submit {name} {{gpus: {gpus}, checkpoint: {{every: never}}}}"));
        }
        cluster.must("run 3m");
        let attempts = |cluster: &Cluster| -> Vec<usize> {
            assert_eq!(cluster.state.totals().jobs.running, 4, "{policy}");
            cluster.jobs().iter().map(|job| job.attempts.len()).collect()
        };
        let settled = attempts(&cluster);
        cluster.must("run 5m");
        assert_eq!(attempts(&cluster), settled, "{policy}");
    }
}

/// The sizes that jobs settle at on eight GPUs, once earlier jobs of their kinds have run at
/// every size. Each is given by its trainer and its sizes.
fn sizes_once_learned(policy: &str, jobs: &[(&str, &str)]) -> Vec<u32> {
    let mut cluster = Cluster::new();
    cluster.must("nodes 1x8");
    let jobs = || ["a", "b", "c"].into_iter().zip(jobs);
    for (name, (program, _)) in jobs() {
        cluster.must(&format!("trainer {name} {program}"));
        for gpus in 1..=8 {
            cluster.must(&format!("submit {name} {{gpus: {gpus}}}"));
            cluster.must("run 40s");
            cluster.must(&format!("cancel {name}"));
        }
    }
    cluster.must(&format!("policy {policy}"));
    for (name, (_, sizes)) in jobs() {
        cluster.must(&format!("submit {name} {{{sizes}, checkpoint: {{every: never}}}}"));
    }
    cluster.must("run 2m");
    jobs().map(|(name, _)| cluster.view(name).attempts.last().unwrap().gpus).collect()
}

#[test]
fn elastic_tiresias_gives_spare_gpus_where_they_gain_most() {
    let sizes = "gpus: 1..8, gpus_preferred: 2";
    let jobs = [("curve=good", sizes), ("curve=poor", sizes)];
    assert_eq!(sizes_once_learned("elastic-tiresias", &jobs), [6, 2]);
}

#[test]
fn ffdl_finds_the_greatest_sum_of_speed_ups() {
    let jobs = [
        ("curve=good", "gpus: 1..8"),
        ("curve=poor", "gpus: 1..8"),
        ("curve=linear", "gpus: 1..3"),
    ];
    assert_eq!(sizes_once_learned("ffdl", &jobs), [4, 1, 3]);
}

#[test]
fn afs_l_weighs_a_short_jobs_gain_against_a_long_ones() {
    let jobs =
        [("curve=poor steps=1000000", "gpus: 1..8"), ("curve=good steps=8000000", "gpus: 1..8")];
    assert_eq!(sizes_once_learned("afs-l", &jobs), [3, 5]);
}
