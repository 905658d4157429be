"""A real cluster in a temporary folder, and the command line pointed at it."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

PATIENCE_S = 90

T = TypeVar("T")


def until(what: str, look: Callable[[], T | None], patience_s: float = PATIENCE_S) -> T:
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.1)
    return found


def environment() -> dict[str, str]:
    """None of the developer's own settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GODWIT_")}
    return {**kept, "GODWIT_CONTAINER_ENGINE": "none", "GODWIT_PATIENCE": f"{PATIENCE_S}s"}


@contextlib.contextmanager
def process(*command: str, errors: IO[str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, env=environment(), stdout=quiet, stderr=errors or quiet
    ) as child:
        try:
            yield child
        finally:
            child.terminate()


@dataclass
class Cluster:
    godwit: str
    folder: Path
    # One for each coordinator.
    urls: list[str]

    def ask(self, *args: str) -> str:
        command = [self.godwit, *args, "--config", str(self.folder / "client.toml")]
        done = subprocess.run(command, env=environment(), capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"godwit {' '.join(args)}: {done.stderr}")
        return done.stdout.strip()

    def json(self, *args: str) -> Any:
        return json.loads(self.ask(*args, "--json"))

    def processes(self) -> Any:
        return json.loads((self.folder / "processes.json").read_text())

    def file(self, contents: object) -> str:
        with tempfile.NamedTemporaryFile(
            "w", suffix=".json", dir=self.folder, delete=False
        ) as file:
            json.dump(contents, file)
        return file.name

    def submit(self, tenant: str, **job: object) -> str:
        return self.ask("submit", "-q", self.file(job), "--tenant", tenant)

    def job_when(self, tenant: str, job: str, holds: Callable[[Any], object]) -> Any:
        def look() -> Any:
            status = self.json("status", job, "--tenant", tenant)
            return holds(status) and status

        return until(f"job {job} is as expected", look)

    def token(self, name: str, role: str, tenant: str | None = None) -> str:
        return self.ask(
            "token", "add", name, "--role", role, *(["--tenant", tenant] if tenant else [])
        )


@contextlib.contextmanager
def dev_cluster(godwit: str, *flags: str) -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory() as name,
        tempfile.TemporaryFile("w+") as errors,
        process(godwit, "dev", "--dir", name, *flags, errors=errors) as dev,
    ):
        folder = Path(name)
        until(
            "the cluster is up", lambda: (folder / "client.toml").exists() or dev.poll() is not None
        )
        if dev.poll() is not None:
            errors.seek(0)
            raise RuntimeError(f"godwit dev did not start: {errors.read()}")
        yield Cluster(godwit, folder, json.loads((folder / "http.json").read_text())["urls"])
