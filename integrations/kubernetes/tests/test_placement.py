"""Pods' own rules for their nodes, and Godwit's for a gang."""

import pytest
from rig.job import nodes_of
from rig.manifests import mpi_v1, mpi_v2, pod, pytorch, tensorflow
from rig.objects import node_of


def affinity(**term):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


def test_selectors_affinity_and_tolerations_are_honoured(scene):
    taint = {"key": "team", "value": "speech", "effect": "NoSchedule"}
    scene.add_node("a", 8, {"disk": "hdd", "generation": "3"})
    scene.add_node("b", 8, {"disk": "ssd", "generation": "4"})
    scene.add_node("c", 8, {"disk": "hdd", "generation": "5"})
    scene.add_node("d", 8, {"disk": "nvme", "generation": "6"}, [taint])
    scene.ready("a", "b", "c", "d")
    newer = [{"key": "generation", "operator": "Gt", "values": ["4"]}]
    named = [{"key": "metadata.name", "operator": "In", "values": ["a"]}]
    rules = {
        "a": affinity(matchFields=named),
        "b": {"nodeSelector": {"disk": "ssd"}},
        "c": affinity(matchExpressions=newer),
        "d": {"nodeSelector": {"disk": "nvme"}, "tolerations": [taint]},
    }
    barred = scene.apply(pytorch("barred", 1, pod(nodeSelector={"disk": "nvme"})))
    jobs = {node: scene.apply(pytorch(f"to-{node}", 1, pod(**it))) for node, it in rules.items()}

    for node, job in jobs.items():
        assert nodes_of(job.running(1)) == [node]
    barred.event("Waiting", "team")
    assert not barred.ever_bound()
    scene.change_node("d", taints=None)
    assert nodes_of(barred.running(1)) == ["d"]


@pytest.mark.slow
def test_a_launcher_goes_by_its_own_rules_and_needs(scene):
    scene.add_nodes("gpu")
    scene.add_node("small", 0, {"pool": "cpu"}, cpu="2")
    scene.add_node("tainted", 0, {"pool": "cpu"}, [{"key": "infra", "effect": "NoSchedule"}])
    scene.add_node("other", 0, cpu="64")
    scene.add_node("suitable", 0, {"pool": "cpu"}, cpu="4")

    job = scene.apply(mpi_v1("train", launcher=pod(0, cpu="3", nodeSelector={"pool": "cpu"})))
    assert nodes_of(job.running(2)) == ["gpu", "gpu"]
    assert node_of(job.pod("launcher")) == "suitable"


@pytest.mark.slow
def test_a_gang_keeps_to_one_rack_and_one_model(scene):
    for node, rack in {"a": "r1", "b": "r2", "c": "r3", "d": "r2"}.items():
        scene.add_node(node, 2, {"topology.kubernetes.io/rack": rack})
    older = {"topology.kubernetes.io/rack": "r1", "nvidia.com/gpu.product": "Tesla-T4"}
    scene.add_node("e", 2, older)
    scene.ready(*"abcde")

    job = scene.apply(pytorch("train", 2, pod(gpus=2), placement={"within": "rack"}))
    assert nodes_of(job.running(2)) == ["b", "d"]


@pytest.mark.slow
def test_pods_spread_when_a_node_has_the_gpus_but_not_the_cpus_for_both(scene):
    scene.add_nodes("a", "b", gpus=4)
    job = scene.apply(pytorch("train", each=pod(cpu="10")))
    assert nodes_of(job.running(2)) == ["a", "b"]


@pytest.mark.slow
def test_a_job_without_gpus_runs_and_completes(scene):
    scene.add_nodes("a")
    job = scene.apply(tensorflow("train", 3, pod(gpus=0)))
    job.running(0, lambda pods: len(pods) == 4)
    job.exit(0)
    job.becomes("succeeded")


@pytest.mark.slow
@pytest.mark.mpi("v2beta1")
def test_a_launcher_that_comes_after_its_workers_is_bound_too(scene):
    scene.add_nodes("a")
    (manifest,) = mpi_v2("train")
    manifest["spec"]["launcherCreationPolicy"] = "WaitForWorkersReady"
    job = scene.apply([manifest])
    job.running(2)
    job.attempt_runs(1)
