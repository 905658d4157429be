"""An adapter for each scheduler."""

from .base import Scheduler
from .godwit import Godwit
from .hyperqueue import HyperQueue
from .nomad import Nomad
from .slurm import Slurm

SCHEDULERS: dict[str, type[Scheduler]] = {
    "godwit": Godwit,
    "slurm": Slurm,
    "nomad": Nomad,
    "hq": HyperQueue,
}
