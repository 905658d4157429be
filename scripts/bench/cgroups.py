"""Removes the cgroups that a trial's schedulers make, which no namespace takes with it."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from dashboard.cluster import until

ROOT = Path("/sys/fs/cgroup")


def own() -> Path | None:
    """This process's cgroup in v2, if it may make others there."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        for mount in (ROOT, ROOT / "unified"):
            if line.startswith("0::") and os.access(mount / line[4:] / "cgroup.procs", os.W_OK):
                return mount / line[4:] if (mount / "cgroup.controllers").exists() else None
    return None


def of_nomad() -> set[Path]:
    """Nomad makes these at the top, wherever it runs."""
    return {*ROOT.glob("*/nomad"), *ROOT.glob("nomad.slice")}


def remove(top: Path) -> None:
    def is_gone() -> bool:
        for folder, _, _ in os.walk(top, topdown=False):
            # A process that has just died may count for a moment longer.
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not top.exists()

    try:
        until(f"{top} is removed", is_gone, patience_s=5)
    except TimeoutError as error:
        print(f"bench: {error}", file=sys.stderr)


@contextlib.contextmanager
def contained(name: str) -> Iterator[Callable[[], None]]:
    """Gives a function that moves its caller to a new cgroup, where Godwit then makes its own."""
    before = of_nomad()
    made = [parent / name] if (parent := own()) else []

    def join() -> None:
        for cgroup in made:
            (cgroup / "cgroup.procs").write_text("0")

    try:
        for cgroup in made:
            cgroup.mkdir()
        yield join
    finally:
        for top in (*made, *(of_nomad() - before)):
            remove(top)
