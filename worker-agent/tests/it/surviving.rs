//! What outlives what. Each test runs with a cgroup, and again with only a subreaper.

use std::path::PathBuf;
use std::time::Duration;

use godwit_events::units::Span;
use godwit_events::{ExitStatus, StopManner};
use rustix::process::Signal;

use crate::site::{Site, cgroup_of, eventually, is_alive, signal, stop};

crate::scenarios![
    daemons_die_with_the_command,
    a_killed_supervisor_leaves_nothing_running,
    term_to_the_supervisor_is_the_nodes_fault,
    stopping_all_jobs_is_the_nodes_fault,
    a_new_agent_neither_starts_nor_signals_again,
    a_deadline_holds_with_no_agent,
    a_gpu_is_not_reused_while_a_dropped_job_holds_it,
];

/// A job that has run off in every direction.
struct Sprawl {
    supervisor: i32,
    pids: Vec<i32>,
    cgroup: Option<PathBuf>,
}

impl Sprawl {
    async fn start(site: &mut Site) -> Self {
        let script = "cd $SITE; echo $PPID > supervisor; echo $$ >> pids
            (setsid sh -c 'trap \"\" TERM; echo $$ >> pids; exec sleep 600' &)
            env -i /bin/sleep 600 & echo $! >> pids
            trap 'exit 0' TERM; echo > ready; until [ -e go ]; do sleep 0.01; done";
        site.start(script, "").await;
        site.lines("ready", 1).await;
        let (pids, supervisor) = (site.pids("pids", 3).await, site.pids("supervisor", 1).await[0]);
        let cgroup = cgroup_of(pids[0]).filter(|job| Some(job) != cgroup_of("self").as_ref());
        assert_eq!(cgroup.is_some(), site.cgroups);
        Self { supervisor, pids, cgroup }
    }

    fn assert_gone(&self) {
        assert!(!self.pids.iter().any(|pid| is_alive(*pid)));
        assert!(!self.cgroup.as_ref().is_some_and(|cgroup| cgroup.exists()));
    }

    async fn assert_ended_by_the_node(&self, site: &mut Site) {
        let status = site.exit().await.status;
        assert!(matches!(status, ExitStatus::NodeFault(_)), "{status}");
        self.assert_gone();
    }
}

async fn daemons_die_with_the_command(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    site.touch("go");
    assert_eq!(site.exit().await.status, ExitStatus::Code(0));
    job.assert_gone();
}

async fn a_killed_supervisor_leaves_nothing_running(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    signal(job.supervisor, Signal::KILL);
    job.assert_ended_by_the_node(&mut site).await;
}

async fn term_to_the_supervisor_is_the_nodes_fault(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    signal(job.supervisor, Signal::TERM);
    job.assert_ended_by_the_node(&mut site).await;
}

async fn stopping_all_jobs_is_the_nodes_fault(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    site.agent = None;
    godwit_worker_agent::stop_jobs(&site.path("data"), Duration::from_secs(30)).unwrap();
    job.assert_gone();
    site.restart_agent().await;
    job.assert_ended_by_the_node(&mut site).await;
}

async fn a_new_agent_neither_starts_nor_signals_again(mut site: Site) {
    let script = "trap 'echo told; echo > $SITE/told' USR1; echo started; echo > $SITE/ready
        until [ -e $SITE/go ]; do sleep 0.01; done; exit 4";
    site.start(script, "checkpoint: {signal: USR1}").await;
    site.lines("ready", 1).await;
    site.restart_agent().await;
    site.amend(|member| member.stop = stop(StopManner::Save, Span::from_secs(3600))).await;
    site.lines("told", 1).await;
    site.restart_agent().await;
    site.member(|member| member.started.then_some(())).await;
    site.touch("go");
    let exit = site.exit().await;
    assert_eq!((&exit.status, exit.stopped), (&ExitStatus::Code(4), true));
    site.restart_agent().await;
    assert_eq!(site.exit().await, exit);
    assert_eq!(site.stored_output().await, ("started\ntold\n".into(), true));
}

async fn a_deadline_holds_with_no_agent(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    site.amend(|member| member.stop = stop(StopManner::Save, Span::from_secs(1))).await;
    let folder = std::fs::read_dir(site.path("data/attempts")).unwrap().next().unwrap().unwrap();
    let stop_file = folder.path().join("control/stop");
    eventually("the stop file", async || stop_file.exists().then_some(())).await;
    site.agent = None;
    eventually("the deadline", async || (!is_alive(job.supervisor)).then_some(())).await;
    job.assert_gone();
    site.restart_agent().await;
    assert_eq!(site.exit().await.status, ExitStatus::Signal(9));
}

async fn a_gpu_is_not_reused_while_a_dropped_job_holds_it(mut site: Site) {
    let job = Sprawl::start(&mut site).await;
    // While its supervisor is frozen, the old job lives on.
    signal(job.supervisor, Signal::STOP);
    site.set.assignments.clear();
    site.add(2, "for pid in $(cat $SITE/pids); do kill -0 $pid && exit 1; done; exit 0", "");
    site.add(3, "true", "").gpus = vec!["GPU-b".into()];
    site.send().await;
    site.exit().await;
    site.set.assignments.pop();
    site.send().await;
    let started_early = site.member(Some).await.started;
    signal(job.supervisor, Signal::CONT);
    assert!(!started_early);
    assert_eq!(site.exit().await.status, ExitStatus::Code(0));
}
