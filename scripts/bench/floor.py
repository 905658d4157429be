"""What the machine itself takes to run a program and to make a write durable."""

import os
import statistics
import time
from pathlib import Path

from .measures import Figures
from .schedulers.base import GPUS, TRUE

ROUNDS = 5
APPENDS = 500


def spawn_seconds(count: int, at_once: int) -> float:
    # posix_spawn does not copy the interpreter's page tables, as fork would.
    started = time.perf_counter()
    for number in range(count + at_once):
        if number >= at_once:
            os.wait()
        if number < count:
            os.posix_spawn(TRUE, [TRUE], {})
    return time.perf_counter() - started


def append_ms(folder: Path) -> float:
    times = []
    with open(folder / "appended", "ab", buffering=0) as file:
        for _ in range(APPENDS):
            started = time.perf_counter()
            file.write(b"x" * 4096)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


def measure(folder: Path, count: int) -> Figures:
    # The best round: a floor that other work had raised would make a target easier.
    serial, parallel = (
        min(spawn_seconds(count, at_once) for _ in range(ROUNDS)) for at_once in (1, GPUS)
    )
    return {
        "spawns": count,
        "spawns_serial_s": serial,
        "spawns_parallel_s": parallel,
        "append_ms": append_ms(folder),
    }
