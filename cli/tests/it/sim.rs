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
    for text in [&table, &read("report.html")] {
        let rows = ["godwit-whole-cards", "static-partitioning", "round-robin", "exclusive-fcfs"];
        assert!(rows.iter().all(|row| text.contains(row)), "{text}");
    }
    for text in [table, read("report.html"), read("bars.svg")] {
        assert!(text.contains("goodput") && text.contains("afs-l"), "{text}");
    }
    let both: Value = folder.json(&words("sim compare --jobs 4 --policy fifo,srjf --load 50%"));
    assert_eq!((&both["sharing"]["jobs"], &both["sharing"]["policy"]), (&json!(4), &json!("fifo")));
    assert_eq!(both["policies"][1]["policy"], "srjf");

    let pollux: Value = folder.json(&words("sim compare --profiles traces jobs.csv"));
    let rows = pollux["policies"].as_array().unwrap();
    assert_eq!(pollux["sharing"], Value::Null);
    assert_eq!(rows.len(), 9);
    assert!(rows.iter().all(|row| row["mean_jct_s"] == 190.0), "{rows:?}");
}

#[test]
fn compare_makes_a_tenant_of_each_of_gavels_traces() {
    let folder = with_traces();
    folder.write("speeds.json", json!({"v100": {"('toy', 1)": {"null": 1}}}).to_string());
    folder.write("busy.trace", "toy\ttrain\t-n\t1\t800\t0\t8\n".repeat(2));
    folder.write("late.trace", "toy\ttrain\t-n\t1\t10\t1000\t1\n");
    let command = words("sim compare --throughputs speeds.json busy.trace late.trace");
    assert!(folder.ok(&command).contains("2 tenants on 16 GPUs"));
    let Value::Object(results) = folder.json(&command) else { panic!("it is not an object") };
    assert_eq!(results["policies"], json!([]));
    let [godwit, fixed] = [0, 2].map(|row| &results["sharing"]["rows"][row]);
    assert_eq!(godwit["large"], json!({"jobs": 2, "mean_wait_s": 0.0, "p95_wait_s": 0.0}));
    assert_eq!(fixed["scheduler"], "static-partitioning");
    assert_eq!(fixed["tenants"][0]["mean_wait_s"], 65.0);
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
        ("sim compare --load 90", "such as 0.9 or 90%"),
        ("sim compare jobs.csv", "--throughputs"),
        ("sim compare --throughputs jobs.csv", "FILE"),
        ("sim compare --throughputs jobs.csv jobs.csv", "jobs.csv:1: not JSON"),
        ("sim compare --throughputs a --profiles b c", "cannot be used with"),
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
    cluster.write("past.jsonl", cluster.ok(&["events", "--raw"]));

    let live: Vec<Value> = cluster.json(&words("sim history --since 7d --policy fifo"));
    let filed: Vec<Value> = cluster.json(&words("sim history --events past.jsonl --policy fifo"));
    assert_eq!(live, filed);
    let [truth, replay] = [0, 1].map(|row| &live[row]);
    assert_eq!((&truth["policy"], &replay["policy"]), (&json!("as it happened"), &json!("fifo")));
    assert_eq!(replay["workloads"][0]["jobs"], 2);
    let [real, replayed] = [truth, replay].map(|row| row["useful_gpu_s"].as_f64().unwrap());
    assert!((real - replayed).abs() < 0.01, "{real} and {replayed}");
}
