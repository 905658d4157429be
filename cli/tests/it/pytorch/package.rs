//! The Python package as a user gets it: a wheel, in an environment that holds nothing else.

use std::path::Path;

use serde_json::json;

use super::{Torch, steps, succeeds, trains};
use crate::cluster::{Cluster, Outcome, isolated};
use crate::examples::repository;

const COUNTER: &str = "
import godwit, time

attempt = godwit.Attempt()
done = int((attempt.resume_from / 'step').read_text()) if attempt.resume_from else 0
for step in range(done + 1, 5001):
    print('step', step)
    time.sleep(0.05 if attempt.number == 1 else 0)
    request = attempt.poll(step, 5000)
    if request.save:
        with attempt.checkpoint(f'step-{step}') as folder:
            (folder / 'step').write_text(str(step))
    if request.stop:
        break
else:
    attempt.finish()
";

#[test]
fn the_wheel_passes_its_tests_and_carries_a_job_through_a_reclaim() {
    let Some(torch) = Torch::find() else { return };
    let cluster = Cluster::start("");
    let mut shell = isolated("bash", &cluster.scratch());
    let script = r#"
        mkdir source
        cp -R "$1"/{pyproject.toml,README.md,src,tests} source
        "$2" -m pip wheel --quiet --no-index --no-build-isolation --no-deps ./source
        mv source/tests . && rm -r source
        "$2" -m venv --without-pip fresh
        "$2" -m pip --python fresh install --quiet --no-index "godwit-$3-py3-none-any.whl"
        fresh/bin/python -I -m unittest discover tests"#;
    shell.args(["-euc", script, "bash"]).arg(repository().join("integrations/python"));
    shell.args([&torch.bin.join("python"), Path::new(env!("CARGO_PKG_VERSION"))]);
    Outcome::of(&mut shell).assert_error(0, &["\nOK"]);

    cluster.write("count.py", COUNTER);
    let run = "$SCRATCH/fresh/bin/python -Iu $SCRATCH/count.py";
    let job = cluster.submit(json!({"run": run, "checkpoint": {"complete": "state/OK"}}));
    let nodes = trains(&cluster, &job, 1, 1);
    cluster.ok(&["node", "preempt", &nodes[0], "--in", "10m"]);
    let done = succeeds(&cluster, &job);
    assert_eq!((done.attempts.len(), done.progress.unwrap().step), (2, 5000));
    assert_eq!(steps(&cluster.ok(&["logs", &job])), Vec::from_iter(1..=5000));
}
