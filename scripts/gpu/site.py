"""A `godwit dev` on the real card, and the jobs that the checks run there."""

import contextlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dashboard.cluster import Cluster, dev_cluster, environment, process, until

from .card import Card

JOBS = Path(__file__).resolve().parents[1] / "gpu_jobs"
PATIENCE_S = 600
FIRST, SECOND = "node-1", "node-2"


class Skipped(Exception):
    """This machine lacks what a check needs."""


def expect(holds: object, otherwise: str) -> None:
    """Unlike `assert`, it also checks under `python -O`."""
    if not holds:
        raise AssertionError(otherwise)


def in_bytes(size: str) -> int:
    """Reads a size of Godwit's JSON, such as `81559Mi`."""
    number, prefix, binary = re.findall(r"(\d+)([KMGT]?)(i?)", size)[0]
    return int(int(number) * (1024 if binary else 1000) ** " KMGT".index(prefix or " "))


@dataclass
class Job:
    cluster: Cluster
    id: str

    def status(self) -> Any:
        return self.cluster.json("status", self.id)

    def use(self) -> Any:
        """Its row of `godwit top`."""
        return next(row for row in self.cluster.json("top") if str(row["id"]) == self.id)

    def said(self, what: str, attempt: int = 1) -> list[Any]:
        """The JSON lines of one kind that it has printed."""
        lines = self.cluster.ask("logs", self.id).splitlines()
        said = [json.loads(line) for line in lines if re.fullmatch(r'\{"said".*\}', line)]
        return [line for line in said if (line["said"], line["attempt"]) == (what, attempt)]

    def hear(self, what: str, attempt: int = 1, after: float = 0) -> Any:
        """Waits for the first such line that is later than `after`."""

        def look() -> Any:
            status = self.status()
            line = next((line for line in self.said(what, attempt) if line["at"] > after), None)
            expect(line or not status["finished_at"], f"job {self.id} ended before '{what}'")
            return line

        return until(f"job {self.id} says '{what}'", look, PATIENCE_S)

    def ends_as(self, state: str) -> Any:
        until(f"job {self.id} ends", lambda: self.status()["finished_at"], PATIENCE_S)
        status = self.status()
        expect(status["state"] == state, f"job {self.id} {status['state']}: {status['reason']}")
        return status


@dataclass
class Site:
    cluster: Cluster
    card: Card

    def submit(self, spec: object) -> Job:
        return Job(self.cluster, self.cluster.ask("submit", "-q", self.cluster.file(spec)))

    def node(self, name: str) -> Any:
        return next((node for node in self.cluster.json("nodes") if node["name"] == name), None)

    def keep_to_the_card(self, name: str) -> None:
        """Waits for a node, and takes the machine's other cards out of its use."""
        until(f"{name} is ready", lambda: (node := self.node(name)) and node["state"] == "ready")
        for gpu in self.node(name)["gpus"]:
            if gpu["uuid"] != self.card.uuid and not gpu["quarantine"]:
                self.cluster.ask("gpu", "quarantine", name, gpu["uuid"])

    @contextlib.contextmanager
    def second_node(self, *flags: str) -> Iterator[int]:
        """Another agent with the same card, in place of the first. Gives its process id."""
        godwit, folder = self.cluster.godwit, self.cluster.folder
        add = [godwit, "access", "add", "node", SECOND, "--dir", str(folder)]
        added = subprocess.run(add, env=environment(), check=True, capture_output=True, text=True)
        command = [godwit, "agent", "--config", added.stdout.strip(), "--switch-mig=false"]
        command += ["--data-dir", str(folder / "nodes" / SECOND), "--jobs-as-agent", *flags]
        self.cluster.ask("node", "drain", FIRST)
        with (
            (folder / f"logs/{SECOND}.log").open("a") as log,
            process(*command, errors=log) as agent,
            self.clearing_up(),
        ):
            self.keep_to_the_card(SECOND)
            yield agent.pid

    @contextlib.contextmanager
    def clearing_up(self) -> Iterator[None]:
        """Jobs outlive their agent, so they are ended first."""
        try:
            yield
        finally:
            if jobs := self.cluster.ask("ls", "-q").split():
                self.cluster.ask("cancel", *jobs)
                until("the jobs have ended", lambda: not self.cluster.ask("ls", "-q"))

    def show_logs(self) -> None:
        for job in self.cluster.ask("ls", "--all", "-q").split():
            lines = self.cluster.ask("logs", job).splitlines()[-30:]
            print(self.cluster.ask("status", job), *lines, sep="\n", file=sys.stderr)
        for log in sorted(self.cluster.folder.glob("logs/node-*.log")):
            print(log.name, *log.read_text().splitlines()[-30:], sep="\n", file=sys.stderr)


@contextlib.contextmanager
def running_site(godwit: str, card: Card) -> Iterator[Site]:
    """No agent can switch MIG: `godwit dev` allows that only on simulated cards, and no `GODWIT_`
    variable of the caller's is passed on."""
    with dev_cluster(godwit) as cluster:
        site = Site(cluster, card)
        try:
            with site.clearing_up():
                site.keep_to_the_card(FIRST)
                expect(not site.node(FIRST)["simulated"], "godwit dev found no GPU through NVML")
                yield site
        except Skipped:
            raise
        except (Exception, KeyboardInterrupt):
            site.show_logs()
            raise
