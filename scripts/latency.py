"""Measures a three-coordinator `godwit dev`: how soon a job starts, and how soon a leader is back.

Usage: latency.py GODWIT
"""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

STARTS = 200
FAILOVERS = 10


class Cluster:
    def __init__(self, godwit: str, folder: Path) -> None:
        self.godwit = godwit
        self.folder = folder
        # The job's first act is to read the clock, so its own start-up counts against Godwit.
        self.job_file = folder / "job.json"
        self.job_file.write_text(json.dumps({"run": ["date", "+%s%N"]}))

    def ask(self, *args: str) -> str:
        command = [self.godwit, *args, "--config", str(self.folder / "client.toml")]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def submit(self) -> str:
        return self.ask("submit", "-q", str(self.job_file)).strip()

    def start_ms(self) -> float:
        """From launching `godwit submit` to the job's reading of the clock."""
        launched = time.time_ns()
        job = self.submit()
        self.ask("wait", job)
        return (int(self.ask("logs", job)) - launched) / 1e6

    def failover_ms(self) -> float:
        """From killing the leader to the acknowledgement of a submission made just after."""
        leader = json.loads(self.ask("cluster", "status", "--json"))["leader"]
        processes = json.loads((self.folder / "processes.json").read_text())
        pid = next(process["pid"] for process in processes if process["name"] == leader)
        killed = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        self.submit()
        return (time.monotonic() - killed) * 1e3


@contextlib.contextmanager
def running_cluster(godwit: str, flags: Sequence[str] = ("--nodes", "2")) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as name:
        command = [godwit, "dev", "--dir", name, "--coordinators", "3", *flags]
        dev = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            while not Path(name, "client.toml").exists():
                if dev.poll() is not None:
                    sys.exit("godwit dev did not start; run it by hand to see why")
                time.sleep(0.02)
            yield Cluster(godwit, Path(name))
        finally:
            dev.terminate()
            dev.wait()


def report(what: str, samples: list[float]) -> None:
    median, p90 = statistics.median(samples), statistics.quantiles(samples, n=10)[-1]
    worst = max(samples)
    figures = f"median {median:.1f}, p90 {min(p90, worst):.1f}, worst {worst:.1f} ms"
    print(f"{what}: {figures} ({len(samples)} runs)")


def main(godwit: str) -> None:
    # No job here has an image, so the agents need not look for an engine.
    os.environ["GODWIT_CONTAINER_ENGINE"] = "none"
    with running_cluster(godwit) as cluster:
        report("submit to the job's start", [cluster.start_ms() for _ in range(STARTS)])
    failovers = []
    for _ in range(FAILOVERS):
        with running_cluster(godwit) as cluster:
            failovers.append(cluster.failover_ms())
    report("leader killed to the next acknowledged job", failovers)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
