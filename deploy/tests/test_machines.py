"""The units and the cloud-init example, under a real systemd in containers.

The cloud is simulated: user data comes from a folder, `aws` is a script, and the agent looks for
its metadata server on the container's own loopback.
"""

import hashlib
import json
import re

import images
import pytest
from containers import docker, eventually
from rig.processes import REPOSITORY, TOOLS, output

pytestmark = pytest.mark.slow

DEPLOY = REPOSITORY / "deploy"
# Docker's own view of the cgroups is read-only. This one starts at the container's.
BOOT = "umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec /sbin/init"
AWS = """#!/bin/sh
case "$*" in
    "ssm get-parameter "*"--name /godwit/agents/i-0abc "*) cat /given/login ;;
    *) exit 1 ;;
esac
"""
ONLY_A_FOLDER = "datasource_list: [NoCloud]\nnetwork: {config: disabled}"
NO_CLOUD = """[Service]
Environment=GODWIT_METADATA_ADDRESS=127.0.0.1:9 GODWIT_SIMULATE_GPUS=1
"""


@pytest.fixture(scope="module")
def image(debian_image, tmp_path_factory):
    return images.with_systemd(debian_image, tmp_path_factory.mktemp("systemd"))


def boot(network, image, name, files, folder, mounts):
    for path, text in files.items():
        file = folder / f"{name}{path.replace('/', '-')}"
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
        mounts = {**mounts, file: f"{path}:ro"}
    machine = network.start(
        *(name, "--cap-add=SYS_ADMIN", "--cgroupns=private", "--tmpfs=/run"),
        "--env=container=docker",
        *(f"--volume={source}:{target}" for source, target in mounts.items()),
        *(image, "sh", "-ec", BOOT),
        aliases=[name],
    )
    machine.godwit = lambda *words, stdin=None: machine.run(
        "godwit", *words, "--config=/etc/godwit/admins/admin.toml", stdin=stdin
    )
    eventually("systemd answers", lambda: machine.run("systemctl", "show", "--property=Version"))
    return machine


def test_a_spot_machine_joins_keeps_its_job_through_a_restart_and_saves_it_at_shutdown(
    network, image, programs, release, tmp_path
):
    (tmp_path / "store").mkdir()
    (tmp_path / "given").mkdir()
    shared = {tmp_path / "store": "/mnt/store", tmp_path / "given": "/given:ro"}
    software = {
        DEPLOY: "/source/deploy:ro",
        REPOSITORY / "examples": "/source/examples:ro",
        programs / "godwit": "/usr/local/bin/godwit:ro",
        (TOOLS / "bin/nats-server").resolve(): "/usr/sbin/nats-server:ro",
    }
    off = {"/etc/cloud/cloud-init.disabled": ""}
    control = boot(network, image, "control", off, tmp_path, shared | software)
    set_up = """
        godwit init /etc/godwit --nats control --coordinators a --store /mnt/store --nodes i-0abc
        cd /source
        useradd --system --user-group godwit
        install -m 644 deploy/systemd/* /etc/systemd/system/
        chown -R godwit: /etc/godwit/nats /etc/godwit/coordinators /mnt/store
        systemctl enable --now godwit-nats@nats godwit-coordinator@a
    """
    control.run("sh", "-ec", set_up)
    units = "godwit-agent.service godwit-coordinator@a.service godwit-nats@nats.service"
    assert control.run("sh", "-c", f"systemd-analyze verify {units} 2>&1") == ""

    (tmp_path / "given/login").write_text(
        control.run("cat", "/etc/godwit/agents/i-0abc.toml") + "\n"
    )
    output("cp", release, tmp_path / "given/release.tar.gz")
    user_data = (DEPLOY / "cloud-init/spot-aws.yaml").read_text()
    user_data = re.sub("(?<=release_url=).*", "file:///given/release.tar.gz", user_data)
    user_data = user_data.replace("FILL-IN", hashlib.sha256(release.read_bytes()).hexdigest())
    cloud = {
        "/etc/cloud/cloud.cfg.d/99-test.cfg": ONLY_A_FOLDER,
        "/var/lib/cloud/seed/nocloud/meta-data": "instance-id: i-0abc",
        "/var/lib/cloud/seed/nocloud/user-data": user_data,
        "/usr/local/bin/aws": AWS,
        "/etc/systemd/system/godwit-agent.service.d/test.conf": NO_CLOUD,
    }
    spot = boot(network, image, "spot", cloud, tmp_path, shared)
    spot.run("cloud-init", "schema", "--config-file=/var/lib/cloud/seed/nocloud/user-data")

    def read(*words):
        return json.loads(control.godwit(*words, "--json"))

    def last_step():
        steps = re.findall(r"step (\d+) of", control.godwit("logs", job))
        return int(steps[-1]) if steps else 0

    (node,) = eventually("the node joins", lambda: read("nodes"))
    assert (node["name"], node["spot"]) == ("i-0abc", True)
    job = control.godwit("submit", "-q", "/source/examples/trainer.yaml", "--env=STEPS=100000")
    eventually("the job runs", last_step)

    spot.run("systemctl", "restart", "godwit-agent")
    control.run("systemctl", "restart", "godwit-coordinator@a", "godwit-nats@nats")
    control.run("systemctl", "reload", "godwit-nats@nats")
    reached = eventually("the cluster is back", last_step)
    eventually("the job goes on", lambda: last_step() > reached + 10)
    assert len(read("status", job)["attempts"]) == 1
    assert "resumed" not in control.godwit("logs", job)

    docker("kill", "--signal=SIGRTMIN+4", spot.name)
    eventually("the machine is off", lambda: not spot.inspect()["State"]["Running"])
    assert read("checkpoints", job)[-1]["entry"] == f"step-{last_step()}"
    assert read("status", job)["state"] == "pending"
