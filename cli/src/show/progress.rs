//! Progress bars, drawn on standard error only when it is a terminal, and cleared when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);

pub(crate) fn spinner(message: String) -> ProgressBar {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear).with_message(message);
    bar.set_style(look("{spinner:.cyan} {elapsed:.dim} {wide_msg}"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

/// Turns a spinner into a bar of jobs, tasks or steps.
pub(crate) fn set_count(bar: &ProgressBar, done: u64, total: u64) {
    measure(bar, "{spinner:.cyan} {elapsed:.dim} {bar:24.cyan} {pos}/{len} {wide_msg}", total);
    bar.set_position(done);
}

/// Turns a spinner into a bar of bytes.
pub(crate) fn set_total_bytes(bar: &ProgressBar, total: u64) {
    measure(bar, "{spinner:.cyan} {bar:24.cyan} {bytes}/{total_bytes} {wide_msg}", total);
}

fn measure(bar: &ProgressBar, template: &str, total: u64) {
    if bar.length() != Some(total) {
        bar.set_length(total);
        bar.set_style(look(template));
    }
}

fn look(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    style.progress_chars("━╸ ")
}
