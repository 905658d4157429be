//! The presets and the callbacks, each with its real library and its example.

use godwit_events::api::JobView;
use serde_json::{Value, json};

use super::{Torch, output, steps, succeeds, trains};
use crate::cluster::Cluster;

const TOTAL: u64 = 300;

/// Reclaims an example's first node after `step`. Gives the job and the output of both attempts.
fn reclaim(torch: &Torch, file: &str, keys: Value, step: u64) -> (JobView, [String; 2]) {
    let cluster = Cluster::start("--nodes 3 --gpus 1");
    let job = torch.submit_example(&cluster, file, 0.4, keys);
    let nodes = trains(&cluster, &job, 1, step);
    cluster.open_gate("hurry");
    cluster.ok(&["node", "preempt", &nodes[0], "--in", "10m"]);
    cluster.job_until(&job, "moves", |job| job.attempts.len() > 1);
    let done = succeeds(&cluster, &job);
    assert_eq!((done.attempts.len(), done.failures), (2, 0));
    (done, [1, 2].map(|attempt| output(&cluster, &job, attempt)))
}

#[track_caller]
fn assert_each_step_ran_once(outputs: &[String; 2]) {
    assert_eq!(steps(&outputs.concat()), Vec::from_iter(1..=TOTAL));
}

/// The second attempt began after a step that the first had done, and printed the same for any
/// step that it did again.
#[track_caller]
fn assert_resumed(outputs: &[String; 2]) -> u64 {
    let [before, after] = outputs.each_ref().map(|output| steps(output));
    assert!(before.contains(&(after[0] - 1)), "{before:?} and then {after:?}");
    assert_eq!(after, Vec::from_iter(after[0]..=TOTAL));
    for again in after.iter().filter(|step| before.contains(step)) {
        assert_eq!(line_of(&outputs[0], *again), line_of(&outputs[1], *again));
    }
    after[0] - 1
}

fn line_of(output: &str, step: u64) -> &str {
    output.lines().find(|line| line.starts_with(&format!("step {step}:"))).unwrap()
}

#[test]
fn an_unchanged_hugging_face_script_saves_on_a_notice_and_ends_with_the_same_weights() {
    let Some((torch, _turn)) = Torch::in_turn() else { return };
    let (_, outputs) = reclaim(&torch, "huggingface.yaml", json!({}), 1);
    // It has no periodic save this early, and may take one more step after the signal's.
    assert!(assert_resumed(&outputs) + 1 >= *steps(&outputs[0]).last().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let alone = torch.undisturbed(folder.path(), "train_huggingface.py");
    assert_eq!(line_of(&outputs[1], TOTAL), line_of(&alone, TOTAL));
}

#[test]
fn lightnings_single_files_are_stored_while_it_rotates_them() {
    let Some((torch, _turn)) = Torch::in_turn() else { return };
    let (job, outputs) = reclaim(&torch, "lightning.yaml", json!({}), 11);
    assert_each_step_ran_once(&outputs);
    assert!(job.attempts[1].resumed_from.unwrap().save > 1, "{job:#?}");
}

#[test]
fn a_distributed_checkpoint_from_two_nodes_is_put_together() {
    let Some((torch, _turn)) = Torch::in_turn() else { return };
    let (_, outputs) = reclaim(&torch, "dcp.yaml", json!({"env": {"SAVE_EVERY": 7}}), 8);
    assert_eq!(assert_resumed(&outputs) % 7, 0);
}

/// With the preset as well, whose signal the callback must keep from the library.
fn callback_stops_two_nodes_at_one_step(library: &str) -> Option<String> {
    let (torch, _turn) = Torch::in_turn()?;
    let keys = json!({"checkpoint": {"preset": library, "every": "1s"}});
    let (job, outputs) = reclaim(&torch, &format!("{library}-gang.yaml"), keys, 10);
    assert_each_step_ran_once(&outputs);
    assert!(job.attempts[1].resumed_from.unwrap().save > 1, "{job:#?}");
    let progress = job.progress.unwrap();
    assert_eq!((progress.step, progress.total), (TOTAL, Some(TOTAL)));
    let [stopped, finished] = outputs;
    assert!(!stopped.contains("\ntrained") && finished.contains("\ntrained"));
    Some(finished)
}

#[test]
fn the_hugging_face_callback_stops_two_nodes_at_one_step() {
    let Some(output) = callback_stops_two_nodes_at_one_step("huggingface") else { return };
    assert!(output.contains("the model would go to results\n"));
}

#[test]
fn the_lightning_callback_stops_two_nodes_at_one_step() {
    callback_stops_two_nodes_at_one_step("lightning");
}
