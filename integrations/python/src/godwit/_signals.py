"""Keeps a preset's TERM from overtaking a callback."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType


def leave_stops_to_polling() -> Callable[[], object]:
    """Drops a TERM that comes with a `stop` file, and returns a function that undoes this.

    Trainer and Lightning act on it at a different moment in each rank, which breaks their
    collectives. Any other TERM, such as that of a cancelled job, is handled as before.
    """
    control = os.environ.get("GODWIT_CONTROL_DIR")
    before = signal.getsignal(signal.SIGTERM)
    if not control or before is None or threading.current_thread() is not threading.main_thread():
        return lambda: None
    owner = os.getpid()

    def handle(number: int, frame: FrameType | None) -> None:
        # A forked data loader inherits this handler, and its parent ends it with TERM.
        if os.getpid() == owner and Path(control, "stop").exists():
            return
        if callable(before):
            before(number, frame)
        elif before == signal.SIG_DFL:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handle)
    return lambda: signal.signal(signal.SIGTERM, before)
