"""The bridge dies, loses its Lease or loses the API server. The checker sees any double bind."""

import signal
import threading
import time

import pytest
from rig.api import ApiError
from rig.job import nodes_of, uids_of
from rig.manifests import elastic_pytorch, pytorch
from rig.objects import is_deleted

# Longer than the Lease.
NODE_TIMEOUT_S = 15


def assert_undisturbed(job, pods):
    assert uids_of(job.running(len(pods))) == uids_of(pods)
    assert len(job.attempt_runs(1)["attempts"]) == 1


def assert_one_job_each(scene, *jobs):
    listed = scene.godwit.json("ls", "--all", "--all-tenants")
    assert sorted(job["name"] for job in listed) == sorted(job.name for job in jobs)


def test_a_bridge_that_is_killed_half_way_through_a_gang_finishes_it(scene):
    scene.add_nodes("a", "b")
    asked, is_dead = [], threading.Event()

    def allows(name):
        """Two pods are bound, and the requests for the others die with the bridge."""
        asked.append(name)
        if name in asked[:2] or is_dead.is_set():
            return True
        is_dead.wait(30)
        return False

    scene.gate_bindings(allows)
    job = scene.apply(pytorch("train", 4))
    scene.until("half is bound", lambda: len(job.ever_bound()) == 2 and len(asked) > 2)
    half = uids_of(job.ever_bound())
    scene.bridge.stop()
    is_dead.set()
    rival = scene.apply(pytorch("rival"))

    scene.bridge.start()
    pods = job.running(4)
    assert half < uids_of(pods)
    assert nodes_of(pods) == ["a", "a", "b", "b"]
    rival.event("Waiting")
    assert_undisturbed(job, pods)
    assert_one_job_each(scene, job, rival)


@pytest.mark.slow
def test_a_bridge_catches_up_with_what_happened_while_it_was_away(scene):
    scene.add_nodes("a", gpus=3)
    stays, ends, goes = (scene.apply(pytorch(name, 1)) for name in ("stays", "ends", "goes"))
    pods = stays.running(1)
    for job in (stays, ends, goes):
        job.attempt_runs(1)
        job.running(1)

    scene.bridge.stop()
    ends.exit(0)
    scene.until("the operator has seen it", ends.has_ended)
    scene.api.delete(goes.created)
    comes = scene.apply(pytorch("comes"))
    scene.bridge.start()

    ends.becomes("succeeded")
    goes.becomes("cancelled")
    comes.running(2)
    assert_undisturbed(stays, pods)
    assert_one_job_each(scene, stays, ends, goes, comes)


@pytest.mark.slow
def test_a_bridge_that_is_killed_during_a_resize_keeps_the_survivors(scene):
    scene.add_nodes("a", gpus=4)
    job = scene.apply(elastic_pytorch("train", 1, 4))
    before = job.running(4)
    scene.kubelet.saving |= uids_of(before)
    urgent = scene.apply(pytorch("urgent", priority=5))
    scene.until("it is shrinking", lambda: any(map(is_deleted, job.pods())))

    scene.bridge.stop()
    scene.bridge.start()
    scene.kubelet.saving.clear()
    urgent.running(2)
    assert uids_of(job.running(2)) == uids_of(before[:2])


@pytest.mark.parametrize(
    "how",
    [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)],
    ids=lambda how: how.name,
)
def test_a_standby_takes_over(scene, how):
    scene.add_nodes("a", gpus=4)
    scene.add_bridge("second")
    job = scene.apply(pytorch("train"))
    pods = job.running(2)
    assert scene.lease_holder() == "first"

    code = scene.bridge.stop(how)
    if how == signal.SIGTERM:
        assert code == 0
        assert scene.lease_holder() != "first"
    later = scene.apply(pytorch("later"))
    later.running(2)
    assert scene.lease_holder() == "second"
    assert_undisturbed(job, pods)
    assert_one_job_each(scene, job, later)


@pytest.mark.slow
def test_a_leader_that_wakes_after_a_takeover_does_no_harm(scene):
    scene.add_nodes("a", "b")
    second = scene.add_bridge("second")
    scene.operators.withheld.add("stale-worker-0")
    stale = scene.apply(pytorch("stale"))
    stale.status_when(lambda status: status["attempts"])

    # It last knew that these pods were to be bound to GPUs which now go to another job.
    scene.bridge.send(signal.SIGSTOP)
    scene.operators.withheld.clear()
    stale.running(2)
    stale.ask("suspend")
    stale.gone()
    job = scene.apply(pytorch("train", 4))
    pods = job.running(4)
    scene.bridge.send(signal.SIGCONT)

    waits = scene.apply(pytorch("waits"))
    waits.event("Waiting")
    assert scene.lease_holder() == "second"
    second.stop(signal.SIGTERM)
    last = scene.apply(pytorch("last"))
    last.event("Waiting")
    assert_undisturbed(job, pods)
    assert_one_job_each(scene, stale, job, waits, last)


@pytest.mark.slow
@pytest.mark.node_timeout(f"{NODE_TIMEOUT_S}s")
def test_running_jobs_ride_out_an_outage_of_the_api_server(scene):
    scene.add_nodes("a", gpus=4)
    job, unwanted = scene.apply(pytorch("train")), scene.apply(pytorch("unwanted"))
    pods = job.running(2)
    unwanted.running(2)
    waits = scene.apply(pytorch("waits"))
    waits.event("Waiting")

    with scene.plane.outage():
        unwanted.ask("cancel")
        time.sleep(NODE_TIMEOUT_S + 1)
    unwanted.becomes("cancelled")
    waits.running(2)
    assert_undisturbed(job, pods)
    assert_one_job_each(scene, job, unwanted, waits)


@pytest.mark.slow
@pytest.mark.node_timeout(f"{NODE_TIMEOUT_S}s")
def test_a_gang_runs_again_when_the_bridge_was_away_for_so_long_that_its_nodes_were_lost(scene):
    scene.add_nodes("a", "b")
    job = scene.apply(pytorch("train", 4))
    job.running(4)
    job.attempt_runs(1)

    scene.bridge.stop()
    scene.node_becomes("lost", "a")
    scene.bridge.start()
    scene.ready("a", "b")
    assert job.status_when(lambda it: it["attempts"][-1]["state"] == "running")["failures"] == 0
    job.running(4)
    job.exit(0)
    job.becomes("succeeded")


# With a long Lease it stays the leader, so it must mend the watches that it has.
@pytest.mark.bridge("--lease=5m")
def test_an_expired_watch_is_replaced_by_a_fresh_list(scene):
    scene.add_nodes("a", gpus=4)
    stays, goes = scene.apply(pytorch("stays", 1)), scene.apply(pytorch("goes", 1))
    pods = stays.running(1)
    goes.attempt_runs(1)
    scene.add_nodes("b")

    scene.bridge.send(signal.SIGSTOP)
    # A restart ends its connections, and empties the server's own memory of changes.
    with scene.plane.outage():
        scene.plane.compact()
    scene.api.delete(goes.created)
    scene.lose_node("b")
    foreign = scene.add_foreign_pod("theirs", "a", **{"nvidia.com/gpu": 2})
    comes = scene.apply(pytorch("comes"))
    with pytest.raises(ApiError, match=r"^410"):
        next(scene.api.watch("/api/v1/pods", pods[0]["metadata"]["resourceVersion"]))
    scene.bridge.send(signal.SIGCONT)

    goes.becomes("cancelled")
    scene.node_becomes("reclaimed", "b")
    comes.event("Admitted")
    scene.take_a_turn()
    assert not comes.ever_bound()
    scene.kubelet.exit(foreign, 0)
    comes.running(2)
    assert_undisturbed(stays, pods)
    assert_one_job_each(scene, stays, goes, comes)
