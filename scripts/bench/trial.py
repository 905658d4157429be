"""One measurement of one scheduler, on a new cluster. This is what runs inside the sandbox."""

import json
import os
import sys
import threading
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

from . import floor
from .measures import FULL, MEASURES, QUICK, Figures
from .schedulers import SCHEDULERS

FLOOR = "floor"
OUTCOME_FILE = "outcome.json"


@dataclass(frozen=True)
class Trial:
    scheduler: str
    program: str
    name: str
    quick: bool


@dataclass(frozen=True)
class Outcome:
    figures: Figures
    # Asked in here, because even for that Slurm looks its controller up in DNS.
    version: str = ""


def take(trial: Trial, folder: Path) -> Outcome:
    sizes = QUICK if trial.quick else FULL
    if trial.name == FLOOR:
        return Outcome(floor.measure(folder, sizes.array_jobs))
    method = next(each[trial.name] for each in MEASURES.values() if trial.name in each)
    scheduler = SCHEDULERS[trial.scheduler](trial.program, folder)
    scheduler.start(with_standby=method.needs_standby)
    # The first job shows that the cluster is whole, and pays for whatever is loaded only once.
    scheduler.run_array(1)
    return Outcome(method.take(scheduler, sizes), scheduler.version())


def end_with_input() -> None:
    """The input closes when the benchmark ends, even if it is killed."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    if os.getppid() != 1:
        sys.exit("a trial runs only in its sandbox; use ./x bench")
    threading.Thread(target=end_with_input, daemon=True).start()
    try:
        outcome = take(Trial(**json.loads(sys.argv[1])), Path.cwd())
        Path(OUTCOME_FILE).write_text(json.dumps(asdict(outcome)))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    # An orderly exit would wait for daemons that the kernel is about to end.
    os._exit(0)


if __name__ == "__main__":
    main()
