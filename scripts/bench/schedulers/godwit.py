"""Godwit: a `godwit dev` with three coordinators, which fsync and ask for logins as ever."""

import contextlib
import json
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dashboard.cluster import dev_cluster, until

from ..api import Api
from ..programs import Daemon, Refused, once_answering, run
from .base import ARRAY_PATIENCE_S, CLOCK, GPUS, TRUE, Scheduler, queued_command

# The default of 100 requests a second for each token would be all that the HTTP figures show.
HTTP_RATE = 1_000_000
IN_FLIGHT = 1_000
# Never closed: an orderly stop would only take time.
RUNNING = contextlib.ExitStack()


class Godwit(Scheduler):
    title = "Godwit"
    deep_queue = 100_000
    elects = True

    def start(self, with_standby: bool) -> None:
        flags = ["--coordinators", "3", "--nodes", "1", "--gpus", str(GPUS)]
        self.cluster = RUNNING.enter_context(dev_cluster(self.program, *flags))
        os.environ["GODWIT_CONFIG"] = str(self.cluster.folder / "client.toml")
        self.token = json.loads((self.cluster.folder / "http.json").read_text())["token"]
        self.take_over_coordinators()
        self.check_authentication()

    def take_over_coordinators(self) -> None:
        """`godwit dev` has no flag for the HTTP rate, and does not restart what is killed."""
        started = [each for each in self.cluster.processes() if each["role"] == "coordinator"]
        for each in started:
            os.kill(each["pid"], signal.SIGKILL)
        folders = [Path(f"/proc/{each['pid']}") for each in started]
        until("the coordinators have gone", lambda: not any(map(Path.exists, folders)))
        self.names = [each["name"] for each in started]
        for name in self.names:
            command = [
                self.program,
                "coordinator",
                "--config",
                f"{self.cluster.folder}/{name}.toml",
            ]
            self.servers.append(self.daemon(name, *command, "--http-rate", str(HTTP_RATE)))
        self.wait_for_servers()

    def check_authentication(self) -> None:
        address = re.findall(r"@([\d.]+:\d+)", Path(os.environ["GODWIT_CONFIG"]).read_text())[0]
        expect_refusal("login", lambda: run(self.program, "ls", "--nats", f"nats://{address}"))
        expect_refusal("401", lambda: Api(self.cluster.urls[0]).call("/v1/jobs"))

    def api(self, server: Daemon) -> Api:
        return Api(self.cluster.urls[self.servers.index(server)], self.token)

    def status(self) -> Any:
        return self.cluster.json("cluster", "status")

    def wait_for_servers(self) -> None:
        def are_up() -> bool:
            views = [self.api(server).call("/v1/cluster") for server in self.servers]
            return all(it["reachable"] and not it["lag"] for it in views[-1]["coordinators"])

        once_answering("the coordinators are up", are_up)

    def leader(self) -> Daemon:
        return self.servers[self.names.index(self.status()["leader"])]

    def term(self) -> int:
        return int(self.status()["term"])

    def submit_file(self, file: str) -> str:
        return run(self.program, "submit", "-q", file)

    def submit_job(self, command: Sequence[str], gpus: int) -> str:
        return self.submit_file(self.cluster.file({"run": command, "gpus": gpus}))

    def prepare_clock_job(self) -> Callable[[], str]:
        file = self.cluster.file({"run": CLOCK, "gpus": 1})
        return lambda: self.submit_file(file)

    def clock_reading(self, job: str) -> int:
        run(self.program, "wait", job, "--timeout", "1m")
        return int(run(self.program, "logs", job))

    def run_array(self, count: int) -> float:
        file = self.cluster.file({"run": [TRUE], "gpus": 1, "array": f"1-{count}"})
        launched = time.monotonic()
        run(self.program, "wait", self.submit_file(file), "--timeout", f"{ARRAY_PATIENCE_S}s")
        return time.monotonic() - launched

    def submitter(self, avoiding: Daemon | None = None) -> Callable[[int], str]:
        api = self.api(self.entrance(avoiding))
        return lambda n: str(api.call("/v1/jobs", {"run": queued_command(n), "gpus": 1})["id"])

    def bench_submit(self, count: int) -> Any:
        flags = ["--jobs", str(count), "--in-flight", str(IN_FLIGHT), "--keep", "--json"]
        return json.loads(run(self.program, "bench", "submit", *flags))

    def known_jobs(self) -> set[str]:
        return set(run(self.program, "ls", "-q").split())


def expect_refusal(saying: str, ask: Callable[[], object]) -> None:
    try:
        ask()
    except Refused as refusal:
        if saying in str(refusal):
            return
        raise
    raise RuntimeError("authentication is off: a request with no login was answered")
