//! `godwit sim`. The simulator's own tests check its figures; these check the commands round it.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::Cluster;

/// One application, whose one job takes 100 s on one GPU.
fn with_traces() -> Cluster {
    let folder = Cluster::unstarted();
    fs::create_dir_all(folder.scratch().join("traces/toy")).unwrap();
    let times = "local_bsz,step_time,sync_time";
    folder.write("traces/toy/placements.csv", format!("placement,{times}\n1,8,1,0"));
    folder
        .write("traces/toy/scalability.csv", format!("num_nodes,num_replicas,{times}\n6,6,8,1,0"));
    folder.write("traces/toy/validation-8.csv", "progress,grad_sqr,grad_var\n100,1,1");
    folder.write("jobs.csv", "name,time,application,num_replicas,batch_size\na,0,toy,1,8");
    folder
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn pollux_prints_the_mean_completion_time_with_and_without_ticks() {
    let folder = with_traces();
    let command = "sim pollux --profiles traces jobs.csv";
    assert!(folder.ok(&words(command)).contains("under goodput is 190 s"));
    let summary: Value = folder.json(&words(&format!("{command} --policy FIFO --tick 0")));
    assert_eq!((&summary["policy"], &summary["mean_jct_s"]), (&json!("fifo"), &json!(130.0)));
    assert_eq!(summary["workloads"][0]["makespan_s"], 130.0);
}

#[test]
fn spot_sets_the_waste_beside_the_baselines() {
    let folder = with_traces();
    folder.write("spot.csv", "0,add,a\n100000,remove,a\n100000,add,b\n86400000,remove,b");
    let command = words("sim spot --profiles traces --trace spot.csv --notice 30s jobs.csv");
    let comparison: Value = folder.json(&command);
    assert_eq!(comparison["godwit"]["redone_gpu_s"], 0.0);
    assert_eq!(comparison["baseline"]["redone_gpu_s"], 60.0);
    assert!(folder.ok(&command).contains("With 30 s of notice, goodput wastes 64%"));
}

#[test]
fn compare_needs_no_files_and_writes_a_report() {
    let folder = with_traces();
    let table = folder.ok(&words("sim compare --jobs 4 --html report.html --svg bars.svg"));
    let read = |name| fs::read_to_string(folder.scratch().join(name)).unwrap();
    for text in [table, read("report.html"), read("bars.svg")] {
        assert!(text.contains("goodput") && text.contains("afs-l"), "{text}");
    }
    let rows: Vec<Value> = folder.json(&words("sim compare --profiles traces jobs.csv"));
    assert_eq!(rows.len(), 9);
    assert!(rows.iter().all(|row| row["mean_jct_s"] == 190.0), "{rows:?}");
}

#[test]
fn mistakes_are_refused_by_name() {
    let folder = with_traces();
    folder.write("bad.csv", "name,time,application,num_replicas,batch_size\na,soon,toy,1,8");
    for (command, word) in [
        ("sim pollux --profiles traces bad.csv", "bad.csv:2: time"),
        ("sim pollux --profiles . jobs.csv", "traces folder"),
        ("sim pollux --profiles traces jobs.csv --tick 5ms", "at least 1s"),
        ("sim compare --policy lifo", "elastic-fifo"),
        ("sim compare --set intervl=1s", "did you mean interval?"),
        ("sim history --events jobs.csv", "jobs.csv:1: not an event"),
        ("sim history --since 1h --until 2h", "earlier"),
    ] {
        folder.run(&words(command)).assert_error(2, &[word]);
    }
}

#[test]
fn history_replays_a_real_cluster_as_it_does_the_file_of_its_events() {
    let cluster = Cluster::start("--nodes 1 --gpus 1");
    let jobs = [0, 1].map(|_| cluster.submit(json!({"run": "sleep 1"})));
    jobs.iter().for_each(|job| drop(cluster.succeeds(job)));
    cluster.write("past.jsonl", cluster.ok(&["events", "--json"]));

    let live: Vec<Value> = cluster.json(&words("sim history --since 7d --policy fifo"));
    let filed: Vec<Value> = cluster.json(&words("sim history --events past.jsonl --policy fifo"));
    assert_eq!(live, filed);
    let [truth, replay] = [0, 1].map(|row| &live[row]);
    assert_eq!((&truth["policy"], &replay["policy"]), (&json!("as it happened"), &json!("fifo")));
    assert_eq!(replay["workloads"][0]["jobs"], 2);
    let [real, replayed] = [truth, replay].map(|row| row["useful_gpu_s"].as_f64().unwrap());
    assert!((real - replayed).abs() < 0.01, "{real} and {replayed}");
}
