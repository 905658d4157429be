"""Describes the machine that the figures come from."""

import os
import platform
import re
import subprocess
from pathlib import Path


def file_system(folder: Path) -> str:
    command = ["findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(folder)]
    return subprocess.check_output(command, text=True).split()[-1]


def describe(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{cores}, {memory:.0f} GiB, Linux {platform.release()}, {file_system(scratch)}, "
        f"load {os.getloadavg()[0]:.1f} at the start"
    )
