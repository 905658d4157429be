"""Godwit's targets, each judged only from figures of the same run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .measures import CONNECTIONS, Figures

# By scheduler. Asking for a figure that was not taken raises KeyError.
Run = Mapping[str, Figures]


def best_rate(figures: Figures) -> tuple[float, int]:
    """With how many connections it was reached."""
    return max((figures[f"per_second_{count}"], count) for count in CONNECTIONS)


def elections(figures: Figures) -> float:
    counts = [count for name, count in figures.items() if name.startswith("elections_")]
    if not counts:
        raise KeyError("elections")
    return sum(counts)


@dataclass(frozen=True)
class Target:
    wording: str
    reached: Callable[[Run], float]
    unit: str
    at_least: float = float("-inf")
    at_most: float = float("inf")

    def judge(self, run: Run) -> tuple[float | None, str]:
        try:
            reached = self.reached(run)
        except KeyError:
            return None, "not judged"
        return reached, "met" if self.at_least <= reached <= self.at_most else "missed"


START = Target(
    "40 times faster than the better of Slurm and Nomad",
    lambda run: min(run["slurm"]["start_ms"], run["nomad"]["start_ms"]) / run["godwit"]["start_ms"],
    " times",
    at_least=40,
)
ARRAY = Target(
    "within 3 times the floor, one at a time",
    lambda run: run["godwit"]["array_s"] / run["floor"]["spawns_serial_s"],
    " times",
    at_most=3,
)
SUBMISSIONS = Target(
    "200 times Nomad's best",
    lambda run: (
        run["godwit"]["native_per_second"]
        / max(run["nomad"]["per_second_1"], best_rate(run["nomad"])[0])
    ),
    " times",
    at_least=200,
)
ELECTIONS = Target("none", lambda run: elections(run["godwit"]), "", at_most=0)
FAILOVER = Target(
    "half of Nomad's time",
    lambda run: run["godwit"]["failover_s"] / run["nomad"]["failover_s"],
    " of it",
    at_most=0.5,
)
MEMORY = Target("1 KiB", lambda run: run["godwit"]["kib_per_job"], " KiB", at_most=1)
