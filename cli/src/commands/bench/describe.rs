//! A benchmark's findings, in words.

use crate::bench::submitter::Submissions;
use crate::bench::{placement, scale, turnover};
use crate::show::table::{Table, cell, facts, maybe};

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

pub(super) fn submissions(
    Submissions { jobs, duration_s, per_second, latency_ms }: &Submissions,
) -> String {
    format!(
        "{jobs} jobs in {duration_s:.1} s, {per_second:.0} a second; answered in ms: {latency_ms}"
    )
}

pub(super) fn scale(found: &scale::Findings) -> String {
    let (size, hold) = (found.size, &found.hold);
    let seconds = |seconds: Option<f64>| maybe(seconds.map(|seconds| format!("{seconds:.2} s")));
    let memory = hold.footprint.map(|it| {
        format!("{}, and {} at most", mebibytes(it.memory_bytes), mebibytes(it.peak_memory_bytes))
    });
    let (running, waiting, finished) = (hold.jobs_running, hold.jobs_waiting, hold.jobs_finished);
    let told = format!(
        "{} jobs were told to save, in ms: {}",
        found.reclaimed_jobs, found.told_to_save_ms
    );
    let facts = facts([
        ("Join", cell(format!("{} stand-in nodes in {:.1} s", size.nodes, found.join_s))),
        ("Fill", cell(submissions(&found.fill))),
        ("Queued job", maybe(found.bytes_per_queued_job.map(|bytes| format!("{bytes} bytes")))),
        ("Hold", cell(submissions(&hold.submissions))),
        (
            "Jobs",
            cell(format!("{running} running, {waiting} waiting, {finished} finished meanwhile")),
        ),
        ("Snapshots", maybe(hold.snapshots)),
        ("Feeds behind", maybe(hold.feed_lag_events.map(|events| format!("{events} events")))),
        ("Memory", maybe(memory)),
        ("Disk", maybe(hold.footprint.map(|it| mebibytes(it.disk_bytes)))),
        ("Reclaim", cell(format!("{} nodes; {told}", size.reclaim))),
        ("Failover", seconds(found.failover_s)),
        ("Restart of all", seconds(found.restart_s)),
        ("Restart of one", seconds(found.restart_one_s)),
        ("Nodes lost", cell(found.nodes_lost)),
        ("Elections", cell(found.elections)),
    ]);
    let answers = hold.answers_ms.iter().map(|(question, times)| [cell(question), cell(times)]);
    format!("{facts}\n{}", Table::new(["ASKED DURING THE HOLD", "ANSWERED IN MS"]).with(answers))
}

pub(super) fn turnover(samples: &[turnover::Sample]) -> String {
    let row = |sample: &turnover::Sample| {
        [
            cell(sample.finished),
            cell(sample.per_second.round()),
            cell(mebibytes(sample.footprint.memory_bytes)),
            cell(mebibytes(sample.footprint.disk_bytes)),
            cell(mebibytes(sample.store_bytes)),
        ]
    };
    let table = Table::new(["FINISHED", "A SECOND", "MEMORY", "DISK", "STORE"]);
    table.with(samples.iter().map(row)).to_string()
}

pub(super) fn placement(found: &placement::Findings) -> String {
    let rows = found.placement_us.iter().map(|(gpus, times)| [cell(gpus), cell(times)]);
    format!(
        "{}\nRe-optimising {} running and {} waiting jobs on {} nodes, in ms: {}\n",
        Table::new(["GPUS", "PLACED IN MICROSECONDS"]).with(rows),
        found.jobs_running,
        found.jobs_waiting,
        found.nodes,
        found.replan_ms,
    )
}
