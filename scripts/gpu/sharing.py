"""What Godwit measures of a job, and what holds a fraction to its share."""

import json
import shutil
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from dashboard.cluster import until

from .card import GIB, MIB
from .site import FIRST, JOBS, Job, Site, Skipped, expect, in_bytes

MPS_CONTROL = "nvidia-cuda-mps-control"


def load(site: Site, gpus: float, hold: int, *, busy: bool, processes: int = 1) -> Job:
    """Starts processes that each hold some bytes until `finish`."""
    run = 'for _ in $(seq "$PROCESSES"); do "$PYTHON" cuda_load.py & done; wait'
    env = {"PYTHON": sys.executable, "PROCESSES": processes, "HOLD": hold, "BUSY": int(busy)}
    return site.submit({"run": run, "gpus": gpus, "workdir": str(JOBS), "env": env})


def finish(job: Job) -> None:
    """Asks the job to leave, and expects that nothing had disturbed it."""
    Path(job.hear("holding")["end"]).touch()
    attempts = job.ends_as("succeeded")["attempts"]
    expect(len(attempts) == 1, f"job {job.id} was interrupted: {attempts[0]['reason']}")


def teraflops(job: Job) -> float:
    """Over a whole period that begins after this call."""
    begun = job.hear("speed", after=time.time())
    return float(job.hear("speed", after=begun["at"])["teraflops"])


def measured(site: Site, job: Job, isolation: str) -> Any:
    """The job's row of `godwit top`, once its memory is what nvidia-smi says."""
    pid = job.hear("holding")["pid"]

    def agrees() -> Any:
        use, real = job.use(), site.card.processes()[pid]
        return abs(in_bytes(use["memory_used"] or "0") - real) <= MIB and use

    use = until(f"job {job.id}'s memory agrees with nvidia-smi", agrees, 20)
    expect(use["isolation"] == isolation, f"job {job.id} is {use['isolation']}, not {isolation}")
    return use


def gauge(site: Site, name: str) -> float:
    """The first card's."""
    targets = json.loads((site.cluster.folder / f"targets/{FIRST}.json").read_text())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{targets[0]['targets'][0]}/metrics") as reply:
        lines = reply.read().decode().splitlines()
    own = (line for line in lines if line.startswith(f"godwit_agent_{name}{{"))
    return float(next(line for line in own if 'gpu="0"' in line).split()[-1])


def expect_overrun(job: Job) -> None:
    status = job.ends_as("failed")
    expect("of GPU memory, and its share is" in status["reason"], status["reason"])
    print(f"stopped: {status['reason']}")


def check_use(site: Site) -> None:
    job = load(site, 1, 4 * GIB, busy=True)
    teraflops(job)
    until("it is seen to be busy", lambda: (job.use()["busy_percent"] or 0) >= 90, 20)
    use = measured(site, job, "isolated")
    used, busy = gauge(site, "gpu_memory_used_bytes"), gauge(site, "gpu_busy_ratio")
    print(f"godwit top: {use['memory_used']}, {use['busy_percent']} % busy")
    print(f"/metrics: {used / MIB:.0f}Mi, {busy} busy")
    expect(used == in_bytes(use["memory_used"]) > 4 * GIB and busy >= 0.9, "they disagree")
    finish(job)
    expect(gauge(site, "gpu_memory_used_bytes") == 0, "memory is in use with no job")


def share(site: Site, isolation: str) -> tuple[float, list[Job]]:
    """Runs a quarter, then a half beside it. Gives the quarter's part of the card's speed when it
    was alone, and the two jobs, which still run."""
    whole = load(site, 1, GIB, busy=True)
    full = teraflops(whole)
    print(f"whole card: {full:.0f} TFLOP/s on {whole.hear('holding')['processors']} SMs")
    finish(whole)
    quarter = load(site, 0.25, GIB, busy=True)
    alone = teraflops(quarter)
    busy = measured(site, quarter, isolation)["busy_percent"]
    print(f"0.25 alone: {alone:.0f} TFLOP/s; busy {busy}")
    half = load(site, 0.5, 2 * GIB, busy=True)
    half.hear("speed")
    for name, job in (("0.25 beside 0.5", quarter), ("0.5 beside 0.25", half)):
        speed, use = teraflops(job), measured(site, job, isolation)
        seen = f"{use['isolation']}, {use['memory_used']}, busy {use['busy_percent']}"
        print(f"{name}: {speed:.0f} TFLOP/s on {job.hear('holding')['processors']} SMs; {seen}")
    return alone / full, [quarter, half]


def check_mps(site: Site) -> None:
    if not shutil.which(MPS_CONTROL):
        raise Skipped(f"{MPS_CONTROL} is not on PATH")
    part, neighbours = share(site, "limited")
    # A few SMs run at a higher clock than all of them can.
    expect(0.15 < part < 0.45, f"a quarter had {part:.0%} of the card's speed")

    quarter = site.card.memory // 4
    greedy = load(site, 0.25, quarter + GIB, busy=False)
    greedy.hear("refused")
    greedy.ends_as("succeeded")
    print(f"a quarter was refused {(quarter + GIB) / GIB:.1f}Gi")
    # The cap is on each process, so two of them are left to the agent's watch.
    expect_overrun(load(site, 0.25, quarter * 6 // 10, busy=False, processes=2))
    for job in neighbours:
        teraflops(job)
        finish(job)
    until("the MPS server has left the card", lambda: not site.card.processes(), 20)


def check_advisory(site: Site) -> None:
    with site.second_node("--mps=false"):
        part, neighbours = share(site, "advisory")
        expect(part > 0.8, f"with no cap, a quarter had only {part:.0%} of the card's speed")
        expect_overrun(load(site, 0.25, site.card.memory // 4 + GIB, busy=False))
        for job in neighbours:
            teraflops(job)
            finish(job)
