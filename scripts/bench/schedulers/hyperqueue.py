"""HyperQueue: one server with a journal, and no standby. This adapter has not run."""

import json
import os
import time
from collections.abc import Callable, Sequence

from ..programs import once_answering, run
from .base import CLOCK, GPUS, TRUE, Scheduler, reading_in


class HyperQueue(Scheduler):
    title = "HyperQueue"
    deep_queue = 3_000
    has_standby = False

    def start(self, with_standby: bool) -> None:
        os.environ["HQ_SERVER_DIR"] = str(self.folder / "server")
        flags = ["--host", "127.0.0.1", "--journal", str(self.folder / "journal")]
        self.servers.append(self.daemon("server", self.program, "server", "start", *flags))
        self.wait_for_servers()
        flags = ["--hostname", "localhost", "--detect-resources=none", f"--cpus={GPUS}"]
        flags += ["--resource", f"gpus/nvidia=range(0-{GPUS - 1})"]
        self.daemon("worker", self.program, "worker", "start", *flags)

    def wait_for_servers(self) -> None:
        once_answering("the server is up", lambda: run(self.program, "server", "info"))

    def submit(self, command: Sequence[str], gpus: int, *flags: str, output: str = "none") -> str:
        job = ["--resource", f"gpus/nvidia={gpus}", f"--stdout={output}", "--stderr=none", *flags]
        answer = run(self.program, "--output-mode=json", "submit", *job, "--", *command)
        return str(json.loads(answer)["id"])

    def submit_job(self, command: Sequence[str], gpus: int) -> str:
        return self.submit(command, gpus)

    def prepare_clock_job(self) -> Callable[[], str]:
        return lambda: self.submit(CLOCK, 1, output=f"{self.folder}/%{{JOB_ID}}.out")

    def clock_reading(self, job: str) -> int:
        run(self.program, "job", "wait", job)
        return reading_in(self.folder, f"{job}.out")

    def run_array(self, count: int) -> float:
        launched = time.monotonic()
        run(self.program, "job", "wait", self.submit([TRUE], 1, f"--array=1-{count}"))
        return time.monotonic() - launched

    def known_jobs(self) -> set[str]:
        listing = run(self.program, "--output-mode=json", "job", "list", "--all")
        return {str(job["id"]) for job in json.loads(listing)}
