"""Measures how long a cloud's notice takes to reach the ranks of a gang of three nodes.

The cloud is simulated on loopback. It answers a long poll as Google Cloud does, so the clock starts
just before the agent can see the notice. It stops in the signal handler of the last rank.

Usage: notice_latency.py GODWIT
"""

import contextlib
import http.server
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from dashboard.cluster import Cluster, dev_cluster, process, until
from timings import report

RUNS = 30
NODES = 3
RANKS = 8
SPOT = "spot"
JOB = f"""
for rank in $(seq {RANKS}); do
    LOCAL_RANK=$rank bash -c '
        trap "echo \\$GODWIT_NODE \\$EPOCHREALTIME >>$FOLDER/told; exit" USR1
        sleep 3600 &
        echo >>$FOLDER/ready
        wait' &
done
wait
"""


class Cloud(http.server.BaseHTTPRequestHandler):
    preempted = "FALSE"
    polls = 0
    changed = threading.Condition()

    def do_GET(self) -> None:
        def value() -> str:
            return Cloud.preempted if "preempted" in self.path else "NONE"

        with Cloud.changed:
            is_poll = "preempted?" in self.path
            Cloud.polls += is_poll
            Cloud.changed.wait_for(lambda: f"last_etag={value()}" not in self.path, timeout=5)
            Cloud.polls -= is_poll
            answer = value()
        head = f"HTTP/1.1 200 OK\r\nETag: {answer}\r\nContent-Length: {len(answer)}\r\n\r\n"
        with contextlib.suppress(ConnectionError):
            self.wfile.write((head + answer).encode())

    @staticmethod
    def say(preempted: str) -> float:
        """Changes the value while an agent waits for it, and gives the time."""
        until("the agent polls", lambda: Cloud.polls > 0)
        with Cloud.changed:
            Cloud.preempted = preempted
            Cloud.changed.notify_all()
            return time.time()


@contextlib.contextmanager
def spot_agent(cluster: Cluster) -> Iterator[None]:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Cloud)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    add = [cluster.godwit, "access", "add", "node", SPOT, "--dir", str(cluster.folder)]
    settings = subprocess.run(add, check=True, capture_output=True, text=True).stdout.strip()
    command = [cluster.godwit, "agent", "--config", settings, "--simulate-gpus", str(RANKS)]
    command += ["--data-dir", str(cluster.folder / SPOT), "--jobs-as-agent"]
    command += ["--spot-provider", "gcp", "--metadata-address", f"127.0.0.1:{server.server_port}"]
    with process(*command, "--shutdown-grace", "0s"):
        yield


@contextlib.contextmanager
def frozen_coordinators(cluster: Cluster) -> Iterator[None]:
    pids = [each["pid"] for each in cluster.processes() if each["role"] == "coordinator"]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def lines_in(file: Path) -> int:
    return file.read_text().count("\n") if file.exists() else 0


def reclaim(cluster: Cluster, has_leader: bool) -> dict[str, float]:
    """Milliseconds to the last rank of each node that was told."""
    ready, told = cluster.folder / "ready", cluster.folder / "told"
    until("every rank runs", lambda: lines_in(ready) == NODES * RANKS)
    ready.unlink()
    told.write_text("")
    with contextlib.nullcontext() if has_leader else frozen_coordinators(cluster):
        noticed = Cloud.say("TRUE")
        until("the ranks are told", lambda: lines_in(told) >= RANKS * (NODES if has_leader else 1))
        lines = sorted(line.split() for line in told.read_text().splitlines())
    until("every rank is told", lambda: lines_in(told) == NODES * RANKS)
    Cloud.say("FALSE")
    return {node: (float(at.replace(",", ".")) - noticed) * 1e3 for node, at in lines}


def main(godwit: str) -> None:
    with dev_cluster(godwit, "--nodes", str(NODES - 1)) as cluster, spot_agent(cluster):
        job = {"run": JOB, "gpus": NODES * RANKS, "checkpoint": {"signal": "USR1"}}
        submitted = cluster.submit("default", **job, env={"FOLDER": str(cluster.folder)})
        try:
            led = [reclaim(cluster, has_leader=True) for _ in range(RUNS)]
            alone = [reclaim(cluster, has_leader=False) for _ in range(RUNS)]
        finally:
            cluster.ask("cancel", submitted)
            with contextlib.suppress(RuntimeError):
                cluster.ask("wait", submitted, "--timeout", "30s")
    report("notice to the node's own ranks", [run[SPOT] for run in led])
    report("notice to every rank of the gang", [max(run.values()) for run in led])
    report("notice to the node's own ranks, with no leader", [run[SPOT] for run in alone])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
