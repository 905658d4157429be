"""What a cluster has before any test: Kubeflow's CRDs, and the RBAC of Godwit's own chart."""

import contextlib

import yaml

from .api import ApiError, collection, ignoring
from .objects import name_of
from .processes import REPOSITORY, output, until

NAMESPACE = "godwit"
ACCOUNT = "godwit-bridge"
TRAINER = "trainer.kubeflow.org/v1alpha1"
JOB_KINDS = {
    "PyTorchJob": "kubeflow.org/v1",
    "TFJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v1",
    "TrainJob": TRAINER,
}
RUNTIME_KINDS = {"TrainingRuntime": TRAINER, "ClusterTrainingRuntime": TRAINER}


def documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if isinstance(each, dict)]


def create_namespace(api, name, labels=None):
    metadata = {"name": name, "labels": labels}
    with ignoring(409):
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})


def install_rbac(plane):
    """Returns a kubeconfig with the rights of the chart's bridge, and no more."""
    chart = REPOSITORY / "deploy/helm/godwit"
    only = "--show-only=templates/bridge-rbac.yaml"
    for item in documents(output("helm", "template", "godwit", chart, "-n", NAMESPACE, only)):
        if not item["kind"].startswith("Cluster"):
            create_namespace(plane.api, item["metadata"].setdefault("namespace", NAMESPACE))
        plane.api.create(item)
    return plane.write_kubeconfig("bridge", plane.token_of(NAMESPACE, ACCOUNT))


def small_crd(kind, api_version):
    """One that accepts any content."""
    group, version = api_version.split("/")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


class Crds:
    """The real ones that a folder has, and small ones for the rest."""

    def __init__(self, api, folder):
        self.api = api
        wanted = [*JOB_KINDS.items(), *RUNTIME_KINDS.items(), ("MPIJob", "kubeflow.org/v2beta1")]
        self.crds = {pair: small_crd(*pair) for pair in wanted}
        for file in sorted(folder.glob("**/crds/*.yaml")) if folder else []:
            for crd in documents(file.read_text()):
                spec = crd["spec"]
                pair = (spec["names"]["kind"], f"{spec['group']}/{spec['versions'][0]['name']}")
                self.crds[pair] = crd
        self.served = {}
        for kind, api_version in (JOB_KINDS | RUNTIME_KINDS).items():
            self.serve(kind, api_version)

    def serve(self, kind, api_version):
        """MPIJob's versions come from two CRDs of one name, so one has to replace the other."""
        if self.served.get(kind) != api_version:
            self.withdraw(kind)
            self.api.create(self.crds[kind, api_version])
            until(f"{kind} is served", lambda: self._answers(collection(api_version, kind)))
            self.served[kind] = api_version

    def withdraw(self, kind):
        if api_version := self.served.pop(kind, None):
            crd = self.crds[kind, api_version]
            path = f"{collection(crd['apiVersion'], crd['kind'])}/{name_of(crd)}"
            self.api.call("DELETE", path)
            until(f"{kind}'s CRD has gone", lambda: not self._answers(path))

    def _answers(self, path):
        with contextlib.suppress(ApiError):
            return self.api.get(path)
