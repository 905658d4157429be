//! The dashboard's pages in headless Chromium, against one `godwit dev`. Playwright drives the
//! browser, so the tests are the Python files in `dashboard/`.

use std::env;
use std::path::PathBuf;

use crate::cluster::{GODWIT, Outcome, isolated};
use crate::examples::repository;

#[test]
fn the_pages_work_in_chromium() {
    let tools = env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    if !["envs/clients/.installed", "bin/chromium"].iter().all(|file| tools.join(file).exists()) {
        assert!(env::var_os("CI").is_none(), "this test needs Chromium; run ./x test");
        eprintln!("skipped: there is no Chromium or Playwright; ./x test installs them");
        return;
    }
    let home = tempfile::tempdir().unwrap();
    let mut python = isolated(tools.join("envs/clients/bin/python"), home.path());
    python.args(["-B", "-m", "unittest", "discover", "--verbose"]);
    python.arg("-s").arg(repository().join("cli/tests/it/dashboard"));
    python.env("PYTHONPATH", repository().join("scripts"));
    let outcome = Outcome::of(python.env("GODWIT_TOOLS", tools).env("GODWIT", GODWIT));
    assert!(outcome.code == Some(0) && outcome.stderr.ends_with("\nOK\n"), "{}", outcome.stderr);
}
