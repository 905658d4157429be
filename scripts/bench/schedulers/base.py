"""What the measures ask of a scheduler."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from dashboard.cluster import until

from ..programs import Daemon, run

GPUS = 8
TRUE = "/bin/true"
CLOCK = ("/bin/date", "+%s%N")
ARRAY_PATIENCE_S = 600


def queued_command(number: int) -> list[str]:
    """No two are the same, so no scheduler can keep one copy for all."""
    return [TRUE, "--seed", str(number)]


def reading_in(folder: Path, pattern: str) -> int:
    """Waits for the output of `CLOCK`."""

    def look() -> str:
        return "".join(file.read_text() for file in folder.glob(pattern))

    return int(until(f"{pattern} holds the time", look))


class Scheduler(ABC):
    """A cluster with one worker of `GPUS` GPUs. It is never stopped: it ends with the sandbox."""

    title: ClassVar[str]
    # Enough jobs that they outweigh an idle server's memory, yet are submitted in seconds.
    deep_queue: ClassVar[int]
    has_standby: ClassVar[bool] = True
    # An election's length is random, so it takes several to know it.
    elects: ClassVar[bool] = False

    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        # The processes that hold the queue.
        self.servers: list[Daemon] = []

    def version(self) -> str:
        return str(re.findall(r"\d+\.\d+\S*", run(self.program, "--version"))[0])

    def daemon(self, name: str, *command: str | Path) -> Daemon:
        return Daemon(self.folder / f"{name}.log", *command)

    def occupy_gpus(self) -> None:
        """Starts a job that holds every GPU, so that later ones stay queued."""
        mark = self.folder / "occupied"
        self.submit_job(["/bin/sh", "-c", ': >"$0"; exec sleep 3600', str(mark)], GPUS)
        until("the GPUs are taken", mark.exists)

    def leader(self) -> Daemon:
        return self.servers[0]

    def entrance(self, avoiding: Daemon | None) -> Daemon:
        """The server for a client to use: the leader, which saves a hop, unless it is to die."""
        return next(each for each in (self.leader(), *self.servers) if each is not avoiding)

    def term(self) -> int | None:
        """Raft's, if it has one."""
        return None

    def is_settled(self) -> bool:
        """Whether no work is left over from the submissions that it has acknowledged."""
        return True

    @abstractmethod
    def start(self, with_standby: bool) -> None:
        """Returns once it takes jobs. A replicated scheduler always has its standbys."""

    @abstractmethod
    def wait_for_servers(self) -> None:
        """Until every server has joined and caught up."""

    @abstractmethod
    def submit_job(self, command: Sequence[str], gpus: int) -> str:
        """Gives the job's id."""

    @abstractmethod
    def prepare_clock_job(self) -> Callable[[], str]:
        """Gives a function that just launches the CLI to submit `CLOCK`, and gives the job's id."""

    @abstractmethod
    def clock_reading(self, job: str) -> int:
        """Waits for the job to finish, and gives what it printed."""

    @abstractmethod
    def run_array(self, count: int) -> float:
        """The seconds from launching the CLI until all have finished. Each must succeed."""

    def submitter(self, avoiding: Daemon | None = None) -> Callable[[int], str]:
        """A client for one thread, which submits a `queued_command` and gives the job's id."""
        return lambda number: self.submit_job(queued_command(number), 1)

    @abstractmethod
    def known_jobs(self) -> set[str]:
        """The ids of the unfinished jobs, at least."""
