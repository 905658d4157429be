"""Runs a scheduler's commands and daemons."""

import contextlib
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from dashboard.cluster import until


class Refused(RuntimeError):
    """A command or a request did not succeed."""


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Refused(f"{' '.join(map(str, command))}: {done.stderr or done.stdout}")
    return done.stdout.strip()


def once_answering(what: str, holds: Callable[[], object]) -> None:
    """Waits on a daemon that is starting, and so may refuse to be asked."""

    def look() -> object:
        with contextlib.suppress(Refused):
            return holds()
        return False

    until(what, look)


class Daemon:
    def __init__(self, log: Path, *command: str | Path) -> None:
        self.log, self.command = log, command
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def resident_kib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


def kill(*daemons: Daemon) -> None:
    """All get the signal before any is waited for, so that none has time to act on a death."""
    for daemon in daemons:
        daemon.process.kill()
    for daemon in daemons:
        daemon.process.wait()
