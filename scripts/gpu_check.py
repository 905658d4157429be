"""Checks Godwit on this machine's first NVIDIA GPU, and prints what it measures.

It needs an idle card with 16 GB or more and MIG off, nats-server, and a Python with a CUDA build of
PyTorch to run it. It changes none of the card's settings.

Usage: gpu_check.py GODWIT [CHECK...]
"""

import shutil
import sys
import traceback
from collections.abc import Callable

from gpu import card, discovery, migration, sharing
from gpu.site import Site, Skipped, running_site

CHECKS: dict[str, Callable[[Site], None]] = {
    "discovery": discovery.check,
    "use": sharing.check_use,
    "mps": sharing.check_mps,
    "advisory": sharing.check_advisory,
    "migration": migration.check,
    "drill": migration.check_drill,
}


def outcome(godwit: str, gpu: card.Card, name: str) -> str:
    print(f"\n== {name}", flush=True)
    try:
        with running_site(godwit, gpu) as site:
            CHECKS[name](site)
    except Skipped as why:
        return f"skipped: {why}"
    except Exception:
        traceback.print_exc()
        return "FAILED"
    return "passed"


def main(godwit: str, names: list[str]) -> None:
    gpu = card.first_usable()
    before = card.query(card.SETTINGS)
    print(f"{gpu.name}, driver {gpu.driver}, PyTorch {gpu.pytorch}")
    outcomes = {name: outcome(godwit, gpu, name) for name in names}
    outcomes["settings unchanged"] = "passed" if card.query(card.SETTINGS) == before else "FAILED"
    print("", *(f"{name}: {word}" for name, word in outcomes.items()), sep="\n")
    sys.exit("FAILED" in outcomes.values())


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CHECKS):
        sys.exit(f"{__doc__}CHECK is one of {', '.join(CHECKS)}. The default is all of them.")
    if not shutil.which(sys.argv[1]):
        sys.exit(f"{sys.argv[1]} is not a program; give the path of a godwit binary")
    main(sys.argv[1], sys.argv[2:] or list(CHECKS))
