"""A real kubelet, containerd and runc. Only its GPUs are made up: a number in the Node's status.

It must run under scripts/real-kubelet.sh, which keeps it apart from the machine and ends its pods.
"""

import contextlib
import json
import os
from pathlib import Path

from . import images
from .api import ignoring
from .objects import dig, holds
from .pod_network import DEVICE, DOMAIN, GATEWAY, SUBNET
from .processes import Daemon, free_port, output

GPU = "nvidia.com/gpu"
CGROUPS = Path("/sys/fs/cgroup")

CONTAINERD = """\
version = 2
root = "{folder}/containerd"
state = "/run/{name}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{socket}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
# Root in a sandbox may lack the right to lower it.
restrict_oom_score_adj = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
"""


class RealNode(contextlib.ExitStack):
    def __init__(self, plane, folder, number):
        super().__init__()
        self.plane = plane
        self.number = number
        self.name = f"real-{number}"
        self.folder = folder / self.name
        self.socket = f"/run/{self.name}.sock"
        self.cgroup = f"{os.environ['GODWIT_KUBELET_CGROUP']}/{self.name}"

    def start(self, plugins, archives, gpus):
        """Returns the Node, once it is ready."""
        self._start_containerd(plugins)
        for archive in archives:
            output("ctr", "-a", self.socket, "-n", "k8s.io", "images", "import", archive)
        self._make_cgroups()
        kubelet = self._start_kubelet()

        def node_when(test):
            def look():
                with ignoring(404):
                    node = self.plane.api.get(f"/api/v1/nodes/{self.name}")
                    return test(node) and node

            return kubelet.until(f"{self.name} is ready", look)

        node = node_when(lambda node: holds(node, "Ready"))
        self.plane.api.patch(node, {"status": {"capacity": {GPU: str(gpus)}}}, "/status")
        # The kubelet copies it there, which shows that it will admit pods that ask for one.
        return node_when(lambda node: dig(node, "status", "allocatable", GPU))

    def _start_containerd(self, plugins):
        own = {"rangeStart": f"10.88.{self.number}.1", "rangeEnd": f"10.88.{self.number}.250"}
        addresses = {"type": "host-local", "ranges": [[{"subnet": SUBNET, **own}]]}
        bridge = {"type": "bridge", "bridge": DEVICE, "ipam": addresses}
        network = {"cniVersion": "1.0.0", "name": self.name, "plugins": [bridge]}
        (self.folder / "cni").mkdir(parents=True)
        (self.folder / "cni/pods.conflist").write_text(json.dumps(network))
        config = self.folder / "containerd.toml"
        config.write_text(CONTAINERD.format(**vars(self), pause=images.PAUSE, plugins=plugins))
        containerd = self._start("containerd", f"--config={config}")
        containerd.until("containerd listens", Path(self.socket).exists)

    def _make_cgroups(self):
        """A kubelet makes its own only inside one that exists, with its controllers."""
        if (CGROUPS / "cgroup.controllers").exists():
            own = CGROUPS / self.cgroup
            own.mkdir(parents=True)
            offered = (own.parent / "cgroup.controllers").read_text().split()
            (own.parent / "cgroup.subtree_control").write_text(" ".join(f"+{it}" for it in offered))
            return
        for hierarchy in CGROUPS.iterdir():
            (hierarchy / self.cgroup).mkdir(parents=True, exist_ok=True)

    def _start_kubelet(self):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": GATEWAY,
            "port": free_port(),
            "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": f"unix://{self.socket}",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{self.cgroup}",
            "clusterDNS": [GATEWAY],
            "clusterDomain": DOMAIN,
            "resolvConf": "",
            "podLogsDir": str(self.folder / "logs"),
            "volumePluginDir": str(self.folder / "volume-plugins"),
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "makeIPTablesUtilChains": False,
            "nodeStatusUpdateFrequency": "1s",
            # Nothing could fetch an image again, however full the disk is.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
        }
        (self.folder / "kubelet.json").write_text(json.dumps(config))
        return self._start(
            "kubelet",
            f"--config={self.folder / 'kubelet.json'}",
            f"--kubeconfig={self.plane.kubeconfig}",
            f"--root-dir={self.folder / 'kubelet'}",
            f"--cert-dir={self.folder / 'certificates'}",
            f"--hostname-override={self.name}",
            f"--node-ip={GATEWAY}",
            f"--node-labels={GPU}.product=NVIDIA-H100-80GB-HBM3,{GPU}.memory=81559",
        )

    def _start(self, program, *flags):
        daemon = Daemon(self.folder / f"{program}.log", program, *flags)
        self.callback(daemon.stop)
        return daemon
