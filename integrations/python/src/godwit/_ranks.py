"""How a job's ranks reach one another, and how often they need to."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

AllReduceMax = Callable[[int], int]

# Steps may slow down without warning, and a request waits for up to this many of them.
LONGEST_STRIDE = 32


def all_reduce_max(value: int) -> int:
    """Uses the library that the job has set up. It imports none, since that takes seconds."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return _torch_max(sys.modules["torch"], value)
    for name in ("horovod.torch", "horovod.tensorflow"):
        horovod = sys.modules.get(name)
        if horovod and horovod.is_initialized():
            return int(max(horovod.allgather_object(value, name="godwit")))
    for name in ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "GODWIT_NUM_NODES"):
        if name in os.environ:
            if os.environ[name] == "1":
                break
            raise RuntimeError(
                f"{name} is {os.environ[name]}, but the ranks cannot reach one another; set up "
                "torch.distributed or Horovod first, or give Attempt an all_reduce_max"
            )
    return value


def _torch_max(torch: Any, value: int) -> int:
    backend = str(torch.distributed.get_backend()).lower()
    on_gpu = "nccl" in backend and "gloo" not in backend
    tensor = torch.tensor([value], device="cuda" if on_gpu else "cpu")
    torch.distributed.all_reduce(tensor, op=torch.distributed.ReduceOp.MAX)
    return int(tensor.item())


class Vote:
    """Finds the highest level that any rank has seen, in rounds about `interval` seconds apart.

    Clocks differ, so ranks cannot each decide when a round is due. Each round's one number also
    carries the fewest calls that any of them wants until the next.
    """

    def __init__(self, reduce: AllReduceMax, interval: float) -> None:
        self._reduce = reduce
        self._interval = interval
        self._stride = 1
        self._calls = 0
        self._last_round = time.monotonic()

    def take(self, look: Callable[[], int]) -> int:
        """The agreed level, or 0 between rounds."""
        self._calls += 1
        if self._calls < self._stride:
            return 0
        level = look()
        call_time = max(time.monotonic() - self._last_round, 1e-9) / self._calls
        stride = max(1, int(min(self._interval / call_time, 2 * self._stride, LONGEST_STRIDE)))
        agreed = int(self._reduce((level + 1) * LONGEST_STRIDE - stride))
        level, rest = divmod(agreed, LONGEST_STRIDE)
        self._stride, self._calls, self._last_round = LONGEST_STRIDE - rest, 0, time.monotonic()
        return level
