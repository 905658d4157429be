"""Measures the loss of the leader's region in a three-region `godwit dev`, 80 ms apart.

Usage: region_loss.py GODWIT [RUNS]
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from dashboard.cluster import Cluster, dev_cluster, until
from timings import report

FLAGS = ["--regions", "east,west,north", "--region-delay", "80ms", "--leader-region", "east"]
COMMITS = 20
# The second attempt's first act is to say what it resumed from.
TRAIN = """
if [ -n "$GODWIT_RESUME_FROM" ]; then touch "$RESUMED"; exit; fi
mkdir "$GODWIT_CHECKPOINT_DIR/one"
head -c 10000000 /dev/urandom > "$GODWIT_CHECKPOINT_DIR/one/weights"
touch "$GODWIT_CHECKPOINT_DIR/one/DONE"
exec sleep 600
"""


def submit_ms(cluster: Cluster) -> float:
    file = cluster.file({"run": ["true"]})
    started = time.monotonic()
    cluster.ask("submit", "-q", file)
    return (time.monotonic() - started) * 1e3


def train_in_east(cluster: Cluster, resumed: Path) -> None:
    """Returns once its checkpoint has a second copy."""
    spec = {"run": TRAIN, "env": {"RESUMED": str(resumed)}, "checkpoint": {"every": "never"}}
    for node in ("node-2", "node-3"):
        cluster.ask("node", "drain", node)
    job = cluster.ask("submit", "-q", cluster.file(spec))

    def is_copied() -> bool:
        kept = cluster.json("checkpoints", job)
        return any(len(checkpoint["stores"]) == 2 for checkpoint in kept)

    until("the checkpoint is copied", is_copied)
    for node in ("node-2", "node-3"):
        cluster.ask("node", "uncordon", node)


def lose_east(cluster: Cluster, how: signal.Signals) -> None:
    for process in cluster.processes():
        if process["region"] == "east":
            os.kill(process["pid"], how)
    store = cluster.folder / "stores/east"
    store.rename(cluster.folder / "lost-store")
    with contextlib.suppress(IsADirectoryError):
        store.write_text("")


def one_run(godwit: str, how: signal.Signals) -> tuple[list[float], float, float]:
    """The times of some submissions, of the failover, and until the job runs again, in ms."""
    with dev_cluster(godwit, *FLAGS) as cluster:
        until("east leads", lambda: cluster.json("cluster", "status")["leader"] == "coordinator-1")
        resumed = cluster.folder / "resumed"
        train_in_east(cluster, resumed)
        commits = [submit_ms(cluster) for _ in range(COMMITS)]
        lost = time.time()
        lose_east(cluster, how)
        failover = submit_ms(cluster)
        until("the job runs again", resumed.exists)
        return commits, failover, (resumed.stat().st_mtime - lost) * 1e3


def main(godwit: str, runs: int) -> None:
    commits: list[float] = []
    for how, word in ((signal.SIGKILL, "killed"), (signal.SIGSTOP, "silent")):
        results = [one_run(godwit, how) for _ in range(runs)]
        commits += [commit for result in results for commit in result[0]]
        report(f"region {word}, to the next acknowledged job", [result[1] for result in results])
        report(f"region {word}, until its job runs again", [result[2] for result in results])
    report("submit to its commit, from the leader's region", commits)


if __name__ == "__main__":
    count = sys.argv[2] if len(sys.argv) == 3 else "5"
    if len(sys.argv) not in (2, 3) or not count.isdigit() or int(count) < 2:
        sys.exit(f"{__doc__}RUNS is at least 2, and by default 5.")
    main(sys.argv[1], int(count))
