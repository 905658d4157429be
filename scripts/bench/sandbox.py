"""Runs a trial in namespaces of its own, and leaves nothing of it behind.

The network has only loopback, so no scheduler can reach a cloud's metadata or another cluster.
The kernel ends every process of the namespace with the first, so no adapter has to stop anything.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import cgroups, machine
from .trial import OUTCOME_FILE, Outcome, Trial

INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# As the namespace's first process, this shell reaps the orphans. It must not exec.
INIT = """
ip link set lo up || exit
# Name look-ups that ask for a configured address do not count 127.0.0.1.
ip address add 127.0.0.2/8 dev lo || exit
echo "127.0.0.1 localhost $HOSTNAME" >hosts && mount --no-mtab --bind hosts /etc/hosts || exit
"$@"
exit
"""
LOG_LINES = 8


def unshare() -> list[str]:
    as_user = [] if os.geteuid() == 0 else ["--map-root-user"]
    namespaces = ["--net", "--uts", "--ipc", "--pid", "--mount-proc"]
    return ["unshare", *as_user, *namespaces, "--fork", "--kill-child"]


def scratch_root() -> Path:
    # /tmp is often in memory.
    return Path(os.environ.get("TMPDIR") or "/var/tmp").resolve()


def check() -> None:
    if not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("bench: this needs unshare and ip, from util-linux and iproute2")
    if subprocess.run([*unshare(), "true"]).returncode != 0:
        sys.exit("bench: cannot make namespaces here; run as root, outside a container")
    root = scratch_root()
    if not root.is_dir() or machine.file_system(root) in ("tmpfs", "ramfs"):
        sys.exit(f"bench: {root} is not a folder on a disk, which fsync needs; set TMPDIR to one")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def show_logs(folder: Path) -> None:
    for log in sorted([*folder.glob("*.log"), *folder.glob("*/logs/*.log")]):
        if lines := log.read_text(errors="replace").splitlines()[-LOG_LINES:]:
            print(f"--- {log.name}", *lines, sep="\n", file=sys.stderr)


def run(trial: Trial) -> Outcome | None:
    """Gives None if the trial failed, which it has then explained."""
    undo = contextlib.ExitStack()
    try:
        scratch = tempfile.TemporaryDirectory(prefix="bench-", dir=scratch_root())
        folder = Path(undo.enter_context(scratch))
        join_cgroup = undo.enter_context(cgroups.contained(f"godwit-{folder.name}"))

        def prepare() -> None:
            # Ctrl-C is for this side, which then ends the trial in one way.
            os.setpgid(0, 0)
            join_cgroup()

        inside = [sys.executable, "-Bm", "bench.trial", json.dumps(dataclasses.asdict(trial))]
        # Nothing of the user's own, such as the address of a real cluster.
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).resolve().parents[1])}
        child = subprocess.Popen(
            [*unshare(), "bash", "-c", INIT, "init", *inside],
            cwd=folder,
            env={**env, "HOME": str(folder), "TMPDIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            preexec_fn=prepare,
        )
        # This closes its input, at which it ends, and waits for that.
        undo.callback(child.communicate)
        if child.wait() != 0:
            show_logs(folder)
            return None
        return Outcome(**json.loads((folder / OUTCOME_FILE).read_text()))
    finally:
        with uninterrupted():
            undo.close()
