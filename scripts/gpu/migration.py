"""A CUDA training job that is moved by notices and by a node's death, and `godwit drill` of it.

The two nodes are two agents on this machine, which take turns with the one card.
"""

import contextlib
import json
import os
import signal
import sys
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from dashboard.cluster import until
from timings import report

from .site import FIRST, JOBS, PATIENCE_S, SECOND, Job, Site, expect, in_bytes

NOTICES = 2
STEPS = 1200


def training(steps: int) -> object:
    package = JOBS.parents[1] / "integrations/python/src"
    return {
        "run": [sys.executable, "-m", "torch.distributed.run", "cuda_train.py"],
        "gpus": 1,
        "workdir": str(JOBS),
        "env": {"STEPS": steps, "PYTHONPATH": str(package), "PYTHONDONTWRITEBYTECODE": 1},
        "checkpoint": {"grace": "2m", "every": "never"},
    }


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()


def last_commit(job: Job) -> float:
    events = map(json.loads, job.cluster.ask("events", job.id, "--json").splitlines())
    return max(seconds(it["time"]) for it in events if it["type"].endswith("checkpoint.committed"))


def move(job: Job, attempt: int, source: str, target: str) -> dict[str, float]:
    """Gives the job's node a notice, and returns the seconds that each part of the move took."""
    job.hear("warm", attempt)
    job.cluster.ask("node", "uncordon", target)
    noticed = time.time()
    job.cluster.ask("node", "preempt", source, "--in", "2m")
    resumed, saved = job.hear("stepping", attempt + 1), job.hear("saved", attempt)
    old, new = job.status()["attempts"][attempt - 1 : attempt + 1]
    expect(old["cause"] == "notice", f"attempt {attempt} ended by {old['cause']}")
    expect(new["members"][0]["node"] == target, f"it did not move to {target}")
    expect(resumed["after"] == saved["step"], f"it saved {saved}, and resumed {resumed}")
    placed, started = seconds(new["placed_at"]), seconds(new["started_at"])
    return {
        "notice to the checkpoint's marker": saved["at"] - noticed,
        "marker to its commit": last_commit(job) - saved["at"],
        "notice to the next placement": placed - noticed,
        "placement to the command's start (restore)": started - placed,
        "command's start to its first step": resumed["at"] - started,
        "notice to the first step on the other node": resumed["at"] - noticed,
    }


def kill_node(agent: int, worker: int) -> None:
    """Kills the agent, and every process from it down to the worker, as a power cut would."""
    line = [worker]
    while line[-1] != agent:
        expect(line[-1] > 1, f"process {worker} is not under the agent {agent}")
        line.append(int(Path(f"/proc/{line[-1]}/stat").read_text().rsplit(")", 1)[1].split()[1]))
    for pid in reversed(line):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def lose(site: Site, job: Job, attempt: int, agent: int) -> None:
    warm = job.hear("warm", attempt)
    site.cluster.ask("node", "uncordon", FIRST)
    killed = time.time()
    kill_node(agent, warm["pid"])
    resumed, saved = job.hear("stepping", attempt + 1), job.hear("saved", attempt - 1)
    cause = job.status()["attempts"][attempt - 1]["cause"]
    expect(cause == "node_lost", f"attempt {attempt} ended by {cause}")
    expect(resumed["after"] == saved["step"] < warm["step"], f"saved {saved}, resumed {resumed}")
    print(f"node killed, to the first step on the other: {resumed['at'] - killed:.1f} s")


def check(site: Site) -> None:
    undisturbed = site.submit(training(STEPS))
    expected = undisturbed.hear("done")
    undisturbed.ends_as("succeeded")
    expect(expected["loss"] < undisturbed.hear("warm")["loss"], "the model learned nothing")

    times = defaultdict(list)
    with site.second_node() as agent:
        job, nodes = site.submit(training(STEPS)), [SECOND, FIRST]
        # An even number of moves leaves it on the second node, whose agent is ours to kill.
        for attempt in range(1, NOTICES + 1):
            for part, taken in move(job, attempt, *nodes).items():
                times[part].append(taken * 1e3)
            nodes.reverse()
            print(f"moved to {nodes[0]}", flush=True)
        size = in_bytes(job.status()["checkpoints"][-1]["size"])
        lose(site, job, NOTICES + 1, agent)
        found = job.hear("done", NOTICES + 2)
        expect(job.ends_as("succeeded")["failures"] == 0, "a move counted as the job's failure")
    # Its next agent clears away the cgroup that the killed one left.
    with site.second_node():
        attempts = site.cluster.folder / "nodes" / SECOND / "attempts"
        until("the lost attempt is cleared away", lambda: not any(attempts.iterdir()))

    print(f"checkpoint: {size / 1e9:.2f} GB")
    for part, samples in times.items():
        report(part, samples)
    print(f"SHA-256 of the weights: {found['weights']}, and undisturbed {expected['weights']}")
    expect(found["weights"] == expected["weights"], "the weights differ")


def check_drill(site: Site) -> None:
    endless = site.cluster.file(training(1000 * STEPS))
    drill = site.cluster.json("drill", endless, "--timeout", f"{PATIENCE_S}s")
    print(f"godwit drill: {json.dumps(drill)}")
    expect(drill["verdict"] == "passed", "the drill did not pass")
