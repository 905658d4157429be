//! Runs the files in `tests/scripts`.
//!
//! A script is comments and [commands](crate::commands). Indented under each command are the events
//! that it led to, then its answer after a `>`. `UPDATE=1 cargo test -p godwit-scheduler scripts`
//! writes those lines afresh: read the difference as carefully as code.
//!
//! After a line that says `brief`, only decisions are shown, and not each step of carrying them out.

use std::path::Path;
use std::{env, fs, panic};

use crate::checks;
use crate::cluster::Cluster;
use crate::show::{self, Narrator};

const INDENT: &str = "    ";

#[test]
fn every_script_gives_the_events_that_it_shows() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    let failures: Vec<String> = paths.iter().filter_map(|path| check(path)).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Says what is wrong with one script, if anything is.
fn check(path: &Path) -> Option<String> {
    let (expected, name) = (fs::read_to_string(path).unwrap(), path.display());
    let Ok(actual) = panic::catch_unwind(|| play(&expected)) else {
        return Some(format!("{name}: panicked, as shown above"));
    };
    if env::var_os("UPDATE").is_some() {
        fs::write(path, actual).unwrap();
        return None;
    }
    let pairs = expected.lines().chain(["(the end)"]).zip(actual.lines().chain(["(the end)"]));
    let (line, (expected, actual)) = (1..).zip(pairs).find(|(_, (a, b))| a != b)?;
    Some(format!("{name}:{line}\n  expected: {expected}\n  actual:   {actual}"))
}

fn play(script: &str) -> String {
    let (mut cluster, mut narrator) = (Cluster::new(), Narrator::default());
    let (mut lines, mut is_brief) = (Vec::new(), false);
    for line in script.lines().filter(|line| !line.starts_with(' ')) {
        lines.push(line.to_owned());
        is_brief |= line == "brief";
        if line.is_empty() || line == "brief" || line.starts_with('#') {
            continue;
        }
        let (told, mut clock) = (cluster.log.len(), cluster.now);
        let said = cluster.run(line).unwrap_or_else(|e| vec![format!("{:?}: {e}", e.code)]);
        for batch in &cluster.log[told..] {
            let told = batch.events.iter().map(|event| (event, narrator.tell(event)));
            let shown: Vec<_> = told.filter(|(e, _)| !(is_brief && show::is_detail(e))).collect();
            if !shown.is_empty() && std::mem::replace(&mut clock, batch.at) != batch.at {
                lines.push(format!("{INDENT}at {}:", show::time(batch.at)));
            }
            lines.extend(shown.iter().map(|(_, text)| format!("{INDENT}{text}")));
        }
        lines.extend(said.iter().map(|said| format!("{INDENT}> {said}")));
        checks::every_wait_is_explained_and_needed(&cluster);
    }
    checks::receipts_add_up(&cluster);
    checks::history_gives_the_live_state(&cluster, cluster.log.len() / 2);
    lines.join("\n") + "\n"
}
