"""One test's world: a fresh Godwit, bridge and stand-ins, on the shared control plane."""

import contextlib
import itertools
import json

from .api import collection, ignoring
from .bind_gate import bind_gate
from .checker import Checker
from .godwit import PAUSE_S
from .installation import JOB_KINDS, NAMESPACE, create_namespace
from .job import Job
from .kubelet import Kubelet
from .manifests import pytorch
from .mirror import Mirror
from .objects import dig, is_deleted, name_of, node_of, phase_of
from .operators import Operators
from .processes import until
from .tls_server import tls_server

GPU = "nvidia.com/gpu"
LEASE = f"{collection('coordination.k8s.io/v1', 'Lease', NAMESPACE)}/godwit-kube"
NOTICE = {"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}

# Nothing here can finish deleting a namespace, so no name is used twice.
numbers = itertools.count(1)


class Scene(contextlib.ExitStack):
    def __init__(self, plane, crds, kubeconfig, godwit, patience_s):
        super().__init__()
        self.patience_s = patience_s
        self.plane = plane
        self.api = plane.api
        self.crds = crds
        self.kubeconfig = kubeconfig
        self.godwit = godwit
        self.bridges = []
        self.nodes = {}
        self.made = []

    def start(self, *bridge_flags):
        self.bridge_flags = bridge_flags
        self.versions = {"Node": "v1", "Pod": "v1", "Event": "v1", "Job": "batch/v1"}
        self.versions |= {kind: self.crds.served[kind] for kind in JOB_KINDS}
        self.callback(self._clear)
        self.namespace = self.add_namespace()
        self.checker = Checker(self.plane)
        self.mirror = Mirror(self.api, self.versions, self.checker.observe)
        self.callback(self.mirror.close)
        self.kubelet = Kubelet(self.api, self.mirror)
        self.kubelet_port = self.enter_context(tls_server(self.plane, self.kubelet.serve_logs))
        self.operators = Operators(self.api, self.mirror)
        self.mirror.drive(self.operators.reconcile, self.kubelet.reconcile)
        self.enter_context(self.godwit).start()
        self.bridge = self.add_bridge("first")

    def faults(self):
        crashed = [it for it in self.bridges if it.has_crashed()]
        exits = [f"{it.log.stem} exited {it.process.returncode}" for it in crashed]
        return self.mirror.faults + self.checker.faults() + exits

    def until(self, what, look, pause_s=0.05):
        """Gives up at once if anything has gone wrong that a test would wait on in vain."""

        def look_while_sound():
            crashed = [it for it in self.bridges if it.has_crashed()]
            assert not (self.mirror.faults + self.checker.overbookings + crashed), self.faults()
            return look()

        return until(what, look_while_sound, self.patience_s, pause_s)

    def add_bridge(self, identity):
        self.bridges.append(self.godwit.start_bridge(self.kubeconfig, identity, *self.bridge_flags))
        return self.bridges[-1]

    def lease_holder(self):
        with ignoring(404):
            return self.api.get(LEASE)["spec"].get("holderIdentity")

    def gate_bindings(self, allows):
        self.enter_context(bind_gate(self.plane, self.namespace, allows))

    def add_namespace(self, labels=None):
        name = f"team-{next(numbers)}"
        create_namespace(self.api, name, labels)
        return name

    def add_node(self, name, gpus=2, labels=None, taints=(), **resources):
        """Returns without waiting for Godwit to hear of it."""
        room = {"cpu": "16", "memory": "64Gi", "pods": "110", **resources}
        labels = {"kubernetes.io/hostname": name, **(labels or {})}
        if gpus:
            room[GPU] = str(gpus)
            labels = {f"{GPU}.product": "NVIDIA-H100-80GB-HBM3", f"{GPU}.memory": "81559", **labels}
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
        }
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
        self.nodes[name] = self.api.create(node | {"spec": {"taints": taints}, "status": status})
        self.until(f"{name} is seen", lambda: name in self.checker.room, pause_s=0.005)

    def add_nodes(self, *names, **each):
        for name in names:
            self.add_node(name, **each)
        self.ready(*names)

    def ready(self, *names):
        self.node_becomes("ready", *names)

    def node_becomes(self, state, *names):
        """Returns the first, as Godwit has it."""

        def look():
            nodes = {it["name"]: it for it in self.godwit.json("nodes") if it["state"] == state}
            return nodes.keys() >= set(names) and nodes[names[0]]

        return self.until(f"Godwit has {', '.join(names)} as {state}", look, PAUSE_S)

    def change_node(self, name, **spec):
        self.api.patch(self.nodes[name], {"spec": spec})

    def change_node_status(self, name, **status):
        self.api.patch(self.nodes[name], {"status": status}, "/status")

    def set_silent(self, name, is_silent):
        """Its kubelet is cut off, or back."""
        (self.kubelet.dead.add if is_silent else self.kubelet.dead.discard)(name)
        ready = {"type": "Ready", "status": "Unknown" if is_silent else "True"}
        self.change_node_status(name, conditions=[ready])

    def take_a_turn(self):
        """Returns once the bridge has been through its objects since the call."""
        (probe,) = pytorch(f"probe-{next(numbers)}", priority="none")
        self.apply([probe]).event("Refused")

    def give_notice(self, name):
        self.change_node(name, taints=[NOTICE])

    def lose_node(self, name):
        """The machine vanishes, and the cloud's controller deletes its Node."""
        self.kubelet.dead.add(name)
        self.api.delete(self.nodes[name])

    def add_foreign_pod(self, name, node, metadata=None, **limits):
        """As another scheduler would place it."""
        container = {"name": "main", "image": "none", "resources": {"limits": limits}}
        pod = self.api.create(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "namespace": self.namespace, **(metadata or {})},
                "spec": {"nodeName": node, "containers": [container]},
            }
        )
        self.until(f"{name} runs", lambda: dig(self.mirror.latest(pod), "status", "startTime"))
        return pod

    def create(self, item, namespace):
        if not item["kind"].startswith("Cluster"):
            item["metadata"]["namespace"] = namespace
        self.made.append(self.api.create(item))

    def apply(self, manifests, namespace=None, tenant=None):
        """Creates each, and returns the last, which is the job."""
        namespace = namespace or self.namespace
        for item in manifests:
            self.create(item, namespace)
        self.until("the job is seen", lambda: self.mirror.latest(self.made[-1]), pause_s=0.005)
        return Job(self, self.made[-1], tenant or namespace)

    def describe(self):
        """For the report of a test that failed."""
        for pod in self.mirror.all("Pod"):
            leaving = " terminating" if is_deleted(pod) else ""
            yield f"pod {name_of(pod)} on {node_of(pod)}: {phase_of(pod)}{leaving}"
        for kind in JOB_KINDS:
            for job in self.mirror.all(kind):
                conditions = dig(job, "status", "conditions") or []
                true = [(it["type"], it["message"]) for it in conditions if it["status"] == "True"]
                annotations = json.dumps(job["metadata"].get("annotations"))
                yield f"{kind} {name_of(job)}: {true} {annotations}"
        for event in self.mirror.all("Event"):
            about = event["involvedObject"]
            if about["kind"] in JOB_KINDS:
                yield f"event on {about['name']}: {event['reason']}: {event['message']}"
        yield self.godwit.ask("nodes")
        yield self.godwit.ask("events")

    def _clear(self):
        """Leaves nothing that the next test's bridge would see."""
        for item in self.made:
            self.api.delete(item)
        with ignoring(404):
            self.api.call("DELETE", LEASE)
        now = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}

        def is_clear():
            left = 0
            for kind in (*JOB_KINDS, "Job", "Pod", "Node", "Event"):
                items = self.api.get(collection(self.versions[kind], kind))["items"]
                for namespace in {item["metadata"].get("namespace") for item in items}:
                    self.api.call("DELETE", collection(self.versions[kind], kind, namespace), now)
                for item in items:
                    if item["metadata"].get("finalizers"):
                        typed = {"apiVersion": self.versions[kind], "kind": kind} | item
                        with ignoring(404):
                            self.api.patch(typed, {"metadata": {"finalizers": None}})
                left += len(items)
            return not left

        until("the cluster is empty", is_clear, pause_s=0)
