//! Stop orders: who is told, how often, and what happens at the deadline.

use std::fs;

use godwit_events::StopManner::{Save, Terminate};
use godwit_events::units::Span;
use godwit_events::{Digest, ExitStatus};

use crate::site::{Site, eventually, is_alive, stop};

crate::scenarios![
    each_rank_is_signalled_once_and_no_launcher_or_loader,
    a_script_that_traps_the_signal_gets_it,
    a_deadline_can_come_forward_and_ends_a_job_that_will_not,
    terminate_reaches_every_process,
    a_program_keeps_its_grace_when_its_wrapper_dies_of_term,
    a_rank_keeps_its_grace_when_its_launcher_leaves_but_no_daemon_does,
    a_program_that_outlasts_its_wrapper_is_killed_at_the_deadline,
    a_stop_after_the_exit_does_not_count,
    a_stop_during_set_up_runs_nothing,
    a_member_with_nothing_to_run_waits_for_the_stop,
];

const HOUR: Span = Span::from_secs(3600);

async fn each_rank_is_signalled_once_and_no_launcher_or_loader(mut site: Site) {
    let part = r#"trap "echo $1 >> $SITE/told" USR1
        case $1 in
          launcher) for rank in 0 1; do LOCAL_RANK=$rank sh $0 rank & done;;
          rank) sh $0 loader & ;;
        esac
        echo >> $SITE/ready
        until [ -e $SITE/go ]; do sleep 0.01; done; wait"#;
    fs::write(site.path("part.sh"), part).unwrap();
    site.start("sh $SITE/part.sh launcher; exit $?", "checkpoint: {signal: USR1}").await;
    site.lines("ready", 5).await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    site.lines("told", 2).await;
    site.amend(|member| member.stop = stop(Save, Span::from_secs(1800))).await;
    site.member(Some).await;
    site.touch("go");
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.stopped), (ExitStatus::Code(0), true));
    assert_eq!(site.lines("told", 2).await, ["rank", "rank"]);
}

async fn a_script_that_traps_the_signal_gets_it(mut site: Site) {
    let script = "cd $GODWIT_CONTROL_DIR; trap 'cat stop; touch finished; exit 0' TERM
        echo > $SITE/ready; while :; do sleep 0.01; done";
    site.start(script, "checkpoint: {signal: TERM}").await;
    site.lines("ready", 1).await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.stopped, exit.finished), (ExitStatus::Code(0), true, true));
    let notice: serde_json::Value = serde_json::from_str(&site.stored_output().await.0).unwrap();
    assert_eq!(notice["reason"], "notice");
    assert!((3500..=3600).contains(&notice["seconds_left"].as_u64().unwrap()), "{notice}");
}

async fn a_deadline_can_come_forward_and_ends_a_job_that_will_not(mut site: Site) {
    let script = "until [ -e $GODWIT_CONTROL_DIR/stop ]; do sleep 0.01; done
        echo > $SITE/told; exec sleep 600";
    site.start(script, "checkpoint: true").await;
    site.member(|member| member.started.then_some(())).await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    site.lines("told", 1).await;
    site.amend(|member| member.stop = stop(Save, Span::from_millis(50))).await;
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.stopped), (ExitStatus::Signal(9), true));
}

async fn terminate_reaches_every_process(mut site: Site) {
    let script = r#"trap : TERM
        setsid sh -c 'trap "exit 7" TERM; echo > $SITE/ready; while :; do sleep 0.01; done'"#;
    site.start(script, "").await;
    site.lines("ready", 1).await;
    site.amend(|member| member.stop = stop(Terminate, HOUR)).await;
    assert_eq!(site.exit().await.status, ExitStatus::Code(7));
}

/// Starts a script that runs `slow.sh`, which after TERM takes until `go` to finish.
async fn start_with_slow_program(site: &mut Site, script: &str, more: &str) {
    let slow = r#"wind_down() {
            echo > $SITE/told
            until [ -e $SITE/go ]; do sleep 0.01; done
            echo wound down; exit
        }
        trap wind_down TERM; echo >> $SITE/ready; while :; do sleep 0.01; done"#;
    fs::write(site.path("slow.sh"), slow).unwrap();
    site.start(&format!("cd $SITE; echo $$ > first; {script}"), more).await;
}

async fn assert_it_winds_down_alone(site: &mut Site, status: ExitStatus) {
    let first = site.pids("first", 1).await[0];
    eventually("the first process to go", async || (!is_alive(first)).then_some(())).await;
    site.touch("go");
    assert_eq!(site.exit().await.status, status);
    assert_eq!(site.stored_stdout().await, "wound down\n");
}

async fn a_program_keeps_its_grace_when_its_wrapper_dies_of_term(mut site: Site) {
    start_with_slow_program(&mut site, "sh slow.sh; echo unreached", "").await;
    site.lines("ready", 1).await;
    site.amend(|member| member.stop = stop(Terminate, HOUR)).await;
    assert_it_winds_down_alone(&mut site, ExitStatus::Signal(15)).await;
}

async fn a_rank_keeps_its_grace_when_its_launcher_leaves_but_no_daemon_does(mut site: Site) {
    let script = r#"daemon='echo >> ready; while :; do sleep 0.01; done'
        LOCAL_RANK=0 sh -c "trap '' TERM; $daemon" &
        (LOCAL_RANK=1 sh -c "trap : TERM; $daemon" &)
        echo >> ready
        LOCAL_RANK=2 sh slow.sh &
        until [ -e told ]; do sleep 0.01; done; exit 3"#;
    start_with_slow_program(&mut site, script, "checkpoint: {signal: TERM}").await;
    site.lines("ready", 4).await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    assert_it_winds_down_alone(&mut site, ExitStatus::Code(3)).await;
}

async fn a_program_that_outlasts_its_wrapper_is_killed_at_the_deadline(mut site: Site) {
    start_with_slow_program(&mut site, "sh slow.sh; echo unreached", "").await;
    site.lines("ready", 1).await;
    site.amend(|member| member.stop = stop(Terminate, HOUR)).await;
    site.lines("told", 1).await;
    let wrapper = site.pids("first", 1).await[0];
    eventually("the wrapper to go", async || (!is_alive(wrapper)).then_some(())).await;
    site.amend(|member| member.stop = stop(Terminate, Span::ZERO)).await;
    assert_eq!(site.exit().await.status, ExitStatus::Signal(15));
    assert!(site.stored_output().await.0.contains("did not stop by its deadline"));
}

async fn a_stop_after_the_exit_does_not_count(mut site: Site) {
    site.start("true", "checkpoint: true").await;
    site.exit().await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    assert!(!site.exit().await.stopped);
}

async fn a_stop_during_set_up_runs_nothing(mut site: Site) {
    site.report(Some).await;
    // As with a lost mount, the store now fails, and the unpacking is retried for ever.
    fs::remove_dir_all(site.path("store")).unwrap();
    site.add(1, "touch $SITE/ran", "").workdir = Some(Digest([1; 32]));
    site.send().await;
    site.member(Some).await;
    site.amend(|member| member.stop = stop(Save, HOUR)).await;
    let exit = site.exit().await;
    assert_eq!((exit.status, exit.stopped), (ExitStatus::NotRun, true));
    assert!(!site.path("ran").exists());
}

async fn a_member_with_nothing_to_run_waits_for_the_stop(mut site: Site) {
    site.add(1, "touch $SITE/ran", "run_on: first").rank = 1;
    site.send().await;
    site.member(|member| member.started.then_some(())).await;
    site.amend(|member| member.started = true).await;
    site.restart_agent().await;
    assert_eq!(site.member(|member| member.started.then_some(member.exit)).await, None);
    site.amend(|member| member.stop = stop(Terminate, HOUR)).await;
    assert_eq!(site.exit().await.status, ExitStatus::NotRun);
    eventually("the log's end", async || site.stored_output().await.1.then_some(())).await;
    assert!(!site.path("ran").exists());
}
