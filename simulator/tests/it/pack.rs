//! The static fill.

use godwit_events::policy::PlacementRule::{self, Adaptive, BestFit, Fgd};
use godwit_simulator::Error;
use godwit_simulator::pack::{self, Dropped, Report, Trace};

use crate::toy::{Toy, assert_near, assert_refused};

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n";
const TWO_NODES: &str = "a,8000,1024,2,T4\nb,8000,1024,2,T4-G";

fn read(nodes: &str, pods: &str) -> Result<Trace, Error> {
    let toy = Toy::new();
    Trace::read(&toy.write("nodes.csv", nodes), &toy.write("pods.csv", pods))
}

fn trace(nodes: &str, pods: &str) -> Result<Trace, Error> {
    read(&format!("{NODES}{nodes}"), &format!("{PODS}{pods}"))
}

fn fill(nodes: &str, pods: &str, rule: PlacementRule, load: f64) -> Report {
    pack::run(&trace(nodes, pods).unwrap(), rule, load, 2).unwrap()
}

#[test]
fn pods_are_drawn_up_to_the_load_and_dropped_once_nothing_holds_them() {
    for rule in [Adaptive, BestFit, Fgd] {
        let report = fill(TWO_NODES, "p,1000,64,1,400,", rule, 1.3);
        assert_near(report.allocated_percent, 80.0);
        assert_near(report.cpu_allocated_percent, 50.0);
        assert_near(report.memory_allocated_percent, 25.0);
        assert_near(report.idle_gpus_percent, 0.0);
        assert_eq!(report.allocated_percent_at_100, Some(80.0));
        assert_eq!(report.seeds[1].pods_offered, 13);
        assert_eq!(report.seeds[1].pods_dropped, Dropped { fraction: 5, ..Dropped::default() });
        let at = |load| report.curve.iter().find(|p| p.load_percent == load).unwrap();
        assert_eq!(
            [5, 10, 55, 130].map(|load| at(load).allocated_percent),
            [0.0, 10.0, 50.0, 80.0]
        );
    }
}

#[test]
fn a_list_that_asks_for_more_than_the_load_is_cut_short() {
    let report = fill(TWO_NODES, &"p,0,0,1,1000,\n".repeat(9), Adaptive, 0.5);
    assert_eq!((report.allocated_percent, report.allocated_percent_at_100), (50.0, None));
    assert_eq!((report.seeds[0].pods_offered, report.idle_gpus_percent), (2, 50.0));
}

#[test]
fn cpus_memory_models_and_the_size_of_a_node_all_limit_a_pod() {
    for (pod, percent, misfits) in [
        ("p,5000,0,1,1000,", 50.0, 0),
        ("p,0,600,1,1000,", 50.0, 0),
        ("p,0,0,1,1000,t4", 50.0, 0),
        ("p,0,0,1,1000,T4 | T4-G", 100.0, 0),
        ("p,0,0,1,1000,nan", 100.0, 0),
        ("p,0,0,1,1000,A10", 0.0, 1),
        ("p,0,0,4,1000,", 0.0, 1),
    ] {
        let report = fill(TWO_NODES, pod, Adaptive, 1.3);
        let found = (report.allocated_percent, report.pods_that_fit_no_node);
        assert_eq!(found, (percent, misfits), "{pod}");
    }
}

#[test]
fn a_node_without_gpus_takes_the_pods_that_need_none() {
    let nodes = "a,8000,0,2,T4\nb,9000000,0,0,";
    let report = fill(nodes, "p,4000,0,1,1000,\nq,4000,0,0,,", Adaptive, 1.0);
    assert_near(report.allocated_percent, 100.0);
    assert!(report.seeds.iter().all(|fill| fill.pods_dropped == Dropped::default()));
}

#[test]
fn the_rules_that_learn_strand_less_than_best_fit() {
    let nodes = "a,32000,0,4,X\nb,96000,0,4,Y\n".repeat(12);
    let pods = "p,2000,0,1,700,\nq,4000,0,1,300,\nr,8000,0,1,450,\nr,8000,0,1,550,\n\
                s,16000,0,1,1000,\nt,6000,0,1,1000,X\nu,12000,0,0,0,";
    let [adaptive, fgd, best_fit] =
        [Adaptive, Fgd, BestFit].map(|rule| fill(&nodes, pods, rule, 1.0).allocated_percent);
    assert!(adaptive.min(fgd) > best_fit + 1.0, "{adaptive}, {fgd} and {best_fit}");
}

#[test]
fn seeds_differ_and_the_form_of_a_file_changes_nothing() {
    let run = |trace: Result<Trace, _>| pack::run(&trace.unwrap(), Fgd, 1.3, 4).unwrap();
    let plain = run(trace("a,8000,64,2,\nb,4000,64,1,", "p,0,1,1,700,\nq,1000,1,1,450,"));
    let [first, rest @ ..] = &plain.seeds[..] else { panic!("there are four seeds") };
    assert!(rest.iter().any(|fill| fill.allocated_percent != first.allocated_percent));
    assert!(plain.allocated_percent_sd > Some(0.0));

    let nodes = "\u{feff}GPU;Memory MiB;CPU milli\r\n1;64;4000\r\n2;64;8000\r\n";
    let pods = "qos,gpu_milli,num_gpu,memory_mib,cpu_milli\nBE,450,1,1,1000.0\n\nLS,700,1,1,0\n";
    assert_eq!(run(read(nodes, pods)), plain);
}

#[test]
fn mistakes_are_refused_by_line_and_column() {
    for (pods, words) in [
        ("p,1,1,1,500,\nq,two,1,1,500,", ["pods.csv:3: cpu_milli", "\"two\""]),
        ("p,1,-1,1,500,", ["pods.csv:2: memory_mib", "from 0"]),
        ("p,1,1,1,0.5,", ["pods.csv:2: gpu_milli", "whole number"]),
        ("p,1,1,1,2000,", ["pods.csv:2: gpu_milli", "to 1000"]),
        ("p,1,1,1", ["pods.csv:2: gpu_milli", "missing"]),
        ("p,1,1,2,500,", ["pods.csv:2: gpu_milli is 500", "make num_gpu 1"]),
        ("p,1,1,0,500,", ["pods.csv:2: gpu_milli is 500", "make num_gpu 1"]),
        ("p,1,1,1,0,", ["pods.csv:2: gpu_milli is 0", "write 1000"]),
        ("p,1,1,0,0,", ["pods.csv", "num_gpu is 0 for every pod"]),
    ] {
        assert_refused(trace(TWO_NODES, pods), &words);
    }
    let pod = "p,0,0,1,1,";
    assert_refused(trace("a,1,1,65,T4", pod), &["nodes.csv:2: gpu", "to 64"]);
    assert_refused(trace("a,1,1,2,T4\nTotal,1,1,2,", pod), &["nodes.csv:3: sn", "a total"]);
    assert_refused(trace("a,1,1,0,", pod), &["nodes.csv", "0 on every node"]);
    assert_refused(read(&format!("{PODS}{pod}"), ""), &["nodes.csv:1", "no column gpu;"]);

    let tiny_pods = trace(&"a,1,1,64,T4\n".repeat(16), pod).unwrap();
    assert_refused(pack::run(&tiny_pods, Fgd, 1.0, 1), &["over 1000000 pods"]);
    assert_refused(pack::run(&tiny_pods, Fgd, f64::NAN, 1), &["load"]);
    assert_refused(pack::run(&tiny_pods, Fgd, 0.1, 0), &["seeds"]);
}
