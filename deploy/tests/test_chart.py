"""The chart on a real API server, and the cluster that its pods make."""

import json
import ssl

import pytest
import yaml
from chart import CHART, Release
from containers import eventually
from pods import Outsider, Pods
from rig.processes import TOOLS, output

STORE_KEYS = {"AWS_ACCESS_KEY_ID": "godwit", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}
GPU_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "gpu-1"},
    "status": {
        "capacity": {"cpu": "8", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "4"},
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "conditions": [{"type": "Ready", "status": "True"}],
    },
}


@pytest.fixture
def pods(network, shell_image, programs, tmp_path):
    return Pods(network, shell_image, programs, tmp_path)


def reachable(namespace, **access):
    address = f"godwit-nats.{namespace}.svc:4222"
    return {"nats": {"publicAddress": address}, "access": {"nodes": ["outside"], **access}}


def login(release, holder):
    return release.secrets()[f"godwit-{holder}"]["client.toml"]


def run_a_job(machine, as_whom):
    job = machine.godwit(as_whom, "submit", "-q", "-", stdin="run: echo hello from $GODWIT_NODE")
    machine.godwit(as_whom, "wait", job, "--timeout=100s")
    assert machine.godwit(as_whom, "logs", job) == "hello from outside"


def changed(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)}


def test_an_upgrade_changes_only_what_was_asked(plane):
    release = Release(plane, "upgraded")
    # The API server then refuses any pod that breaks the strictest standard.
    restricted = {
        "name": "upgraded",
        "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
    }
    plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})

    def state():
        templates = {name: it["spec"] for name, it in release.workloads().items()}
        return {f"{name} pods": spec for name, spec in templates.items()} | release.secrets()

    values = {"access": {"tenants": ["vision"]}}
    release.apply(values)
    first = state()
    release.apply(values)
    assert changed(first, state()) == set()

    values["access"]["rotations"] = {"tenant.vision": 1}
    values["http"] = {"hosts": ["godwit.example"]}
    release.apply(values)
    assert changed(first, state()) == {
        *("godwit-tenant-vision", "godwit-access", "godwit-nats pods"),
        *("godwit-api-tls", "godwit-coordinator pods"),
    }

    for name, workload in release.workloads().items():
        spec = workload["spec"]["template"]["spec"]
        claims = workload["spec"].get("volumeClaimTemplates", [])
        spec["volumes"] += [{"name": it["metadata"]["name"], "emptyDir": {}} for it in claims]
        metadata = {"name": name, "namespace": "upgraded"}
        plane.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    output("helm", "uninstall", "godwit", "--namespace=upgraded", KUBECONFIG=str(plane.kubeconfig))
    assert set(release.secrets()) == {"godwit-credentials"}
    assert release.secrets()["godwit-credentials"] == first["godwit-credentials"]


def test_its_pods_make_a_working_cluster(plane, pods):
    release = Release(plane, "working")
    release.apply(reachable("working", tenants=["vision"]))
    plane.api.create(GPU_NODE)
    pods.follow(release)
    machine = Outsider(pods, release, "outside")
    admin, vision = login(release, "admin-admin"), login(release, "tenant-vision")

    def nodes():
        return {node["name"] for node in machine.read(admin, "nodes")}

    eventually("the agent and the bridge report", lambda: nodes() == {"outside", "gpu-1"})
    run_a_job(machine, vision)
    with pytest.raises(RuntimeError, match="admin"):
        machine.godwit(vision, "node", "drain", "outside")

    token = machine.godwit(admin, "token", "add", "me", "--tenant=vision")
    tls = ssl.create_default_context(cadata=release.secrets()["godwit-api-tls"]["ca.crt"])
    tls.check_hostname = False
    coordinator = pods.running["working", "godwit-coordinator-1"]
    job = coordinator.get("api", "/v1/jobs/1", tls, {"Authorization": f"Bearer {token}"})
    assert json.loads(job)["state"] == "succeeded"
    assert "<html" in coordinator.get("api", "/", tls)


@pytest.mark.slow
def test_a_job_runs_on_through_an_upgrade_that_restarts_every_daemon(plane, pods):
    release = Release(plane, "rolled")
    release.apply(reachable("rolled", tenants=["vision"]))
    pods.follow(release)
    machine = Outsider(pods, release, "outside")
    admin, vision = login(release, "admin-admin"), login(release, "tenant-vision")
    waits = "{run: 'until [ -e /tmp/go ]; do sleep 0.1; done'}"
    job = machine.godwit(admin, "submit", "-q", "-", stdin=waits)
    eventually("it runs", lambda: machine.read(admin, "status", job)["state"] == "running")

    before = dict(pods.running)
    release.apply({**reachable("rolled", tenants=["speech"]), "image": {"tag": "next"}})
    pods.follow(release)
    assert changed(before, pods.running) == set(before)

    machine.container.run("mkdir", "/tmp/go")
    machine.godwit(admin, "wait", job, "--timeout=100s")
    assert len(machine.read(admin, "status", job)["attempts"]) == 1
    run_a_job(machine, login(release, "tenant-speech"))
    with pytest.raises(RuntimeError, match=r"exited 2.*login"):
        machine.godwit(vision, "ls")


@pytest.mark.slow
def test_an_external_server_works_once_it_has_the_logins(plane, pods, tmp_path):
    release = Release(plane, "external")
    notes = release.apply(
        {
            "nats": {"external": {"urls": ["nats://bus:4222"]}},
            "coordinator": {"replicas": 1},
            "bridge": {"replicas": 1},
            "access": {"nodes": ["outside"]},
        }
    )
    assert "godwit-nats" not in release.workloads()
    assert "godwit access add admin admin" in notes
    (tmp_path / "bus").mkdir()
    (tmp_path / "bus/access.toml").write_text(release.secrets()["godwit-access"]["access.toml"])
    serve = "cd /bus; godwit access add admin admin; nats-server --jetstream -c nats/users.conf"
    mount = f"--volume={tmp_path}/bus:/bus"
    pods.network.start("bus", mount, *pods.image, "sh", "-ec", serve, aliases=["bus"])
    pods.follow(release)
    run_a_job(Outsider(pods, release, "outside"), login(release, "admin-admin"))


@pytest.mark.slow
def test_three_releases_make_one_cluster_that_outlives_a_region(plane, pods, tmp_path):
    values = yaml.safe_load((CHART / "examples/regions.yaml").read_text())
    for name, region in values["regions"].items():
        region["nats"] = f"godwit-nats.{name}.svc:4222"
    values["store"] = {"endpoint": "http://s3:9000", "credentials": STORE_KEYS}
    values["access"]["nodes"] = ["outside"]
    serve = "mkdir -p /data/acme-east /data/acme-west /data/acme-north; minio server /data"
    pods.network.start(
        *("s3", f"--volume={(TOOLS / 'bin/minio').resolve()}:/bin/minio:ro"),
        *("--env=MINIO_UPDATE=off", "--env=MINIO_BROWSER=off", "--env=MINIO_ROOT_USER=godwit"),
        f"--env=MINIO_ROOT_PASSWORD={STORE_KEYS['AWS_SECRET_ACCESS_KEY']}",
        *(*pods.image, "sh", "-ec", serve),
        aliases=["s3"],
    )
    cert, key = tmp_path / "ca.pem", tmp_path / "ca-key.pem"
    output(
        *("openssl", "req", "-x509", "-newkey", "rsa:3072", "-nodes", "-days", "3650"),
        *("-subj", "/CN=Godwit authority", "-addext", "keyUsage=keyCertSign"),
        *("-out", cert, "-keyout", key),
    )
    seed = output("openssl", "rand", "-hex", "32")
    values["credentials"] = {"seed": seed, "caCert": cert.read_text(), "caKey": key.read_text()}
    releases = {name: Release(plane, name) for name in values["regions"]}
    for name, release in releases.items():
        release.apply(values, f"--set=region={name}")
    pods.follow(*releases.values())

    keys = [f"--env={name}={value}" for name, value in STORE_KEYS.items()]
    machine = Outsider(pods, releases["west"], "outside", *keys)
    vision = login(releases["east"], "tenant-vision")
    run_a_job(machine, vision)
    eventually("east leads", lambda: machine.read(vision, "cluster", "status")["leader"] == "east")

    for (_, name), pod in pods.running.items():
        if name == "godwit-nats-0":
            assert b"failed to verify certificate" not in pod.container.log()

    east = [pod.container.name for (region, _), pod in pods.running.items() if region == "east"]
    output("docker", "kill", *east)
    eventually(
        "another leads", lambda: machine.read(vision, "cluster", "status")["leader"] != "east"
    )
    run_a_job(machine, vision)
