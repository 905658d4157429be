//! What a job plants in its folders leads the agent nowhere. Each test runs with walls, and again
//! with jobs that run as the agent.

use std::fs;
use std::os::unix::fs::symlink;

use godwit_events::agent::PartResult;
use godwit_events::units::Span;
use godwit_events::{ExitStatus, StopManner};

use crate::checkpoints::{SAVE, commit, upload};
use crate::site::{Site, eventually, stop};
use crate::walls::assert_cannot_start;

crate::scenarios![
    control_files_are_not_written_or_read_through_links,
    a_link_is_no_entry_and_no_way_to_a_marker,
    an_entry_that_becomes_a_link_is_neither_stored_nor_deleted,
    clearing_up_follows_no_link,
    a_link_under_a_shared_path_is_refused,
    earlier_attempts_are_not_discarded_through_a_link,
];

/// A complete entry that anyone may read and delete, so only the agent's care protects it.
fn make_outside(site: &Site) {
    let script = "umask 0; mkdir -p outside/old; echo theirs > outside/old/state
        touch -d 2001-01-01 outside/old/DONE outside/old/state outside/old";
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", script]).current_dir(site.path("")).status().unwrap().success());
}

fn assert_outside_is_intact(site: &Site) {
    assert_eq!(fs::read_dir(site.path("outside")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(site.path("outside/old/state")).unwrap(), "theirs\n");
}

async fn control_files_are_not_written_or_read_through_links(mut site: Site) {
    make_outside(&site);
    let script = r#"cd $GODWIT_CONTROL_DIR; echo '{"step": 5}' > $SITE/steps
        ln -s $SITE/outside/made save; ln -s $SITE/outside/old/state stop
        ln -s $SITE/steps progress; echo > $SITE/ready
        while [ -L stop ]; do sleep 0.01; done; grep -c deadline stop"#;
    site.start(script, "checkpoint: true").await;
    site.lines("ready", 1).await;
    let order = stop(StopManner::Save, Span::from_secs(3600));
    site.amend(|member| (member.save_requests, member.stop) = (1, order)).await;
    assert_eq!(site.member(|member| member.exit.map(|_| member.progress)).await, None);
    assert_eq!(site.stored_stdout().await, "1\n");
    assert_outside_is_intact(&site);
}

async fn a_link_is_no_entry_and_no_way_to_a_marker(mut site: Site) {
    make_outside(&site);
    let script = "cd $GODWIT_CHECKPOINT_DIR; mkdir a; ln -s $SITE/outside/old a/old
        ln -s $SITE/outside b";
    site.start(script, "checkpoint: {complete: old/DONE}").await;
    let (exit, mark) = site.member(|member| Some((member.exit?, member.mark))).await;
    assert_eq!((exit.status, mark), (ExitStatus::Code(0), None));
}

async fn an_entry_that_becomes_a_link_is_neither_stored_nor_deleted(mut site: Site) {
    make_outside(&site);
    let script = format!("{SAVE} ln -s $SITE/outside/old a; save b; await go; save c; await end");
    site.start(&script, "").await;
    site.member(|member| member.mark).await;
    assert!(matches!(upload(&mut site, "a").await.1, PartResult::Failed(_)));
    site.amend(|member| member.upload = None).await;
    commit(&mut site).await;
    site.touch("go");
    commit(&mut site).await;
    let entries = std::path::PathBuf::from(site.lines("entries", 1).await.remove(0));
    eventually("b to go", async || (!entries.join("b").exists()).then_some(())).await;
    assert_outside_is_intact(&site);
}

async fn clearing_up_follows_no_link(mut site: Site) {
    make_outside(&site);
    // Only a job that runs as the agent can replace the last two.
    let script = "mkdir a; ln -s $SITE/outside a/link; mkfifo fifo; chmod 0 a
        for own in $GODWIT_CHECKPOINT_DIR $GODWIT_CONTROL_DIR; do
            rmdir $own && ln -s $SITE/outside $own
        done; true";
    site.start(script, "").await;
    site.exit().await;
    site.amend(|member| member.save_requests = 1).await;
    upload(&mut site, "absent").await;
    assert_eq!(site.member(Some).await.mark, None);
    site.set.assignments.clear();
    site.send().await;
    let left = || fs::read_dir(site.path("data/attempts")).unwrap().count();
    eventually("clean-up", async || (left() == 0).then_some(())).await;
    assert_outside_is_intact(&site);
}

async fn a_link_under_a_shared_path_is_refused(mut site: Site) {
    make_outside(&site);
    fs::create_dir(site.path("shared")).unwrap();
    symlink(site.path("outside"), site.path("shared/1")).unwrap();
    site.add(1, "true", &format!("checkpoint: {{path: {:?}}}", site.path("shared")));
    assert_cannot_start(&mut site, "a link or a file").await;
    assert_outside_is_intact(&site);
}

async fn earlier_attempts_are_not_discarded_through_a_link(mut site: Site) {
    make_outside(&site);
    let script =
        format!("{SAVE} ln -s $SITE/outside ../1; mkdir ../2; save ../2/spent; save a; await end");
    let terms = format!("checkpoint: {{keep: 1, path: {:?}}}", site.path("shared"));
    site.add(1, &script, &terms).attempt.number = 3;
    site.send().await;
    commit(&mut site).await;
    let spent = site.path("shared/1/2/spent");
    eventually("the spent entry to go", async || (!spent.exists()).then_some(())).await;
    assert_outside_is_intact(&site);
}
