//! Trace files as people save them, and as they get them wrong.

use godwit_events::policy::PolicyName;
use godwit_events::units::Span;
use godwit_simulator::pollux::{self, Batch};
use godwit_simulator::spot::Trace;

use crate::toy::{HEADER, Toy, assert_refused};

#[test]
fn ordinary_variation_changes_nothing() {
    let toy = Toy::new();
    let figures = |file: &[u8]| {
        let (jobs, tick) = (toy.read(file, Batch::Fixed).unwrap(), Span::from_secs(60).into());
        pollux::run(&jobs, &pollux::settings(PolicyName::Tiresias), tick).unwrap().figures
    };
    let plain = format!("{HEADER}a,5,toy,4,8\nb,70,toy,2,16\n");
    let utf16 = "\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes);
    let expected = figures(plain.as_bytes());
    assert_eq!(figures(&utf16.collect::<Vec<_>>()), expected);
    for file in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\n', "\r"),
        plain.replace('\n', "\n\n,,,,\n"),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        plain.replace(',', " , ").to_uppercase(),
        format!("Jobs, week 1\n# made up\n{plain}# the end"),
        "Batch Size,note,application,numReplicas,time,name\n16,,toy,2.0,70,b\n8,x,toy,4,5,\"a,\""
            .into(),
    ] {
        assert_eq!(figures(file.as_bytes()), expected, "{file:?}");
    }
}

#[test]
fn a_bad_workload_is_refused_with_its_line() {
    let toy = Toy::new();
    for (row, words) in [
        ("b,soon,toy,1,8", "time is \"soon\""),
        ("b,-1,toy,1,8", "time is \"-1\""),
        ("b,NaN,toy,1,8", "time is \"NaN\""),
        ("b,0,gpt,1,8", "has only toy"),
        ("b,0,toy,1.5,8", "whole number"),
        ("b,0,toy,1,8.000", "whole number"),
        ("b,0,toy,65,64", "from 1 to 64"),
        ("b,0,toy,9,8", "can use 8"),
        ("b,0,toy,1,128", "measured from 8 to 64"),
        ("b,0,toy,1", "batch_size is missing"),
        ("b,1,200,toy,1,8", "more than 5 values"),
    ] {
        let file = format!("{HEADER}a,0,toy,1,8\r\n\r\n{row}\r\n");
        assert_refused(toy.read(file, Batch::Fixed), &["jobs.csv:4: ", words]);
    }
    for (file, words) in [
        ("", "jobs.csv: the file is empty"),
        (HEADER, "no rows"),
        ("name,time\na,0", "jobs.csv:1: there is no column application"),
        (&HEADER.replace('\n', ",Time\n"), "two columns are named time"),
        ("\0\0", "not text"),
    ] {
        assert_refused(toy.read(file, Batch::Fixed), &[words]);
    }
}

#[test]
fn a_bad_profile_is_refused_with_its_file() {
    let placements = "placement,local_bsz,step_time,sync_time\n";
    let epochs = "progress,grad_sqr,grad_var\n";
    for (name, file, words) in [
        ("placements.csv", format!("{placements}4+4,8,1,0"), ":2: placement"),
        ("placements.csv", format!("{placements}4,8,0,0"), ":2: step_time"),
        ("placements.csv", format!("{placements}4,8,1,2"), ":2: sync_time"),
        ("validation-8.csv", format!("{epochs}5,1,1\n5,1,1"), ":3: progress must rise"),
        ("validation-8.csv", format!("{epochs}5,0,0"), ":2: grad_sqr"),
        ("validation-64.csv", format!("{epochs}5,1,1"), ": it has 1 epochs"),
    ] {
        let toy = Toy::new();
        toy.write(&format!("traces/toy/{name}"), file);
        let read = toy.read(format!("{HEADER}a,0,toy,1,8"), Batch::Fixed);
        assert_refused(read, &[&format!("{name}{words}")]);
    }
}

#[test]
fn a_bad_spot_trace_is_refused_with_its_line() {
    let toy = Toy::new();
    for (row, words) in [
        ("9,add,a", "while it is there"),
        ("9,remove,b", "while it is not there"),
        ("9,reboot,a", "add or remove"),
        ("x,add,b", "time"),
        ("9,add", "node is missing"),
    ] {
        let path = toy.write("spot.csv", format!("0,add,a\r\n{row}"));
        assert_refused(Trace::read(&path), &["spot.csv:2: ", words]);
    }
}
