"""What Godwit is told of the cluster's nodes, and what follows when they change."""

import pytest
from rig.job import nodes_of, uids_of
from rig.manifests import CAN_SAVE, pod, pytorch
from rig.objects import is_deleted, label
from rig.scene import GPU


def test_nodes_are_described_and_followed(scene):
    place = {"region": "east", "zone": "east-1", "rack": "r7"}
    labels = {f"topology.kubernetes.io/{key}": value for key, value in place.items()}
    scene.add_node("no-gpus", gpus=0)
    scene.add_node("gpu.example", 4, labels | {"karpenter.sh/capacity-type": "spot"}, cpu="12")
    node = scene.node_becomes("ready", "gpu-example")
    assert {key: node[key] for key in place} == place
    assert (node["spot"], node["address"], node["cpus"]) == (True, "127.0.0.1", "12")
    assert ["h100" in gpu["model"] for gpu in node["gpus"]] == [True] * 4
    assert [node["name"] for node in scene.godwit.json("nodes")] == ["gpu-example"]

    scene.change_node("gpu.example", unschedulable=True)
    scene.node_becomes("drained", "gpu-example")
    scene.change_node("gpu.example", unschedulable=False)
    scene.ready("gpu-example")
    scene.give_notice("gpu.example")
    assert scene.node_becomes("reclaiming", "gpu-example")["deadline"]
    scene.change_node("gpu.example", taints=None)
    scene.ready("gpu-example")

    assert nodes_of(scene.apply(pytorch("train")).running(2)) == ["gpu.example"] * 2
    scene.lose_node("gpu.example")
    scene.node_becomes("reclaimed", "gpu-example")


@pytest.mark.slow
def test_a_cordon_moves_the_jobs_that_can_save_and_lets_the_others_finish(scene):
    scene.add_nodes("a")
    stays = scene.apply(pytorch("stays", 1))
    moves = scene.apply(pytorch("moves", 1, **CAN_SAVE))
    before = stays.running(1)
    moves.running(1)
    scene.add_nodes("b")

    scene.change_node("a", unschedulable=True)
    moves.running(1, lambda pods: nodes_of(pods) == ["b"])
    assert uids_of(stays.running(1)) == uids_of(before)


@pytest.mark.slow
def test_a_notice_cuts_the_grace_short(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train", 1, **CAN_SAVE))
    (saver,) = job.running(1)
    scene.kubelet.saving |= uids_of([saver])

    scene.give_notice("a")

    def grace():
        seen = scene.mirror.latest(saver)
        return is_deleted(seen) and seen["metadata"]["deletionGracePeriodSeconds"]

    assert scene.until("its grace fits in the notice", lambda: 0 < grace() <= 120 and grace()) > 30


@pytest.mark.slow
@pytest.mark.node_timeout("20s")
def test_a_silent_nodes_job_runs_on_if_it_returns_before_there_is_room_elsewhere(scene):
    scene.add_nodes("a")
    job = scene.apply(pytorch("train"))
    pods = job.running(2)
    job.attempt_runs(1)

    scene.set_silent("a", True)
    scene.node_becomes("lost", "a")
    scene.take_a_turn()
    scene.set_silent("a", False)
    scene.ready("a")
    job.attempt_runs(1)
    assert uids_of(job.running(2)) == uids_of(pods)

    scene.set_silent("a", True)
    scene.add_nodes("b")
    scene.node_becomes("lost", "a")
    job.running(2, lambda pods: nodes_of(pods) == ["b", "b"])
    assert job.attempt_runs(2)["failures"] == 0


@pytest.mark.slow
def test_jobs_run_on_while_the_device_plugin_restarts(scene):
    scene.add_nodes("a", gpus=4)
    job = scene.apply(pytorch("train"))
    pods = job.running(2)
    job.attempt_runs(1)

    def advertise(gpus, product):
        scene.change_node_status("a", capacity={GPU: gpus}, allocatable={GPU: gpus})
        scene.api.patch(scene.nodes["a"], {"metadata": {"labels": {f"{GPU}.product": product}}})

    advertise(None, None)
    scene.take_a_turn()
    waits = scene.apply(pytorch("waits"))
    waits.event("Waiting")
    advertise("4", label(scene.nodes["a"], f"{GPU}.product"))
    waits.running(2)
    job.attempt_runs(1)
    assert uids_of(job.running(2)) == uids_of(pods)


@pytest.mark.slow
def test_a_pod_that_bears_godwits_marks_still_counts_as_another_schedulers(scene):
    scene.add_nodes("a", gpus=3)
    job = scene.apply(pytorch("first", 1))
    (ours,) = job.running(1)
    copied = {"annotations": ours["metadata"]["annotations"]}
    assert "godwit.io/bound-for" in copied["annotations"]
    scene.add_foreign_pod("copy", "a", copied, **{GPU: 1})
    scene.add_foreign_pod("labelled", "a", {"labels": {"godwit.io/own": "true"}}, **{GPU: 1})

    scene.apply(pytorch("large")).event("Waiting", "2 GPUs are held by other schedulers")


@pytest.mark.parametrize(
    "taken",
    [
        {GPU: 1},
        pytest.param({"cpu": "14500m"}, marks=pytest.mark.slow),
        pytest.param({"memory": "63Gi"}, marks=pytest.mark.slow),
    ],
    ids=lambda taken: next(iter(taken)),
)
def test_what_other_schedulers_pods_hold_is_not_given_out(scene, taken):
    scene.add_nodes("a")
    foreign = scene.add_foreign_pod("theirs", "a", **taken)
    job = scene.apply(pytorch("train"))
    job.event("Waiting")

    scene.kubelet.saving |= uids_of([foreign])
    scene.api.delete(foreign, gracePeriodSeconds=300)
    scene.take_a_turn()
    assert not job.ever_bound()

    scene.kubelet.exit(foreign, 0)
    job.running(2)


@pytest.mark.parametrize(
    ("resource", "labels"),
    [
        ("nvidia.com/mig-3g.40gb", {"nvidia.com/mig.strategy": "mixed"}),
        ("nvidia.com/gpu.shared", {"nvidia.com/gpu.replicas": "2"}),
    ],
    ids=["mig", "shared"],
)
def test_parts_of_cards_are_given_out_as_advertised(scene, resource, labels):
    scene.add_node("whole")
    card = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.memory": "81559"}
    scene.add_node("split", 0, card | labels, **{resource: "2"})
    scene.ready("whole", "split")

    jobs = [scene.apply(pytorch(name, 1, pod(resource=resource))) for name in ("one", "two")]
    assert [nodes_of(job.running(1)) for job in jobs] == [["split"], ["split"]]
    third = scene.apply(pytorch("three", 1, pod(resource=resource)))
    third.event("Waiting")
    assert nodes_of(scene.apply(pytorch("entire", 1)).running(1)) == ["whole"]
    assert not third.ever_bound()

    jobs[0].exit(0)
    assert nodes_of(third.running(1)) == ["split"]
