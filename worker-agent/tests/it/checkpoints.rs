//! Entries, from marker to store and back.

use std::path::PathBuf;

use godwit_events::agent::{Assignment, PartResult, Upload};
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::{Checkpoint, CheckpointId, Digest, ExitStatus, StopManner, Timestamp};

use crate::site::{Site, eventually, stop};

crate::scenarios![
    the_manuals_example_saves_stops_and_resumes,
    a_last_entry_is_reported_with_the_exit_and_stored_after_it,
    a_damaged_checkpoint_is_never_resumed_from,
    a_failed_save_is_explained_and_not_offered_again,
    old_entries_are_deleted_after_a_commit,
    entries_on_a_shared_path_stay_there,
    a_shared_path_that_another_cluster_used_is_refused,
];

pub(crate) const SAVE: &str =
    "echo $GODWIT_CHECKPOINT_DIR > $SITE/entries; cd $GODWIT_CHECKPOINT_DIR
    save() { mkdir $1; echo $1 > $1/state; touch $1/DONE; }
    await() { until [ -e $SITE/$1 ]; do sleep 0.01; done; }\n";

pub(crate) async fn upload(site: &mut Site, entry: &str) -> (u32, PartResult) {
    let save = site.set.assignments.last().unwrap().saves_started + 1;
    let upload = Some(Upload { save, entry: entry.into(), store: None });
    site.amend(|member| (member.saves_started, member.upload) = (save, upload)).await;
    (save, site.member(|member| member.part.filter(|part| part.save == save)).await.result)
}

/// Takes the next mark through to a commit, and keeps only that.
pub(crate) async fn commit(site: &mut Site) -> Checkpoint {
    let mark = site.member(|member| member.mark).await;
    let (save, result) = upload(site, &mark.entry).await;
    let PartResult::Uploaded(part) = result else { panic!("{result:?}") };
    site.amend(|member| (member.upload, member.kept_entries) = (None, vec![mark.entry.clone()]))
        .await;
    let (id, taken_at) = (CheckpointId { attempt: 1, save }, Timestamp(0));
    Checkpoint {
        id,
        epoch: 1,
        entry: mark.entry,
        step: mark.step,
        taken_at,
        parts: vec![part],
        origin: None,
        stores: Vec::new(),
    }
}

/// Replaces the attempt with a second, which prints what it was given.
pub(crate) async fn resume(site: &mut Site, from: Checkpoint) -> (ExitStatus, String) {
    let before = site.set.assignments.pop().unwrap();
    let path = before.spec.checkpoint.as_ref().and_then(|terms| terms.path.as_ref());
    let terms = path.map(|path| format!("checkpoint: {{path: {path:?}}}")).unwrap_or_default();
    let script =
        "basename $GODWIT_RESUME_FROM; ls $GODWIT_CHECKPOINT_DIR; cat $GODWIT_RESUME_FROM/*";
    let Assignment { attempt, resume, .. } = site.add(1, script, &terms);
    (attempt.number, *resume) = (2, Some(from));
    site.send().await;
    (site.exit().await.status, site.stored_output().await.0)
}

async fn entries(site: &Site) -> PathBuf {
    site.lines("entries", 1).await.remove(0).into()
}

async fn the_manuals_example_saves_stops_and_resumes(mut site: Site) {
    let manual = include_str!("../../../docs/checkpoints.md");
    let example = manual.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    site.add(1, "true", "").spec = JobSpec::parse(example.as_bytes()).unwrap().into();
    site.amend(|member| member.save_requests = 1).await;
    let first = commit(&mut site).await;
    assert_eq!(site.member(|member| member.progress).await.total, Some(600));
    let step = first.step.unwrap();
    site.member(|member| member.progress.filter(|progress| progress.step > step)).await;
    site.amend(|member| member.stop = stop(StopManner::Save, Span::from_secs(3600))).await;
    assert!(site.exit().await.stopped);
    let last = commit(&mut site).await;
    let step = last.entry.strip_prefix("step-").unwrap().to_owned();
    assert_ne!(last.entry, first.entry);
    assert_eq!(resume(&mut site, last).await.1, format!("step-{step}\n{step}\n"));
}

async fn a_last_entry_is_reported_with_the_exit_and_stored_after_it(mut site: Site) {
    site.start(&format!("{SAVE} save s9; save s10; mkdir s11"), "").await;
    let mark = site.member(|member| member.exit.map(|_| member.mark)).await;
    assert_eq!(mark.unwrap().entry, "s10");
    let checkpoint = commit(&mut site).await;
    site.restart_agent().await;
    assert_eq!(site.member(|member| member.exit.map(|_| member.mark)).await, None);
    assert_eq!(resume(&mut site, checkpoint).await, (ExitStatus::Code(0), "s10\ns10\n".into()));
}

async fn a_damaged_checkpoint_is_never_resumed_from(mut site: Site) {
    site.start(&format!("{SAVE} save a"), "").await;
    let mut checkpoint = commit(&mut site).await;
    checkpoint.parts[0].manifest = Digest([0; 32]);
    let (status, output) = resume(&mut site, checkpoint).await;
    assert!(matches!(status, ExitStatus::CheckpointDamaged(_)), "{status}");
    assert!(output.contains("checksum"), "{output}");
}

async fn a_failed_save_is_explained_and_not_offered_again(mut site: Site) {
    let script = format!("{SAVE} save a; await one; rm -r a; echo > $SITE/removed; await two");
    site.start(&script, "").await;
    site.member(|member| member.mark).await;
    site.touch("one");
    site.lines("removed", 1).await;
    assert!(matches!(upload(&mut site, "a").await.1, PartResult::Failed(_)));
    site.amend(|member| member.upload = None).await;
    let noted = async || site.stored_output().await.0.contains("was not saved").then_some(());
    eventually("a note", noted).await;
    site.touch("two");
    assert_eq!(site.member(|member| member.exit.map(|_| member.mark)).await, None);
}

async fn old_entries_are_deleted_after_a_commit(mut site: Site) {
    site.start(&format!("{SAVE} save a; await go; mkdir unfinished; save b; await end"), "").await;
    commit(&mut site).await;
    site.touch("go");
    assert_eq!(commit(&mut site).await.entry, "b");
    let entries = entries(&site).await;
    eventually("a to go", async || (!entries.join("a").exists()).then_some(())).await;
    assert!(entries.join("b/DONE").exists() && entries.join("unfinished").exists());
}

async fn entries_on_a_shared_path_stay_there(mut site: Site) {
    let shared = site.path("shared");
    site.start(&format!("{SAVE} save a"), &format!("checkpoint: {{path: {shared:?}}}")).await;
    let checkpoint = commit(&mut site).await;
    assert_eq!(entries(&site).await, shared.join("1/1"));
    assert_eq!(resume(&mut site, checkpoint).await, (ExitStatus::Code(0), "a\na\n".into()));
    assert!(shared.join("1/1/a/state").exists());
}

async fn a_shared_path_that_another_cluster_used_is_refused(mut site: Site) {
    let terms = format!("checkpoint: {{path: {:?}}}", site.path("shared"));
    site.start(&format!("{SAVE} save a"), &terms).await;
    commit(&mut site).await;

    let mut other = Site::new(false).await;
    other.start("true", &terms).await;
    let (status, mark) = other.member(|member| Some((member.exit?.status, member.mark))).await;
    assert!(matches!(&status, ExitStatus::CannotStart(why) if why.contains("another cluster")));
    assert_eq!(mark, None);
}
