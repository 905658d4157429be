"""Helm, and a release of the chart."""

import base64
import json

import yaml
from rig.processes import REPOSITORY, output

CHART = REPOSITORY / "deploy/helm/godwit"


def helm(*words, values, **variables):
    return output("helm", *words, "--values=-", stdin=json.dumps(values), **variables)


def render(values, name="godwit"):
    """The objects, by kind and name."""
    text = helm("template", name, CHART, "--namespace=godwit", values=values)
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(text) if it}


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


class Release:
    """It is named godwit, and has a namespace and a jobs namespace to itself."""

    def __init__(self, plane, namespace):
        self.plane = plane
        self.namespace = namespace

    def apply(self, values, *flags):
        """Installs or upgrades, and gives the notes."""
        return helm(
            *("upgrade", "--install", "godwit", CHART, "--create-namespace", *flags),
            *(f"--namespace={self.namespace}", f"--set=jobs.namespace={self.namespace}-jobs"),
            values=values,
            KUBECONFIG=str(self.plane.kubeconfig),
        )

    def list(self, plural, group="api/v1", namespace=None):
        path = f"/{group}/namespaces/{namespace or self.namespace}/{plural}"
        return {it["metadata"]["name"]: it for it in self.plane.api.get(path)["items"]}

    def workloads(self):
        return self.list("statefulsets", "apis/apps/v1") | self.list("deployments", "apis/apps/v1")

    def secrets(self):
        both = self.list("secrets") | self.list("secrets", namespace=f"{self.namespace}-jobs")
        return {name: decoded(it) for name, it in both.items() if not name.startswith("sh.helm.")}
