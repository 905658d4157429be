"""Jobs in real containers, on two real kubelets. scripts/real-kubelet.sh runs these.

The GPUs, the cluster's DNS and Kubeflow's operator are stand-ins.
"""

import contextlib
import json
import os
from pathlib import Path

import pytest
import tomllib
from rig import images, manifests
from rig.godwit import PAUSE_S, Godwit
from rig.installation import create_namespace
from rig.objects import dig, label, name_of, node_of
from rig.pod_network import GATEWAY, pod_network
from rig.processes import output
from rig.real_node import RealNode
from rig.scene import Scene

PARTS = os.environ.get("GODWIT_KUBELET_PARTS")
JOBS = "godwit-jobs"
USER = 65532

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PARTS, reason="run these with scripts/real-kubelet.sh"),
]

# Counts until it is asked to stop. With a checkpoint to resume from, it shows that and ends.
SAVER = """
if [ -n "$GODWIT_RESUME_FROM" ]; then echo resumed $(cat $GODWIT_RESUME_FROM/state); exit; fi
echo '{"step": 7, "total": 9}' > $GODWIT_CONTROL_DIR/progress
echo training on $GODWIT_NODE
until [ -e $GODWIT_CONTROL_DIR/stop ]; do sleep 0.1; done
cd $GODWIT_CHECKPOINT_DIR; umask 077; mkdir last
echo from $GODWIT_NODE > last/state; touch last/DONE
"""


def add(api, kind, name, namespace=JOBS, **body):
    metadata = {"name": name, "namespace": namespace}
    return api.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **body})


def add_claim(api, name, folder):
    """Bound to a folder of this machine, which the pods' user may write to."""
    folder.mkdir(exist_ok=True)
    os.chown(folder, USER, USER)
    folder.chmod(0o2770)
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    wanted = {"volumeName": name, "resources": {"requests": size}, **modes}
    claim = add(api, "PersistentVolumeClaim", name, spec=wanted)
    holder = {key: claim["metadata"][key] for key in ("name", "namespace", "uid")}
    offered = {"hostPath": {"path": str(folder)}, "capacity": size, "claimRef": holder, **modes}
    add(api, "PersistentVolume", name, namespace=None, spec=offered)
    api.patch(claim, {"status": {"phase": "Bound"}}, "/status")


@pytest.fixture(scope="module")
def cluster(binaries, plane, crds, bridge_kubeconfig, tmp_path_factory, pytestconfig):
    api, folder, parts = plane.api, tmp_path_factory.mktemp("real"), Path(PARTS)
    # The coordinator is root here, and the pods must be able to write beside it in the store.
    os.umask(0o002)
    create_namespace(api, JOBS)
    strict = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    api.patch(api.get(f"/api/v1/namespaces/{JOBS}"), strict)
    add_claim(api, "store", folder / "store")
    add_claim(api, "data", folder / "volume")
    add(api, "Service", JOBS, spec={"clusterIP": "None", "selector": {"godwit.io/own": "true"}})
    add(api, "Secret", "godwit-tenant-default", stringData={"token": "hunter2"})

    godwit = Godwit(binaries, folder, "5m", host=GATEWAY)
    patience_s = pytestconfig.getoption("patience")
    with pod_network(api), Scene(plane, crds, bridge_kubeconfig, godwit, patience_s) as scene:
        scene.start(
            f"--pod-image={images.GODWIT}",
            f"--store-claim=store:{folder / 'store'}",
            "--volume=/data=data",
        )
        login = tomllib.loads(Path(godwit.login).read_text())
        variables = {"GODWIT_NATS": login["nats"], "GODWIT_CA": login["ca"]}
        add(api, "Secret", "godwit-pods", stringData=variables)
        archives = images.build(folder, parts / "bin/busybox", binaries / "godwit")
        for number in (1, 2):
            node = scene.enter_context(RealNode(plane, folder, number))
            # The stand-in must leave its pods alone.
            scene.kubelet.dead.add(node.name)
            scene.nodes[node.name] = node.start(parts / "usr/lib/cni", archives, gpus=2)
        yield scene


@pytest.fixture
def scene(cluster):
    for name in cluster.nodes:
        cluster.change_node(name, taints=[])
    cluster.ready(*cluster.nodes)
    yield cluster
    # A test that failed must not fail the next.
    for job in {label(pod, "godwit.io/job-id") for pod in own_pods(cluster)}:
        with contextlib.suppress(RuntimeError):
            cluster.godwit.ask("cancel", job)
    cluster.until("no own pod is left", lambda: not own_pods(cluster))


def own_pods(scene):
    return [pod for pod in scene.mirror.all("Pod") if pod["metadata"]["namespace"] == JOBS]


class OwnJob:
    def __init__(self, scene, run, **fields):
        self.scene = scene
        file = scene.godwit.folder / "job.yaml"
        file.write_text(json.dumps({"image": images.SHELL, "run": run, **fields}))
        self.id = scene.godwit.ask("submit", file, "--quiet")

    def status_when(self, test):
        def look():
            status = self.scene.godwit.json("status", self.id)
            assert test(status) or not status["finished_at"], (status["reason"], self.output())
            return test(status) and status

        return self.scene.until(f"job {self.id} is as expected", look, pause_s=PAUSE_S)

    def ends(self, state):
        return self.status_when(lambda status: status["state"] == state)

    def output(self):
        return self.scene.godwit.ask("logs", self.id)

    def prints(self, text):
        self.status_when(lambda _: text in self.output())


def test_a_job_has_its_workdir_secrets_and_mounts_and_none_of_the_sidecars(scene):
    work = scene.godwit.folder / "work"
    work.mkdir()
    (work / "note").write_text("shipped")
    script = """
        echo $(cat note) $TOKEN $PREPARED ${CUDA_VISIBLE_DEVICES-unset} $GODWIT_GPUS $(id -u)
        echo kept > /out/result
        echo shm $(df -k /dev/shm | awk 'NR == 2 { print $2 }')
        echo logins $(cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep -c '^GODWIT_NAT[S]=')
        echo records $(ls ../agent)
        rm -f ../agent/output 2>/dev/null || echo fixed
        exit 3
    """
    job = OwnJob(
        *(scene, script),
        **{"workdir": str(work), "secrets": {"TOKEN": "token"}, "mounts": ["/data/a:/out"]},
        **{"setup": "export PREPARED=prepared", "shm": "8Mi", "gpus": 2, "cpus": 0.5},
    )
    assert job.ends("failed")["exit_code"] == 3
    assert job.output().splitlines() == [
        f"shipped hunter2 prepared unset 2 {USER}",
        "shm 8192",
        "logins 0",
        "records fate launch news orders output",
        "fixed",
    ]
    assert (scene.godwit.folder / "volume/a/result").read_text() == "kept\n"


def test_a_job_saves_on_a_notice_and_resumes_on_the_other_node(scene):
    job = OwnJob(scene, SAVER, checkpoint=True)
    job.prints("training")
    job.status_when(lambda status: dig(status, "progress", "step") == 7)
    with pytest.raises(RuntimeError, match="only kubectl exec"):
        scene.godwit.ask("exec", job.id, "--", "true")
    (pod,) = own_pods(scene)
    scene.give_notice(node_of(pod))

    first, second = job.ends("succeeded")["attempts"]
    assert first["cause"] == "notice"
    assert second["members"][0]["node"] != node_of(pod)
    assert f"resumed from {node_of(pod)}" in job.output()


def test_an_eviction_is_an_interruption_and_the_job_saves_first(scene):
    job = OwnJob(scene, SAVER, checkpoint=True, on_disconnect="stop")
    job.prints("training")
    (pod,) = own_pods(scene)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    scene.api.call("POST", f"/api/v1/namespaces/{JOBS}/pods/{name_of(pod)}/eviction", eviction)

    status = job.ends("succeeded")
    assert (status["interruptions"], status["failures"]) == (1, 0)
    assert "its pod was deleted" in status["attempts"][0]["reason"]
    assert f"resumed from {node_of(pod)}" in job.output()


def test_a_gang_meets_by_name_and_a_member_that_has_exited_still_gives_its_shard(scene):
    script = """
        if [ -n "$GODWIT_RESUME_FROM" ]; then echo resumed $(ls $GODWIT_RESUME_FROM); exit; fi
        cd $GODWIT_CHECKPOINT_DIR; mkdir last; touch last/shard-$GODWIT_NODE_RANK
        if [ $GODWIT_NODE_RANK = 1 ]; then
            until echo hello | nc $MASTER_ADDR $MASTER_PORT 2>/dev/null; do sleep 0.2; done; exit
        fi
        echo heard $(sleep 1 | nc -l -p $MASTER_PORT)
        until [ -e $GODWIT_CONTROL_DIR/stop ]; do sleep 0.1; done; touch last/DONE
    """
    job = OwnJob(scene, script, checkpoint=True, nodes=2, gpus_per_node=2)
    job.prints("heard hello")
    job.status_when(lambda status: status["attempts"][0]["members"][1]["state"] == "exited")
    scene.godwit.ask("suspend", job.id)
    job.ends("suspended")
    scene.godwit.ask("resume", job.id)
    job.ends("succeeded")
    assert job.output().count("resumed DONE shard-0 shard-1") == 2


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        # A port of the tests' own network, on which nothing listens.
        ({"image": "127.0.0.1:1/absent:1"}, "absent"),
        ({"secrets": ["MISSING"]}, "MISSING"),
        ({"mounts": ["/elsewhere"]}, "--volume"),
    ],
)
def test_a_job_that_cannot_start_fails_once_and_says_why(scene, fields, words):
    status = OwnJob(scene, "true", **fields).ends("failed")
    assert words in status["reason"]
    assert len(status["attempts"]) == 1


def test_a_job_that_runs_out_of_memory_has_failed(scene):
    job = OwnJob(
        scene, ["dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"], memory="100Mi"
    )
    assert job.ends("failed")["interruptions"] == 0


def test_the_bridge_reports_a_container_that_dies_and_the_log_is_kept(scene):
    script = """
        echo attempt $GODWIT_ATTEMPT; [ $GODWIT_ATTEMPT = 1 ] || exit 0
        until [ -s ../agent/output ]; do sleep 0.1; done; kill -9 $PPID
    """
    job = OwnJob(scene, script)
    first, _ = job.ends("succeeded")["attempts"]
    assert "its container ended" in first["reason"]
    assert "attempt 1" in job.output()


def test_a_kubeflow_gang_really_starts_and_its_progress_is_read(scene):
    script = """echo 'GODWIT_PROGRESS {"step": 3, "total": 4}'
        until [ -e /go ]; do sleep 0.1; done"""
    each = manifests.pod(gpus=2, cpu="100m", memory="64Mi")
    each["containers"][0] |= {"image": images.SHELL, "command": ["sh", "-c", script]}
    job = scene.apply(manifests.pytorch("real", seats=2, each=each))
    job.status_when(lambda status: dig(status, "progress", "step") == 3)
    pods = job.running(2)
    assert sorted(map(node_of, pods)) == sorted(scene.nodes)

    for pod in pods:
        kubectl = ("kubectl", f"--kubeconfig={scene.plane.kubeconfig}", "-n", scene.namespace)
        output(*kubectl, "exec", name_of(pod), "--", "touch", "/go")
    job.becomes("succeeded")
