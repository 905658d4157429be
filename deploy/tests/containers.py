"""Docker containers, on a network that leads nowhere else."""

import contextlib
import json
import secrets
import subprocess

from rig.processes import output, until


def docker(*words, **more):
    return output("docker", *words, **more).strip()


def unique(kind):
    return f"godwit-test-{kind}-{secrets.token_hex(4)}"


def eventually(what, attempt):
    """Waits for a result that is true, from commands that may fail meanwhile."""
    last = None

    def look():
        nonlocal last
        try:
            return attempt()
        except (RuntimeError, OSError) as error:
            last = error

    try:
        return until(what, look, pause_s=0.3)
    except TimeoutError as error:
        raise error from last


class Container:
    def __init__(self, name):
        self.name = name

    def inspect(self):
        return json.loads(docker("inspect", self.name))[0]

    def address(self):
        (network,) = self.inspect()["NetworkSettings"]["Networks"].values()
        return network["IPAddress"]

    def run(self, *command, stdin=None):
        return docker("exec", "--interactive", self.name, *command, stdin=stdin)

    def log(self):
        command = ["docker", "logs", "--tail=40", self.name]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


class Network(contextlib.ExitStack):
    """On leaving, it prints its containers' logs, which pytest shows after a failure."""

    def __enter__(self):
        self.name = unique("network")
        self.containers = []
        docker("network", "create", "--internal", self.name)
        self.callback(docker, "network", "rm", self.name)
        self.callback(self._remove_containers)
        return self

    def start(self, host, *words, aliases=()):
        container = Container(unique(host))
        docker(
            *("create", "--pull=never", f"--name={container.name}", f"--hostname={host}"),
            f"--network={self.name}",
            *(f"--network-alias={alias}" for alias in aliases),
            *words,
        )
        self.containers.append(container)
        docker("start", container.name)
        return container

    def _remove_containers(self):
        for container in self.containers:
            print(f"--- {container.name}\n{container.log().decode(errors='replace')}")
        if self.containers:
            docker("rm", "--force", "--volumes", *(each.name for each in self.containers))
