"""Jobs that change size while the pods that keep a seat run on."""

import pytest
from rig.job import nodes_of, uids_of
from rig.manifests import elastic_mpi_v1, elastic_mpi_v2, elastic_pytorch, kinds, pod, pytorch
from rig.objects import label, node_of, uid_of
from rig.operators import INDEX


def workers(pods):
    """In order of index."""
    return sorted((it for it in pods if label(it, INDEX)), key=lambda it: int(label(it, INDEX)))


@kinds(elastic_pytorch, elastic_mpi_v1, elastic_mpi_v2)
def test_it_grows_onto_a_new_node_and_shrinks_off_a_reclaimed_one(scene, make):
    scene.add_nodes("a")
    job = scene.apply(make("train", 1, 4))
    small = job.running(2)

    scene.add_node("b")
    large = job.running(4)
    assert uids_of(small) < uids_of(large)
    assert nodes_of(large) == ["a", "a", "b", "b"]
    job.event("Resized")
    job.attempt_runs(2)

    scene.give_notice("b")
    assert uids_of(job.running(2)) == uids_of(small)
    job.attempt_runs(3)

    job.exit(0)
    status = job.becomes("succeeded")
    assert [attempt["gpus"] for attempt in status["attempts"]] == [2, 4, 2]
    assert status["failures"] == 0


@pytest.mark.parametrize("lose", ["give_notice", "lose_node"])
@kinds(slow=[elastic_pytorch, elastic_mpi_v1, elastic_mpi_v2])
def test_losing_a_worker_in_the_middle_keeps_the_lower_indexes(scene, make, lose):
    scene.add_nodes("a", "b", "c", "d", "e", gpus=1)
    job = scene.apply(make("train", 2, 5))
    before = job.running(5)
    job.attempt_runs(1)
    # Sorting by name puts a launcher first, and otherwise worker 0.
    victim = next(it for it in workers(before)[1:] if node_of(it) != node_of(before[0]))

    getattr(scene, lose)(node_of(victim))
    assert job.attempt_runs(2)["failures"] == 0
    after = job.running(4, lambda pods: node_of(victim) not in map(node_of, pods))
    assert uids_of(before) - uids_of(after) == {uid_of(victim), uid_of(workers(before)[4])}
    assert not job.has_ended()


@kinds(slow=[elastic_pytorch, elastic_mpi_v1, elastic_mpi_v2])
def test_it_shrinks_for_a_higher_priority_and_grows_back(scene, make):
    scene.add_nodes("a", gpus=4)
    job = scene.apply(make("train", 1, 4))
    before = job.running(4)

    urgent = scene.apply(pytorch("urgent", priority=5))
    urgent.running(2)
    kept = uids_of(before) - uids_of(workers(before)[2:])
    assert uids_of(job.running(2)) == kept

    urgent.exit(0)
    assert kept < uids_of(job.running(4))


@pytest.mark.slow
@pytest.mark.parametrize(("restart", "code"), [("OnFailure", 0), ("Never", 143)])
def test_the_exit_of_a_worker_that_was_told_to_go_does_not_end_the_job(scene, restart, code):
    """The operator takes any worker's 0 for success, and under Never any other for failure."""
    scene.kubelet.exit_on_term = code
    scene.add_nodes("a", "b", "c", gpus=1)
    job = scene.apply(elastic_pytorch("train", 1, 3, restart=restart))
    before = job.running(3)
    job.attempt_runs(1)

    scene.give_notice(node_of(before[1]))
    assert job.attempt_runs(2)["failures"] == 0
    after = job.running(2, lambda pods: node_of(before[1]) not in map(node_of, pods))
    assert not job.has_ended()
    assert uid_of(after[0]) == uid_of(before[0])


@kinds(slow=[elastic_pytorch, elastic_mpi_v1, elastic_mpi_v2])
def test_it_restarts_whole_when_its_first_pod_must_go(scene, make):
    scene.add_nodes("a", "b")
    job = scene.apply(make("train", 1, 2, pod(gpus=2)))
    before = job.running(2)
    job.attempt_runs(1)

    scene.give_notice(node_of(before[0]))
    after = job.running(1, lambda pods: node_of(before[0]) not in map(node_of, pods))
    assert not uids_of(before) & uids_of(after)
    assert job.attempt_runs(2)["failures"] == 0
