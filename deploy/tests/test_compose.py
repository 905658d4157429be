"""The image, and the Compose cluster, from an unpacked release."""

import contextlib
import json
import shutil
import subprocess
import urllib.request

import images
import pytest
from containers import docker, eventually, unique
from rig.processes import free_port, output

pytestmark = pytest.mark.slow


class Compose:
    def __init__(self, unpacked, **variables):
        has_plugin = subprocess.run(["docker", "compose"], capture_output=True).returncode == 0
        program = ["docker", "compose"] if has_plugin else [shutil.which("docker-compose")]
        file = unpacked / "deploy/compose/compose.yaml"
        self.command = [*program, "--project-name", unique("compose"), "--file", file]
        ports = {f"PORT_{name}": str(free_port()) for name in ("A", "B", "C", "PROMETHEUS")}
        self.variables = variables | ports

    def __call__(self, *words, stdin=""):
        return output(*self.command, *words, stdin=stdin, **self.variables).strip()

    def godwit(self, *words, stdin=""):
        return self("run", "--rm", "-T", "godwit", *words, stdin=stdin)

    def read(self, *words):
        return json.loads(self.godwit(*words, "--json"))

    def container(self, service):
        return self("ps", "--all", "--quiet", service)

    def get(self, port, path):
        url = f"http://127.0.0.1:{self.variables[port]}{path}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.read().decode()

    def wait_until_healthy(self, *services):
        ask = ["inspect", "--format={{.State.Health.Status}}", *map(self.container, services)]
        eventually("all are healthy", lambda: set(docker(*ask).split()) == {"healthy"})


@pytest.fixture(scope="module")
def unpacked(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    output("tar", "-xzf", release, "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="module")
def image(debian_image, unpacked):
    with images.of_godwit(debian_image, unpacked) as image:
        yield image


@pytest.fixture(scope="module")
def compose(image, debian_image, unpacked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    tools = {"NATS_IMAGE": "nats-server", "MINIO_IMAGE": "minio", "PROMETHEUS_IMAGE": "prometheus"}
    with contextlib.ExitStack() as stack:
        named = {
            variable: stack.enter_context(images.of_tool(debian_image, tool, folder / tool))
            for variable, tool in tools.items()
        }
        compose = Compose(unpacked, GODWIT_IMAGE=image, **named)
        stack.callback(compose, "down", "--volumes", "--timeout=1")
        stack.callback(lambda: print(compose("logs", "--no-color", "--tail=30")))
        compose("up", "--detach")
        compose.wait_until_healthy(*(f"coordinator-{it}" for it in "abc"), "agent-1", "agent-2")
        yield compose


def test_the_image_has_both_programs_and_does_not_run_as_root(image):
    run = ["run", "--rm", "--network=none"]
    assert docker(*run, image, "--version").startswith("godwit ")
    assert "--admin-login" in docker(*run, "--entrypoint=godwit-kube", image, "--help")
    assert docker(*run, "--entrypoint=id", image, "-u") == "65532"


def test_prometheus_sees_every_daemon_and_has_the_alerts(compose):
    def count_up():
        answer = json.loads(compose.get("PORT_PROMETHEUS", "/api/v1/query?query=sum(up)"))
        return [it["value"][1] for it in answer["data"]["result"]]

    eventually("five targets are up", lambda: count_up() == ["5"])
    assert "GodwitNoLeader" in compose.get("PORT_PROMETHEUS", "/api/v1/rules")
    assert "<html" in compose.get("PORT_B", "/")


def test_a_job_cannot_read_the_logins(compose):
    look = "cat /etc/godwit/store.env /etc/godwit/admins/admin.toml 2>&1 || true"
    assert compose.godwit("run", "--", "sh", "-c", look).count("Permission denied") == 2


def test_a_job_survives_the_killing_of_its_agent_and_of_the_leader(compose):
    endless = "{run: sh trainer.sh, workdir: ., env: {STEPS: 100000}, checkpoint: {every: 5s}}"
    job = compose.godwit("submit", "-q", "-", stdin=endless)
    eventually("it has a checkpoint", lambda: compose.read("checkpoints", job))
    node = compose.godwit("logs", job).splitlines()[0].split()[-1]
    leader = compose.read("cluster", "status")["leader"]
    docker("kill", compose.container(node), compose.container(f"coordinator-{leader}"))

    (other,) = {"agent-1", "agent-2"} - {node}
    eventually("it runs elsewhere", lambda: f"on {other}" in compose.godwit("logs", job))
    lines = compose.godwit("logs", job).splitlines()
    (resumed,) = [int(line.split()[-1]) for line in lines if line.startswith("resumed after")]
    assert resumed > 0
    assert next(it for it in lines if other in it).startswith(f"step {resumed + 1} of")
    assert compose.read("cluster", "status")["leader"] != leader

    compose("up", "--detach")
    compose.wait_until_healthy(node, f"coordinator-{leader}")
    assert compose.read("status", job)["state"] == "running"
    compose.godwit("verify")
