"""Measures a checkpoint's way to and from a local S3 server, beside rclone with the same files.

Godwit's times are whole: from the job's marker to the commit, and from submitting a job that
resumes to the start of its command. minio, rclone and nats-server must be on PATH.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

MIB = 1 << 20
LEAST_SHARE = 0.8
MOST_MEMORY = 256 * MIB
PATIENCE_S = 600
KEY, SECRET = "speed", "speed-secret"

# Links cost nothing, so the upload is all that the job leaves to be timed.
SAVE = """
cp -rl "$SOURCE" "$GODWIT_CHECKPOINT_DIR/entry"
date +%s%N
: >"$GODWIT_CHECKPOINT_DIR/entry/DONE"
"""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def serving(command: list[str], is_ready: Callable[[], object]) -> Iterator[None]:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        give_up = time.monotonic() + PATIENCE_S
        while not is_ready():
            if process.poll() is not None or time.monotonic() > give_up:
                sys.exit(f"{command[0]} did not start")
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


def is_healthy(endpoint: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"{endpoint}/minio/health/cluster", timeout=5):
        return True
    return False


def point_everything_at(endpoint: str, root: Path) -> None:
    """Replaces any settings of the user's own, so that nothing reaches a real store."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GODWIT_", "MINIO_", "RCLONE_")):
            del os.environ[name]
    os.environ.update(
        HOME=str(root),
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        GODWIT_CONFIG=str(root / "dev/client.toml"),
        GODWIT_CONTAINER_ENGINE="none",
        MINIO_ROOT_USER=KEY,
        MINIO_ROOT_PASSWORD=SECRET,
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_UPDATE="off",
        RCLONE_CONFIG=os.devnull,
        RCLONE_S3_PROVIDER="Minio",
        RCLONE_S3_ENDPOINT=endpoint,
        RCLONE_S3_ACCESS_KEY_ID=KEY,
        RCLONE_S3_SECRET_ACCESS_KEY=SECRET,
    )


def fill(folder: Path, size: int, files: int) -> None:
    folder.mkdir()
    for number in range(files):
        with open(folder / f"shard-{number}", "wb") as file:
            for start in range(0, size // files, MIB):
                file.write(os.urandom(min(MIB, size // files - start)))


def rclone_seconds(root: Path, source: Path) -> tuple[float, float]:
    def copy(origin: str | Path, destination: str | Path) -> float:
        os.sync()
        started = time.monotonic()
        run("rclone", "copy", origin, destination)
        return time.monotonic() - started

    times = copy(source, ":s3:bucket/rclone"), copy(":s3:bucket/rclone", root / "copy")
    run("rclone", "delete", ":s3:bucket/rclone")
    shutil.rmtree(root / "copy")
    return times


def godwit_seconds(godwit: str, root: Path, source: Path) -> tuple[float, float]:
    def finish(spec: dict[str, object], *flags: str) -> tuple[str, float, float]:
        """Gives the job, when it was submitted, and the time that it printed."""
        (root / "job.json").write_text(json.dumps(spec))
        os.sync()
        submitted = time.time()
        job = run(godwit, "submit", "-q", root / "job.json", *flags).strip()
        run(godwit, "wait", job, "--timeout", f"{PATIENCE_S}s")
        return job, submitted, int(run(godwit, "logs", job)) / 1e9

    job, _, marked = finish({"run": SAVE, "checkpoint": True, "env": {"SOURCE": str(source)}})
    # A job finishes only once its last checkpoint has been committed.
    finished = datetime.fromisoformat(
        json.loads(run(godwit, "status", job, "--json"))["finished_at"]
    )
    _, submitted, started = finish({"run": "date +%s%N"}, "--resume-from", job)
    run("rclone", "delete", ":s3:bucket/godwit", "--include", "/*/checkpoints/**")
    return finished.timestamp() - marked, started - submitted


def agents_peak_memory(root: Path) -> int:
    processes = json.loads((root / "dev/processes.json").read_text())
    pid = next(process["pid"] for process in processes if process["role"] == "agent")
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def compare(godwit: str, root: Path, size: int, files: int, rounds: int) -> bool:
    source = root / "source"
    fill(source, size, files)
    times = [
        (godwit_seconds(godwit, root, source), rclone_seconds(root, source)) for _ in range(rounds)
    ]
    shutil.rmtree(source)
    shares = []
    for way, name in enumerate(["up", "down"]):
        ours, theirs = (
            size / MIB / statistics.median(each[who][way] for each in times) for who in (0, 1)
        )
        shares.append(ours / theirs)
        speeds = f"Godwit {ours:.0f} MiB/s, rclone {theirs:.0f} MiB/s, {ours / theirs:.0%}"
        print(f"{files} x {size // files // 1024} KiB {name}: {speeds} (median of {rounds})")
    return min(shares) >= LEAST_SHARE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("godwit")
    parser.add_argument("--mib", type=int, default=2048, help="the size of the one large file")
    parser.add_argument("--files", type=int, default=5000, help="how many files of 16 KiB")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as name:
        root, endpoint = Path(name), f"http://{address}"
        point_everything_at(endpoint, root)
        (root / "s3/bucket").mkdir(parents=True)
        minio = ["minio", "server", "--quiet", "--address", address, f"{root}/s3"]
        dev = [args.godwit, "dev", "--dir", f"{root}/dev", "--nodes", "1", "--coordinators", "1"]
        with (
            serving(minio, lambda: is_healthy(endpoint)),
            serving([*dev, "--store", "s3://bucket/godwit"], (root / "dev/client.toml").exists),
        ):
            cases = [(args.mib * MIB, 1), (args.files * 16 * 1024, args.files)]
            are_fast = [compare(args.godwit, root, *case, args.rounds) for case in cases]
            peak = agents_peak_memory(root)
    print(f"the agent's peak memory: {peak / MIB:.0f} MiB")
    if not all(are_fast) or peak > MOST_MEMORY:
        sys.exit(f"missed: the targets are {LEAST_SHARE:.0%} and {MOST_MEMORY // MIB} MiB")


if __name__ == "__main__":
    main()
