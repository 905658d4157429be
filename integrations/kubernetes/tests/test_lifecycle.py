"""A rigid job of each kind, from its admission to its end."""

import signal
from datetime import datetime

import pytest
from rig.job import nodes_of, uids_of
from rig.manifests import CAN_SAVE, kinds, mpi_v1, mpi_v2, pod, pytorch, tensorflow, train
from rig.objects import dig, is_deleted, node_of


@kinds(pytorch, tensorflow, mpi_v1, mpi_v2, train)
def test_it_is_admitted_bound_moved_off_a_reclaimed_node_and_completed(scene, make):
    scene.add_nodes("a")
    job = scene.apply(make("train", 4, **CAN_SAVE))
    job.event("Admitted")
    job.event("Waiting")
    scene.until("it is suspended", job.is_suspended)
    status = job.ask("status")
    assert (status["name"], status["state"]) == ("train", "pending")
    assert not job.ever_bound()

    scene.add_node("b")
    first = job.running(4)
    assert nodes_of(first) == ["a", "a", "b", "b"]
    job.event("Bound")
    members = job.attempt_runs(1)["attempts"][0]["members"]
    assert sorted((it["node"], len(it["gpus"])) for it in members) == [("a", 2), ("b", 2)]

    scene.add_nodes("c")
    scene.give_notice("b")
    job.event("Stopping")
    second = job.running(4, lambda pods: not uids_of(pods) & uids_of(first))
    assert nodes_of(second) == ["a", "a", "c", "c"]
    assert "b" not in map(node_of, second)
    deadline = datetime.fromisoformat(scene.node_becomes("reclaiming", "b")["deadline"])
    scene.lose_node("b")
    scene.node_becomes("reclaimed", "b")
    assert datetime.now(deadline.tzinfo) < deadline
    job.attempt_runs(2)

    job.exit(0)
    status = job.becomes("succeeded")
    assert [attempt["state"] for attempt in status["attempts"]] == ["interrupted", "succeeded"]
    assert status["failures"] == 0
    assert job.has_ended()


@kinds(tensorflow, slow=[pytorch, mpi_v1, mpi_v2, train])
def test_it_starts_again_when_a_node_vanishes_unannounced(scene, make):
    scene.add_nodes("a", "b")
    job = scene.apply(make("train", 4))
    first = job.running(4)
    job.attempt_runs(1)
    scene.add_nodes("c")

    scene.lose_node("b")
    second = job.running(4, lambda pods: not uids_of(pods) & uids_of(first))
    assert nodes_of(second) == ["a", "a", "c", "c"]
    assert job.attempt_runs(2)["failures"] == 0


@kinds(tensorflow, slow=[mpi_v1, mpi_v2, train])
def test_it_fails_when_its_operator_says_so_and_the_next_job_gets_its_gpus(scene, make):
    scene.add_nodes("a")
    job = scene.apply(make("broken"))
    job.running(2)
    following = scene.apply(pytorch("next"))
    following.event("Waiting")

    job.exit(1)
    assert len(job.becomes("failed")["attempts"]) == 1
    # An MPIJob's workers outlive it, and hold their GPUs.
    scene.api.delete(job.created)
    following.running(2)


@pytest.mark.slow
def test_workers_that_outlive_their_job_are_not_overbooked(scene):
    scene.add_nodes("a")
    job = scene.apply(mpi_v1("done"))
    job.running(2)
    following = scene.apply(pytorch("next"))
    following.event("Waiting")

    job.exit(0)
    job.becomes("succeeded")
    for worker in job.pods():
        scene.api.delete(worker)
    following.running(2)


def test_deleting_the_object_cancels_the_job_whether_it_runs_or_waits(scene):
    scene.add_nodes("a")
    runs = scene.apply(pytorch("runs"))
    runs.running(2)
    waits = scene.apply(pytorch("waits"))
    for job in (waits, runs):
        job.id()
        scene.api.delete(job.created)
        job.becomes("cancelled")
    runs.gone()
    assert not waits.ever_bound()
    assert not scene.node_becomes("ready", "a")["jobs"]


def test_cancelling_suspends_the_object_and_a_new_one_of_its_name_is_a_new_job(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train"))
    job.running(2)

    job.ask("cancel")
    job.becomes("cancelled")
    job.event("Cancelled")
    job.gone()
    assert job.is_suspended()

    scene.api.delete(job.created)
    again = scene.apply(pytorch("train"))
    again.running(2)
    assert again.id() != job.id()


@pytest.mark.slow
def test_suspend_and_resume_reach_the_object(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train", **CAN_SAVE))
    job.running(2)

    job.ask("suspend")
    job.becomes("suspended")
    job.gone()
    assert job.is_suspended()
    job.ask("resume")
    job.running(2)


def test_a_higher_priority_waits_until_its_victim_has_used_its_grace(scene):
    scene.add_nodes("a")
    low = scene.apply(tensorflow("low", each=pod(terminationGracePeriodSeconds=200)))
    low.running(2)
    savers = [low.pod("chief"), low.pod("worker")]
    scene.kubelet.saving |= uids_of(savers)
    high = scene.apply(pytorch("high", priority=5))

    scene.until("both are told", lambda: all(is_deleted(scene.mirror.latest(it)) for it in savers))
    low.event("Stopping")
    scene.kubelet.exit(savers[0], 0)
    scene.until("one has saved and gone", lambda: not scene.mirror.latest(savers[0]))
    assert low.ask("status")["attempts"][0]["state"] == "stopping"
    assert dig(scene.mirror.latest(savers[1]), "metadata", "deletionGracePeriodSeconds") == 200
    assert not high.ever_bound()

    scene.kubelet.exit(savers[1], 0)
    high.running(2)
    assert low.becomes("pending")["failures"] == 0
    high.exit(0)
    low.running(2)


def test_progress_lines_reach_godwit(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train"))
    job.running(2)
    master = job.pod("master")

    scene.kubelet.print(job.pod("worker"), 'GODWIT_PROGRESS {"step": 99, "total": 99}')
    scene.kubelet.print(
        master,
        'GODWIT_PROGRESS {"step": 5, "total": 500}',
        'GODWIT_PROGRESS {"step": 10, "total": 500}',
        'GODWIT_SAVED {"step": 8}',
        "GODWIT_PROGRESS {broken",
        "loss 0.25 ✓",
    )
    status = job.status_when(lambda it: it["progress"] and it["checkpoints"])
    assert status["progress"] == {"step": 10, "total": 500}
    assert [checkpoint["step"] for checkpoint in status["checkpoints"]] == [8]


@pytest.mark.slow
def test_an_object_that_is_deleted_as_soon_as_it_succeeds_is_a_job_that_succeeded(scene):
    """As `ttlSecondsAfterFinished: 0` does."""
    scene.add_nodes("a")
    job = scene.apply(pytorch("train"))
    job.running(2)
    job.attempt_runs(1)

    # Both changes reach the bridge at once.
    scene.bridge.send(signal.SIGSTOP)
    job.exit(0)
    scene.until("the operator has seen it", job.has_ended)
    scene.api.delete(job.created)
    scene.bridge.send(signal.SIGCONT)
    job.becomes("succeeded")


@pytest.mark.slow
def test_an_ended_pod_that_a_finalizer_keeps_does_not_hold_up_a_cancel(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train"))
    kept = job.running(2)[0]
    scene.api.patch(kept, {"metadata": {"finalizers": ["rig.test/keep"]}})

    job.ask("cancel")
    job.becomes("cancelled")
    scene.apply(pytorch("next")).running(2)
    assert scene.mirror.latest(kept)
