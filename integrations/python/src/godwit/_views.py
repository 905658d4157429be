"""What the client returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

_View = TypeVar("_View", "Submitted", "Job", "Output")


@dataclass(frozen=True)
class Submitted:
    """The job is on a majority of the coordinators' disks."""

    id: int
    #: The key was already taken by this job.
    existing: bool
    #: How many tasks, for an array.
    tasks: int | None
    warnings: list[str]


@dataclass(frozen=True)
class Job:
    """A job as it was when it was read."""

    id: int
    name: str
    state: Literal["pending", "running", "suspended", "succeeded", "failed", "cancelled"]
    #: Why it waits, is stopping, failed or was cancelled.
    reason: str | None
    exit_code: int | None
    #: All that `godwit status --json` shows.
    details: Mapping[str, Any] = field(repr=False)

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"


@dataclass(frozen=True)
class Output:
    """A piece of what one rank printed. It need not be a whole line."""

    attempt: int
    rank: int
    #: A `note` is Godwit's own remark. A `gap` says that output may have been lost with a node.
    stream: Literal["stdout", "stderr", "note", "gap"]
    #: RFC 3339, by the node's clock.
    time: str
    text: str


def read(view: type[_View], answer: Mapping[str, Any]) -> _View:
    """Passes over fields that a later release has added."""
    given = {**answer, "details": answer}
    return view(**{known.name: given[known.name] for known in dataclasses.fields(view)})
