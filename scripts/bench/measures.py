"""The measures. Each is written once, against the interface that every scheduler has."""

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dashboard.cluster import PATIENCE_S, until

from .programs import Refused, kill
from .schedulers.base import Scheduler
from .schedulers.godwit import Godwit

Figures = dict[str, float]

CONNECTIONS = (4, 16, 64)
# Asking after a job while it starts would compete with it for the cores.
QUIET_S = 0.05
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Sizes:
    starts: int
    starts_s: float
    array_jobs: int
    arrays: int
    arrays_s: float
    submit_s: float
    failovers: int
    failovers_s: float
    # Of each scheduler's `deep_queue`.
    queue_share: float


FULL = Sizes(
    starts=200,
    starts_s=20,
    array_jobs=500,
    arrays=5,
    arrays_s=10,
    submit_s=3,
    failovers=7,
    failovers_s=30,
    queue_share=1,
)
QUICK = Sizes(
    starts=10,
    starts_s=3,
    array_jobs=24,
    arrays=1,
    arrays_s=0,
    submit_s=0.5,
    failovers=2,
    failovers_s=10,
    queue_share=0.05,
)


def rounds(most: int, seconds: float) -> Iterator[int]:
    """At least one, and no more once the time is up: the schedulers' speeds are far apart."""
    end = time.monotonic() + seconds
    return itertools.takewhile(lambda done: done == 0 or time.monotonic() < end, range(most))


def start(scheduler: Scheduler, sizes: Sizes) -> Figures:
    times: list[float] = []
    for number in rounds(sizes.starts, sizes.starts_s):
        launch = scheduler.prepare_clock_job()
        # Back to back, each launch would meet a scheduler's timer at the same point of its period.
        time.sleep(number * GOLDEN_RATIO % 1 * min(1, max(times, default=0)))
        launched = time.time_ns()
        job = launch()
        time.sleep(QUIET_S)
        times.append((scheduler.clock_reading(job) - launched) / 1e9)
    return {
        "start_ms": statistics.median(times) * 1e3,
        "start_p99_ms": sorted(times)[math.ceil(0.99 * len(times)) - 1] * 1e3,
        "starts": len(times),
    }


def array(scheduler: Scheduler, sizes: Sizes) -> Figures:
    times = [scheduler.run_array(sizes.array_jobs) for _ in rounds(sizes.arrays, sizes.arrays_s)]
    return {"array_s": statistics.median(times), "arrays": len(times)}


def flood(scheduler: Scheduler, connections: int, goes_on: Callable[[int], bool]) -> list[str]:
    """Gives the acknowledged jobs. Any refusal fails the trial, since it would spoil the rate."""
    numbers = itertools.count()

    def feed(submit: Callable[[int], str]) -> list[str]:
        return [submit(number) for number in itertools.takewhile(goes_on, numbers)]

    with ThreadPoolExecutor(connections) as pool:
        jobs = pool.map(feed, [scheduler.submitter() for _ in range(connections)])
        return list(itertools.chain.from_iterable(jobs))


def for_seconds(seconds: float) -> Callable[[int], bool]:
    end = time.monotonic() + seconds
    return lambda _: time.monotonic() < end


def submit(connections: int, scheduler: Scheduler, sizes: Sizes) -> Figures:
    scheduler.occupy_gpus()
    term, started = scheduler.term(), time.monotonic()
    jobs = flood(scheduler, connections, for_seconds(sizes.submit_s))
    rate = len(jobs) / (time.monotonic() - started)
    return {f"per_second_{connections}": rate, **elections(scheduler, term, str(connections))}


def submit_natively(scheduler: Scheduler, sizes: Sizes) -> Figures:
    assert isinstance(scheduler, Godwit)
    scheduler.occupy_gpus()
    term = scheduler.term()
    result = scheduler.bench_submit(round(scheduler.deep_queue * sizes.queue_share))
    return {
        "native_per_second": result["per_second"],
        "native_p99_ms": result["latency_ms"]["p99"],
        **elections(scheduler, term, "native"),
    }


def elections(scheduler: Scheduler, before: int | None, during: str) -> Figures:
    after = scheduler.term()
    return {} if before is None or after is None else {f"elections_{during}": after - before}


def failover(scheduler: Scheduler, sizes: Sizes) -> Figures:
    scheduler.occupy_gpus()
    times: list[float] = []
    dead = None
    most = sizes.failovers if scheduler.elects else 1
    for number in rounds(most, sizes.failovers_s):
        if dead:
            dead.start()
            scheduler.wait_for_servers()
        dead = scheduler.leader()
        submit = scheduler.submitter(avoiding=dead)
        submit(2 * number)
        killed = time.monotonic()
        kill(dead)
        while not is_accepted(submit, 2 * number + 1):
            if time.monotonic() > killed + PATIENCE_S:
                raise TimeoutError("no server took over")
        times.append(time.monotonic() - killed)
    return {"failover_s": statistics.median(times), "failovers": len(times)}


def is_accepted(submit: Callable[[int], str], number: int) -> bool:
    try:
        submit(number)
    except Refused:
        # Leaves the cores to the election.
        time.sleep(0.01)
        return False
    return True


def memory(scheduler: Scheduler, sizes: Sizes) -> Figures:
    scheduler.occupy_gpus()
    count = round(scheduler.deep_queue * sizes.queue_share)
    server = scheduler.leader()
    before = server.resident_kib()
    if isinstance(scheduler, Godwit):
        scheduler.bench_submit(count)
    else:
        flood(scheduler, CONNECTIONS[0], lambda number: number < count)
    until("every job has been looked at", scheduler.is_settled)
    return {"kib_per_job": (server.resident_kib() - before) / count, "queued": count}


def kept(scheduler: Scheduler, sizes: Sizes) -> Figures:
    scheduler.occupy_gpus()
    acknowledged = set(flood(scheduler, 1, for_seconds(sizes.submit_s)))
    kill(*scheduler.servers)
    for server in scheduler.servers:
        server.start()
    scheduler.wait_for_servers()
    lost = acknowledged - scheduler.known_jobs()
    return {"lost": len(lost), "acknowledged": len(acknowledged)}


@dataclass(frozen=True)
class Method:
    take: Callable[[Scheduler, Sizes], Figures]
    needs_standby: bool = False
    is_godwits_own: bool = False

    def applies_to(self, kind: type[Scheduler]) -> bool:
        return kind is Godwit if self.is_godwits_own else kind.has_standby or not self.needs_standby


# Each measure's trials. Each gets a new cluster, so that none inherits another's queue.
MEASURES: dict[str, dict[str, Method]] = {
    "start": {"start": Method(start)},
    "array": {"array": Method(array)},
    "submit": {
        **{
            f"submit {n} at a time": Method(functools.partial(submit, n)) for n in (1, *CONNECTIONS)
        },
        "bench submit": Method(submit_natively, is_godwits_own=True),
    },
    "failover": {"failover": Method(failover, needs_standby=True)},
    "memory": {"memory": Method(memory)},
    "kept": {"kept": Method(kept)},
}
