"""A gang is bound whole or not at all, and a rollback spends no retry."""

import threading

import pytest
from rig.api import path_of
from rig.job import uids_of
from rig.manifests import kinds, mpi_v1, mpi_v2, pod, pytorch, tensorflow, train
from rig.objects import name_of


def runs_again(job, seats, without):
    job.event("RolledBack")
    job.running(seats, lambda pods: not uids_of(pods) & without)
    status = job.status_when(lambda it: it["attempts"][-1]["state"] == "running")
    assert (status["attempts"][0]["state"], status["failures"]) == ("interrupted", 0)
    assert not job.has_ended()


@pytest.mark.bridge("--bind-timeout=3s")
def test_no_pod_is_bound_while_one_is_missing(scene):
    scene.add_nodes("a", gpus=4)
    scene.operators.withheld.add("train-worker-1")
    job = scene.apply(pytorch("train", 3))
    scene.until("the others are made", lambda: len(job.pods()) == 2)

    job.event("RolledBack")
    assert not job.ever_bound()
    scene.operators.withheld.clear()
    runs_again(job, 3, without=set())


@pytest.mark.bridge("--bind-timeout=10s")
def test_a_refused_binding_takes_back_the_others(scene):
    scene.add_nodes("a", gpus=4)
    asked, is_open = [], threading.Event()

    def allows(name):
        asked.append(name)
        return name in asked[:2] or is_open.is_set()

    scene.gate_bindings(allows)
    job = scene.apply(pytorch("train", 3))

    job.event("RolledBack")
    part = uids_of(scene.until("part of the gang was bound", job.ever_bound))
    is_open.set()
    runs_again(job, 3, without=part)


@kinds(tensorflow, slow=[pytorch, mpi_v1, mpi_v2])
def test_a_pod_that_its_kubelet_rejects_rolls_the_gang_back(scene, make):
    scene.add_nodes("a")
    scene.kubelet.rejects.add("train-worker-0")
    job = scene.apply(make("train"))

    runs_again(job, 2, without=set())
    assert not scene.kubelet.rejects


@kinds(slow=[pytorch, tensorflow, mpi_v1, mpi_v2])
def test_an_evicted_pod_restarts_a_rigid_gang(scene, make):
    scene.add_nodes("a")
    job = scene.apply(make("train"))
    first = job.running(2)
    job.attempt_runs(1)

    scene.kubelet.evict(job.pod("worker-0"))
    runs_again(job, 2, without=uids_of(first))


@kinds(slow=[pytorch, tensorflow, train])
def test_a_pod_that_is_deleted_as_by_a_drain_restarts_a_rigid_gang(scene, make):
    scene.add_nodes("a")
    manifests = make("train")
    if make is train:
        # A TrainJob that has failed is final, so its runtime must allow for a lost pod.
        (step,) = manifests[0]["spec"]["template"]["spec"]["replicatedJobs"]
        step["template"]["spec"]["backoffLimit"] = 6
    job = scene.apply(manifests)
    first = job.running(2)
    job.attempt_runs(1)

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
    eviction["metadata"] = {"name": name_of(first[-1])}
    scene.api.call("POST", f"{path_of(first[-1])}/eviction", eviction)
    runs_again(job, 2, without=uids_of(first))


@pytest.mark.slow
@pytest.mark.bridge("--bind-timeout=10s")
def test_a_job_that_can_never_start_fails_and_frees_its_gpus(scene):
    scene.add_nodes("a", gpus=4)
    scene.kubelet.missing_images.add("misspelt")
    unpullable = pod()
    unpullable["containers"][0]["image"] = "misspelt"
    jobs = {
        "ImagePullBackOff": scene.apply(pytorch("image", each=unpullable)),
        "nowhere-launcher": scene.apply(
            mpi_v1("nowhere", launcher=pod(0, nodeSelector={"a": "b"}))
        ),
    }

    for cause, job in jobs.items():
        assert cause in job.becomes("failed")["reason"]
    assert not jobs["nowhere-launcher"].ever_bound()
    scene.apply(pytorch("next", 4)).running(4)


@pytest.mark.slow
@pytest.mark.bridge("--bind-timeout=10s")
def test_a_template_that_is_edited_to_more_gpus_after_admission_is_never_bound(scene):
    job = scene.apply(pytorch("train"))
    job.event("Waiting")
    (larger,) = pytorch("train", each=pod(gpus=2))
    scene.api.patch(job.created, {"spec": larger["spec"]})
    scene.until("the first pods have gone", lambda: job.is_suspended() and not job.pods())

    scene.add_node("a", gpus=8)
    job.becomes("failed")
    assert not job.ever_bound()
