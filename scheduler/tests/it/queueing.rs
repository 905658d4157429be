//! Behaviour of the queue that takes too many steps for a script.

use godwit_events::api::{JobState, JobView};
use godwit_events::units::Span;

use crate::cluster::{Cluster, START};

impl Cluster {
    pub(crate) fn must(&mut self, line: &str) {
        self.run(line).unwrap();
    }

    pub(crate) fn view(&self, name: &str) -> JobView {
        let id = self.state.resolve(&self.tenant, &name.parse().unwrap()).unwrap();
        self.state.job_view(id, self.now).unwrap()
    }
}

#[test]
fn two_gangs_that_each_need_the_whole_cluster_run_in_turn() {
    let mut cluster = Cluster::new();
    cluster.must("nodes 4x8");
    for _ in 0..100 {
        cluster.must("submit first {gpus: 32}");
        cluster.must("submit second {gpus: 32}");
        assert_eq!(cluster.view("first").attempts[0].gpus, 32);
        assert_eq!(cluster.view("second").attempts, []);
        cluster.must("exit first");
        assert_eq!(cluster.view("second").attempts[0].gpus, 32);
        cluster.must("exit second");
        assert_eq!(cluster.state.totals().jobs.succeeded, 2);
        assert_eq!(cluster.state.totals().gpus_used, 0);
        cluster.must("advance 24h");
        cluster.must("forget");
    }
}

/// On two nodes of eight, a one-GPU job that runs for 60 s arrives every 3 s, which is more than
/// they can serve. Returns how long a 16-GPU job waits once no earlier job does.
fn wait_at_the_head(small: &str) -> Span {
    let mut cluster = Cluster::new();
    cluster.must("nodes 2x8");
    let mut at_head = None;
    for tick in 0..100 {
        if tick == 24 {
            cluster.must("submit large {gpus: 16}");
        }
        cluster.must(&format!("submit small {small}"));
        cluster.must("advance 3s");
        for job in cluster.jobs() {
            if job.state == JobState::Running && job.running_s >= 60.0 {
                cluster.must(&format!("exit {} finished", job.id));
            }
        }
        let jobs = cluster.jobs();
        let Some(large) = jobs.iter().position(|job| job.name == "large") else { continue };
        if jobs[..large].iter().all(|job| job.started_at.is_some()) {
            at_head.get_or_insert(cluster.now);
        }
        if let Some(started) = jobs[large].started_at {
            assert!(jobs[large + 1..].iter().any(|job| job.state == JobState::Pending));
            return started.since(at_head.unwrap());
        }
    }
    panic!("the large job starved");
}

#[test]
fn a_stream_of_small_jobs_delays_a_large_one_by_one_time_limit() {
    assert_eq!(wait_at_the_head("{time_limit: 60s}"), Span::from_secs(60));
}

#[test]
fn a_stream_of_small_jobs_without_limits_cannot_starve_a_large_one() {
    assert_eq!(wait_at_the_head("{}"), Span::from_secs(60));
}

/// Submits `stream` every 20 s, which is more than the nodes can serve, and `large` after a
/// minute. Returns when that one first started.
fn start_against_a_stream(cluster: &mut Cluster, stream: &str, large: &str) -> Span {
    for tick in 0..40 {
        if tick == 3 {
            cluster.must(&format!("submit large {large}"));
        }
        cluster.must(&format!("submit stream {stream}"));
        cluster.must("run 20s");
        if let Some(started) = (tick >= 3).then(|| cluster.view("large").started_at).flatten() {
            assert!(cluster.state.totals().jobs.pending > 0, "the stream had run dry");
            return started.since(START);
        }
    }
    panic!("the large job starved");
}

#[test]
fn elastic_jobs_that_keep_arriving_cannot_starve_a_large_one() {
    let mut cluster = Cluster::new();
    cluster.must("nodes 2x4");
    cluster.must("trainer stream curve=good steps=200 save=2s");
    let stream = "{gpus: 1..4, checkpoint: {every: never}}";
    let started = start_against_a_stream(&mut cluster, stream, "{gpus: 8}");
    // The three jobs before it need 200 s each at the very worst.
    assert!(started <= Span::from_secs(260), "{started}");
}

/// A cluster in which a job known to need this many seconds has just started against short ones.
fn long_job_against_a_stream(length: u64) -> (Cluster, Span) {
    let mut cluster = Cluster::new();
    cluster.must("nodes 1x1");
    cluster.must("policy goodput max_wait=4m restart_cost=2s");
    cluster.must("trainer stream curve=linear steps=30 save=1s");
    cluster.must(&format!("trainer large curve=linear steps={length} save=1s"));
    // An earlier job of its kind shows that it is long.
    cluster.must("submit large {}");
    cluster.must("run 20s");
    cluster.must("cancel large");
    let savable = "{checkpoint: {every: never}}";
    let started = start_against_a_stream(&mut cluster, savable, savable);
    (cluster, started)
}

#[test]
fn short_jobs_pass_a_long_one_only_until_it_is_overdue() {
    let (mut cluster, started) = long_job_against_a_stream(200);
    let overdue = Span::from_secs(20 + 60 + 240);
    assert!(overdue <= started && started <= overdue + Span::from_secs(15), "{started}");

    // It keeps the GPU for a quarter of `max_wait`, and then the short jobs have it again.
    cluster.must("run 90s");
    let turn = &cluster.view("large").attempts[0];
    assert_eq!(turn.ended_at.unwrap().since(turn.placed_at).0 / 10_000, 6);
}

#[test]
fn a_job_longer_than_max_wait_is_overdue_once_it_has_waited_its_own_length() {
    let (_, started) = long_job_against_a_stream(360);
    let overdue = Span::from_secs(20 + 60 + 360);
    assert!(overdue <= started && started <= overdue + Span::from_secs(15), "{started}");
}
