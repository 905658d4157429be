"""The command line: installs what is missing, runs each trial in turn and prints the report."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path

from . import machine, report, sandbox
from .measures import MEASURES
from .schedulers import SCHEDULERS
from .trial import FLOOR, Trial

SCRIPTS = Path(__file__).resolve().parents[1]


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def program(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return os.path.abspath(found)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./x bench", description="Measures Godwit beside other schedulers; see docs/peers.md."
    )
    add = parser.add_argument
    add("--godwit", type=program, metavar="BINARY", help="skips the release build")
    add("--hq", type=program, metavar="PATH", help="adds HyperQueue, with this command")
    add("--only", type=some_of(SCHEDULERS), metavar="A,B", help=", ".join(SCHEDULERS))
    add("--measures", type=some_of(MEASURES), metavar="A,B", help=", ".join(MEASURES))
    add("--json", type=Path, metavar="FILE", help="also writes the report here")
    add("--quick", action="store_true", help="small sizes, which only show that it works")
    args = parser.parse_args()
    args.only = args.only or [name for name in SCHEDULERS if name != "hq" or args.hq]
    args.measures = args.measures or list(MEASURES)
    if "hq" in args.only and not args.hq:
        parser.error("--only: hq needs --hq PATH")
    if args.json and (args.json.is_dir() or not os.access(args.json.parent, os.W_OK)):
        parser.error(f"--json: cannot write {args.json}")
    if os.geteuid() != 0 and {"slurm", "nomad"} & set(args.only):
        parser.error("Slurm's and Nomad's workers need root; run as root, or give --only godwit")
    return args


def install(name: str) -> str:
    """Gives the scheduler's main program."""
    if name == "godwit":
        build = ["cargo", "build", "--locked", "--release", "--package", "godwit"]
        subprocess.run(build, check=True)
        target = subprocess.check_output(SCRIPTS / "target-dir.sh", text=True).strip()
        return f"{target}/release/godwit"
    if name == "nomad":
        subprocess.run([SCRIPTS / "install-env.sh", "nomad"], check=True)
        return "nomad"
    subprocess.run([SCRIPTS / "install-slurm.sh"], check=True)
    return "sbatch"


def record(trial: Trial, results: report.Results) -> None:
    started, name = time.monotonic(), f"{trial.scheduler}, {trial.name}"
    figures = results.figures.setdefault(trial.scheduler, {})
    if outcome := sandbox.run(trial):
        figures.update(outcome.figures)
        if outcome.version:
            results.versions[trial.scheduler] = outcome.version
        print(f"bench: {name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    else:
        results.failed.append(name)
        print(f"bench: {name}: FAILED", file=sys.stderr)


def main() -> None:
    args = arguments()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    sandbox.check()
    programs = {name: getattr(args, name, None) or install(name) for name in args.only}
    versions = dict.fromkeys(args.only, "")
    results = report.Results(machine.describe(sandbox.scratch_root()), versions, args.quick)

    # Measure by measure, so that the figures of one ratio are taken close together.
    trials = [Trial(FLOOR, "", FLOOR, args.quick)] + [
        Trial(name, programs[name], trial, args.quick)
        for measure in args.measures
        for trial, method in MEASURES[measure].items()
        for name in args.only
        if method.applies_to(SCHEDULERS[name])
    ]
    for trial in trials:
        record(trial, results)

    print(report.markdown(results))
    if args.json:
        args.json.write_text(json.dumps(report.as_json(results), indent=2) + "\n")
    sys.exit(bool(results.failed))


if __name__ == "__main__":
    for number in sandbox.INTERRUPTS:
        signal.signal(number, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except subprocess.CalledProcessError as error:
        sys.exit(f"bench: {error}")
