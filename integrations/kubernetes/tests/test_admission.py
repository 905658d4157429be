"""Which objects become jobs, whose they are, and jobs that are submitted to Godwit itself."""

import json

import pytest
from rig.installation import create_namespace
from rig.job import Job, nodes_of, uids_of
from rig.manifests import mpi_v1, pod, pytorch, train
from rig.objects import dig, label, name_of

ACCELERATOR = "vodascheduler/accelerator"


def test_what_is_wrong_with_a_job_is_an_event_and_others_jobs_are_left_alone(scene):
    scene.add_nodes("a", gpus=4)
    (unlabelled,) = pytorch("theirs", each=pod(schedulerName="default-scheduler"))
    del unlabelled["metadata"]["labels"]
    theirs = scene.apply([unlabelled])
    faulty = {
        "schedulerName": pytorch("elsewhere", each=pod(schedulerName="volcano")),
        "priority": pytorch("wordy", priority="high"),
        "no-runtime": train("no-runtime")[1:],
    }
    refused = {word: scene.apply(manifests) for word, manifests in faulty.items()}
    for word, job in refused.items():
        job.event("Refused", word)

    scene.apply(pytorch("sound")).running(2)
    assert [job["name"] for job in scene.godwit.json("ls", "--all", "--all-tenants")] == ["sound"]
    assert not any(job.ever_bound() for job in [theirs, *refused.values()])
    assert theirs.object()["spec"] == unlabelled["spec"]
    assert not dig(theirs.object(), "metadata", "annotations")


@pytest.mark.slow
def test_a_refused_job_is_admitted_once_it_is_mended(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train", priority="high"))
    job.event("Refused")

    scene.api.patch(job.created, {"metadata": {"annotations": {"godwit.io/job": "priority: 3"}}})
    job.running(2)
    assert job.ask("status")["priority"] == 3


def test_a_namespace_is_a_tenant_whose_quota_holds(scene):
    scene.add_nodes("a", gpus=8)
    tenants = {"tenants": {"vision": {"limit": 2}, scene.namespace: None}}
    scene.godwit.ask("tenant", "apply", "-", stdin=json.dumps(tenants))
    one, other = (scene.add_namespace({"godwit.io/tenant": "vision"}) for _ in range(2))

    first = scene.apply(pytorch("train"), one, "vision")
    first.running(2)
    second = scene.apply(pytorch("train"), other, "vision")
    assert "vision" in second.event("Waiting", "limit")
    scene.apply(pytorch("huge", 3), one).event("Refused", "more than tenant vision may have")
    stranger = scene.add_namespace()
    scene.apply(pytorch("train"), stranger).event("Refused", stranger)
    unlabelled = scene.apply(pytorch("train"))
    unlabelled.running(2)
    assert unlabelled.ask("status")["tenant"] == scene.namespace
    assert not second.ever_bound()

    first.exit(0)
    second.running(2)


def test_a_voda_manifest_is_submitted_run_and_cancelled(scene):
    scene.add_nodes("a", gpus=4, labels={ACCELERATOR: "nvidia-gtx-1080ti"})
    scene.add_nodes("b", gpus=4, labels={ACCELERATOR: "nvidia-tesla-v100"})
    namespace = scene.add_namespace({"godwit.io/tenant": "voda"})
    variables = {"JOB_NAME": "mnist", "NP": 3, "MIN_NP": 1, "MAX_NP": 3, "JOB_PRIORITY": 2}
    worker = pod(nodeSelector={ACCELERATOR: "nvidia-tesla-v100"})
    (manifest,) = mpi_v1("mnist", 2, worker, pod(gpus=0, env=variables | {"EPOCHS": 60}))
    del manifest["metadata"]["labels"]
    for role in manifest["spec"]["mpiReplicaSpecs"].values():
        del role["template"]["spec"]["schedulerName"]

    id = scene.godwit.ask("submit", "-", "-q", "--tenant=voda", stdin=json.dumps(manifest))
    (created,) = scene.until("the object is made", lambda: scene.mirror.all("MPIJob"))
    assert (created["metadata"]["namespace"], name_of(created)) == (namespace, f"mnist-{id}")
    assert label(created, "godwit.io/managed") == "true"
    job = Job(scene, created, "voda")
    assert nodes_of(job.running(3)) == ["b", "b", "b"]
    launcher = job.pod("launcher")
    assert {"name": "JOB_NAME", "value": job.name} in launcher["spec"]["containers"][0]["env"]
    assert job.id() == id

    scene.kubelet.print(launcher, 'GODWIT_PROGRESS {"step": 7}')
    status = job.status_when(lambda status: status["progress"])
    assert (status["progress"], status["priority"]) == ({"step": 7, "total": 60}, -2)
    assert len(scene.godwit.json("ls", "--all", "--all-tenants")) == 1

    job.ask("cancel")
    job.becomes("cancelled")
    scene.until("the object is deleted", lambda: not job.object())


@pytest.mark.slow
def test_a_submitted_manifest_cannot_reach_another_tenants_namespace(scene):
    scene.add_nodes("a")
    (manifest,) = pytorch("stray")
    manifest["metadata"]["namespace"] = theirs = scene.add_namespace({"godwit.io/tenant": "owner"})

    id = scene.godwit.ask("submit", "-", "-q", "--tenant=guest", stdin=json.dumps(manifest))

    def told():
        status = scene.godwit.json("status", id, "--tenant=guest")
        return theirs in json.dumps([status["reason"], status["attempts"]])

    scene.until("its status names the namespace", told, pause_s=0.5)
    assert not scene.mirror.all("PyTorchJob")


@pytest.mark.slow
def test_a_submitted_job_keeps_its_object_when_its_tenant_gains_a_namespace(scene):
    scene.add_nodes("a")
    labels = {"godwit.io/tenant": "grows"}
    scene.add_namespace(labels)
    scene.godwit.ask("submit", "-", "--tenant=grows", stdin=json.dumps(pytorch("train")[0]))
    (created,) = scene.until("the object is made", lambda: scene.mirror.all("PyTorchJob"))
    job = Job(scene, created, "grows")
    pods = job.running(2)
    job.attempt_runs(1)

    # It sorts first and has the tenant's own name, so a new job would go there.
    create_namespace(scene.api, "grows", labels)
    scene.take_a_turn()
    assert uids_of(job.running(2)) == uids_of(pods)
    job.exit(0)
    assert len(job.becomes("succeeded")["attempts"]) == 1


@pytest.mark.slow
def test_a_kind_whose_crd_comes_after_the_bridge_is_picked_up(scene):
    scene.bridge.stop()
    scene.crds.withdraw("PyTorchJob")
    scene.bridge.start()
    scene.add_nodes("a")

    scene.crds.serve("PyTorchJob", "kubeflow.org/v1")
    scene.apply(pytorch("train")).running(2)
