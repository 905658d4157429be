"""The job's half of the checkpoint contract."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import _ranks

_CARRY_ON, _SAVE, _STOP = range(3)
_REPORT_SECONDS = 0.25
_LOCAL_RANKS = ("LOCAL_RANK", "HOROVOD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK")


@dataclass(frozen=True)
class Request:
    """What Godwit asks of the job at this step. `stop` always comes with `save`."""

    save: bool = False
    stop: bool = False


class Attempt:
    """This process's view of one run of its job. Make one in each rank.

    `poll`, `checkpoint` and `complete` are collective: every rank calls them, in the same order.

    Args:
        all_reduce_max: Gives every rank the largest of their integers, and returns only once all
            have called it. By default torch.distributed or Horovod, whichever is set up.
        poll_seconds: About how often `poll` has the ranks confer. With 0 they do at every call.
        local_dir: Outside Godwit, the folder to save in and to resume from. Without it,
            checkpoints go to `./checkpoints` and nothing is resumed.

    Attributes:
        number: Counts a job's attempts from 1. It is None outside Godwit.
        checkpoint_dir: Where this attempt's checkpoints go.
        resume_from: The checkpoint to load, or None on a first start.
    """

    def __init__(
        self,
        *,
        all_reduce_max: _ranks.AllReduceMax | None = None,
        poll_seconds: float = 0.25,
        local_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if not poll_seconds >= 0:
            raise ValueError(f"poll_seconds is {poll_seconds}; give 0 or more")
        env = os.environ
        self.number: int | None = None
        self.resume_from: Path | None = None
        self._control: Path | None = None
        self._marker = env.get("GODWIT_CHECKPOINT_MARKER", "DONE")
        if env.get("GODWIT_CONTROL_DIR"):
            self.number = int(env["GODWIT_ATTEMPT"])
            self.checkpoint_dir = Path(env["GODWIT_CHECKPOINT_DIR"])
            if env.get("GODWIT_RESUME_FROM"):
                self.resume_from = Path(env["GODWIT_RESUME_FROM"])
            self._control = Path(env["GODWIT_CONTROL_DIR"])
        else:
            self.checkpoint_dir = Path("checkpoints" if local_dir is None else local_dir).absolute()
            if local_dir is not None:
                self.resume_from = _newest(self.checkpoint_dir)

        self._reduce = all_reduce_max or _ranks.all_reduce_max
        # A worker that joins would not know when the others' next round is due.
        self._is_live = "HOROVOD_ELASTIC" in env
        self._vote = _ranks.Vote(self._reduce, 0 if self._is_live else poll_seconds)
        self._is_first_node = env.get("GODWIT_NODE_RANK", "0") == "0"
        self._reports = all(env.get(name, "0") == "0" for name in _LOCAL_RANKS)
        self._unreported: dict[str, int | None] | None = None
        self._reported_at = -math.inf
        self._stopping = False

    def report(self, step: int, total: int | None = None) -> None:
        """Tells Godwit how many steps are done, over all attempts. Any rank may, at any time."""
        self._unreported = {"step": int(step), "total": None if total is None else int(total)}
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._write_progress()

    def poll(self, step: int, total: int | None = None) -> Request:
        """Reports a finished step, and gives every rank the same request at the same step."""
        self.report(step, total)
        if self._control is None:
            return Request()
        level = _STOP if self._stopping else self._vote.take(self._look)
        if level == _STOP:
            self._stopping = True
            # An earlier stage of the script may have finished, but this one has not.
            (self._control / "finished").unlink(missing_ok=True)
        return Request(save=level >= _SAVE, stop=level == _STOP)

    @contextlib.contextmanager
    def checkpoint(self, name: str) -> Iterator[Path]:
        """Gives a folder to save in, and completes it unless the block raises."""
        folder = self.checkpoint_dir / name
        self._check_entry(folder, name)
        folder.mkdir(parents=True, exist_ok=True)
        if self._marker:
            # Under a name that is used again, nobody writes until the old marker is gone.
            (folder / self._marker).unlink(missing_ok=True)
        self._reduce(0)
        yield folder
        self.complete(folder)

    def complete(self, folder: str | os.PathLike[str]) -> None:
        """Waits for every rank, and marks a folder in `checkpoint_dir` as a whole checkpoint."""
        folder = Path(folder).absolute()
        self._check_entry(folder, folder.name)
        self._write_progress()
        if self._control:
            (self._control / "save").unlink(missing_ok=True)
        self._reduce(0)
        if self._marker:
            marker = folder / self._marker
            marker.parent.mkdir(parents=True, exist_ok=True)
            # To touch it a second time would announce a second checkpoint.
            with contextlib.suppress(FileExistsError):
                marker.touch(exist_ok=False)

    def finish(self) -> None:
        """Says that the work is done, so that exit status 0 ends the job even after a stop."""
        self._write_progress()
        if self._control:
            (self._control / "finished").touch()

    def _look(self) -> int:
        assert self._control
        # A live job carries on when any other node is told to go.
        if (self._is_first_node or not self._is_live) and (self._control / "stop").exists():
            return _STOP
        # Every node gets the request, and one that gets it late must not cause a second save.
        return _SAVE if self._is_first_node and (self._control / "save").exists() else _CARRY_ON

    def _write_progress(self) -> None:
        progress, self._unreported = self._unreported, None
        if progress and self._control and self._reports:
            self._reported_at = time.monotonic()
            draft = self._control / f".progress-{os.getpid()}"
            # A full disk is no reason to stop training.
            with contextlib.suppress(OSError):
                draft.write_text(json.dumps(progress))
                draft.replace(self._control / "progress")

    def _check_entry(self, folder: Path, name: str) -> None:
        is_passed_over = name.startswith(".") or name.endswith(".tmp") or not name.isprintable()
        if is_passed_over or folder.parent.resolve() != self.checkpoint_dir.resolve():
            raise ValueError(
                f"Godwit would not store {str(folder)!r}; save in a folder directly inside "
                f"{str(self.checkpoint_dir)!r}, with a plain name such as step-100"
            )


def _newest(folder: Path) -> Path | None:
    def age(marker: Path) -> tuple[int, int, str]:
        # Two markers may share a tick of the clock, and then step-9 comes before step-10.
        return marker.stat().st_mtime_ns, len(marker.parent.name), marker.parent.name

    markers = list(folder.glob("*/DONE"))
    return max(markers, key=age).parent if markers else None
