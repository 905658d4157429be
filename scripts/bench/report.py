"""A run's figures as one Markdown table, and as JSON."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

from . import targets
from .measures import Figures
from .schedulers import SCHEDULERS
from .schedulers.base import GPUS
from .targets import Target, best_rate
from .trial import FLOOR


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    quick: bool
    figures: dict[str, Figures] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Row:
    title: str
    value: Callable[[Figures], float]
    unit: str = ""
    # What the figure rests on, such as the number of samples.
    basis: Callable[[Figures], str] | None = None
    # The peers' figure that Godwit's is held against, if that is another.
    against: Callable[[Figures], float] | None = None
    is_rate: bool = False
    has_ratio: bool = True
    target: Target | None = None


def counted(name: str, wording: str) -> Callable[[Figures], str]:
    return lambda figures: wording.format(f"{figures[name]:,.0f}")


def rows(array_jobs: str) -> list[Row]:
    return [
        Row(
            "CLI launch to the job's first instruction, median",
            itemgetter("start_ms"),
            " ms",
            counted("starts", "n={}"),
            target=targets.START,
        ),
        Row("The same, p99", itemgetter("start_p99_ms"), " ms"),
        Row(
            f"{array_jobs} one-GPU jobs as an array",
            itemgetter("array_s"),
            " s",
            counted("arrays", "n={}"),
            target=targets.ARRAY,
        ),
        Row("Submissions a second, one at a time", itemgetter("per_second_1"), is_rate=True),
        Row(
            "The same, many in flight",
            lambda figures: best_rate(figures)[0],
            basis=lambda figures: f"{best_rate(figures)[1]} at once",
            is_rate=True,
        ),
        Row(
            "The same, by `godwit bench submit`",
            itemgetter("native_per_second"),
            basis=lambda figures: f"p99 {number(figures['native_p99_ms'])} ms",
            against=lambda figures: best_rate(figures)[0],
            is_rate=True,
            target=targets.SUBMISSIONS,
        ),
        Row(
            "Elections under those loads",
            targets.elections,
            has_ratio=False,
            target=targets.ELECTIONS,
        ),
        Row(
            "Leader killed to the next accepted submission",
            itemgetter("failover_s"),
            " s",
            counted("failovers", "n={}"),
            target=targets.FAILOVER,
        ),
        Row(
            "Memory for each queued job",
            itemgetter("kib_per_job"),
            " KiB",
            counted("queued", "{} jobs"),
            target=targets.MEMORY,
        ),
        Row(
            "Acknowledged jobs lost to `kill -9` of every server",
            itemgetter("lost"),
            basis=counted("acknowledged", "of {}"),
            has_ratio=False,
        ),
    ]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(row: Row, figures: Figures) -> str:
    try:
        basis = f" ({row.basis(figures)})" if row.basis else ""
        return f"{number(row.value(figures))}{row.unit}{basis}"
    except KeyError:
        return ""


def ratios(row: Row, results: Results) -> str:
    """How many times better Godwit is than each peer."""
    found = []
    for name in results.versions:
        with contextlib.suppress(KeyError):
            ours = row.value(results.figures["godwit"])
            theirs = (row.against or row.value)(results.figures[name])
            if row.has_ratio and name != "godwit" and min(ours, theirs) > 0:
                ratio = ours / theirs if row.is_rate else theirs / ours
                found.append(f"{number(ratio)} ({SCHEDULERS[name].title})")
    return ", ".join(found)


def verdict(target: Target | None, results: Results) -> str:
    if not target:
        return ""
    reached, word = target.judge(results.figures)
    figure = "" if reached is None else f", {number(reached)}{target.unit}"
    return f"{target.wording}: **{word}**{figure}"


def table_rows(results: Results) -> list[Row]:
    """Those that have a figure."""
    every = rows(number(results.figures[FLOOR].get("spawns", 0)))
    taken = [results.figures.get(name, {}) for name in results.versions]
    return [row for row in every if any(cell(row, figures) for figures in taken)]


def markdown(results: Results) -> str:
    notes = [f"Machine: {results.machine}."]
    if floor := results.figures[FLOOR]:
        serial = floor["spawns_serial_s"]
        notes.append(
            f"Floor: {floor['spawns']} forks, execs and waits of `true` take {number(serial)} s "
            f"one at a time ({number(serial / floor['spawns'] * 1e3)} ms each) and "
            f"{number(floor['spawns_parallel_s'])} s {GPUS} at a time. "
            f"A 4 KiB append with fdatasync takes {number(floor['append_ms'])} ms."
        )
    if results.quick:
        notes.append("**These are the sizes of `--quick`, too small to judge by.**")
    if results.failed:
        notes.append(f"**Failed: {'; '.join(results.failed)}.**")

    titles = [f"{SCHEDULERS[name].title} {version}" for name, version in results.versions.items()]
    head = ["measure", *titles, "Godwit is better by a factor of", "target"]
    lines = [f"| {' | '.join(head)} |", "|---" * len(head) + "|"]
    for row in table_rows(results):
        figures = [cell(row, results.figures.get(name, {})) for name in results.versions]
        cells = [row.title, *figures, ratios(row, results), verdict(row.target, results)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*notes, "", *lines])


def as_json(results: Results) -> dict[str, object]:
    judged = []
    for row in table_rows(results):
        if row.target:
            reached, word = row.target.judge(results.figures)
            about = {"measure": row.title, "target": row.target.wording}
            judged.append({**about, "reached": reached, "verdict": word})
    return {**dataclasses.asdict(results), "targets": judged}
