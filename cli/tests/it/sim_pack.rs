//! `godwit sim pack`. The simulator's own tests check its figures.

use serde_json::{Value, json};

use crate::cluster::Cluster;

/// Two pods fit on each of four cards.
fn with_trace() -> Cluster {
    let folder = Cluster::unstarted();
    folder.write("nodes.csv", "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,4,T4");
    folder.write("pods.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,500,64,1,400");
    folder
}

fn pack(flags: &str) -> Vec<&str> {
    let command = "sim pack --nodes nodes.csv --pods pods.csv".split(' ');
    command.chain(flags.split_whitespace()).collect()
}

#[test]
fn json_is_one_rules_report() {
    let folder = with_trace();
    let headline = |flags| {
        let report: Value = folder.json(&pack(flags));
        let seeds = report["seeds"].as_array().unwrap().len();
        json!([report["placement"], report["load"], seeds, report["allocated_percent"]])
    };
    assert_eq!(headline(""), json!(["adaptive", 1.3, 10, 80.0]));
    assert_eq!(headline("--placement FGD --load 0.5 --seeds 1"), json!(["fgd", 0.5, 1, 50.0]));
    assert_eq!(headline("--placement BestFit --load 70%"), json!(["best-fit", 0.7, 10, 70.0]));
}

#[test]
fn the_table_has_every_rule_unless_one_is_named() {
    let folder = with_trace();
    let rules = |flags| {
        let table = folder.ok(&pack(flags));
        let rows = table.lines().filter(|line| line.contains("80.00%"));
        rows.map(|row| row.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(rules(""), "adaptive fgd best-fit");
    assert_eq!(rules("--placement fgd"), "fgd");
}

#[test]
fn mistakes_are_refused_by_name() {
    let folder = with_trace();
    for (flags, words) in [
        ("--placement worst-fit", ["--placement", "best-fit"]),
        ("--load 130", ["--load", "such as 1.3"]),
        ("--load -1", ["--load", "such as 1.3"]),
        ("--load nan", ["--load", "such as 1.3"]),
        ("--seeds 0", ["--seeds", "from 1 to 1000"]),
    ] {
        folder.run(&pack(flags)).assert_error(2, &words);
    }
    folder.write("pods.csv", "cpu_milli,memory_mib,num_gpu,gpu_milli\n1,lots,1,400");
    folder.run(&pack("")).assert_error(2, &["pods.csv:2: memory_mib"]);
}
