"""The rig itself, with the test in the bridge's place: its checks must be able to fail."""

import pytest
from rig.api import Api, ApiError, path_of
from rig.installation import ACCOUNT, NAMESPACE
from rig.manifests import pod, pytorch
from rig.objects import name_of, uid_of
from rig.processes import until


def test_the_checker_sees_overbooking_a_double_bind_and_a_missing_right(scene):
    scene.bridge.stop()
    bridge = Api(scene.plane.port, scene.plane.authority, scene.plane.token_of(NAMESPACE, ACCOUNT))

    def bind(pod, node):
        binding = {"metadata": {"name": name_of(pod), "uid": uid_of(pod)}, "target": {"name": node}}
        bridge.call("POST", f"{path_of(pod)}/binding", binding)

    scene.add_node("a", gpus=1)
    leaving = scene.add_foreign_pod("leaving", "a", cpu="8", memory="33Gi", **{"nvidia.com/gpu": 1})
    scene.kubelet.saving.add(uid_of(leaving))
    scene.api.delete(leaving, gracePeriodSeconds=300)
    job = scene.apply(pytorch("train", 1, pod(cpu="8001m", memory="32Gi")))
    (master,) = scene.until("its pod is made", job.pods)
    assert not scene.faults()

    bind(master, "a")
    with pytest.raises(ApiError, match=r"^409"):
        bind(master, "b")
    with pytest.raises(ApiError, match=r"^403"):
        bridge.get("/api/v1/secrets")
    until("all three are seen", lambda: len(scene.faults()) == 3)
    assert scene.faults() == [
        "a has too little cpu, memory, nvidia.com/gpu for ['leaving', 'train-master-0']",
        "the chart's RBAC forbids list /api/v1/secrets",
        "train-master-0 was bound to ['a', 'b']",
    ]
    scene.checker.forget()
