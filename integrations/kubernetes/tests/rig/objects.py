"""Reading and making the parts that Kubernetes' objects have in common."""

import re
import time
from collections import Counter
from fractions import Fraction

JOB_NAME = "training.kubeflow.org/job-name"
JOBSET_NAME = "jobset.sigs.k8s.io/jobset-name"

SUFFIXES = {"": 1, "m": Fraction(1, 1000), "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
SUFFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def dig(item, *path, default=None):
    for key in path:
        if key not in (item or {}):
            return default
        item = item[key]
    return item


def name_of(item):
    return item["metadata"]["name"]


def uid_of(item):
    return item["metadata"]["uid"]


def label(item, key):
    return dig(item, "metadata", "labels", key)


def is_deleted(item):
    return "deletionTimestamp" in item["metadata"]


def holds(item, condition):
    conditions = dig(item, "status", "conditions") or []
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def is_owned_by(item, owner):
    owners = item["metadata"].get("ownerReferences", [])
    return any(each["uid"] == uid_of(owner) for each in owners)


def owned_by(owner):
    """The metadata that puts an object beside its owner, and under it."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": name_of(owner), "uid": uid_of(owner), "controller": True}
    return {"namespace": owner["metadata"]["namespace"], "ownerReferences": [reference]}


def node_of(pod):
    return pod["spec"].get("nodeName")


def phase_of(pod):
    return pod["status"]["phase"]


def has_ended(pod):
    return phase_of(pod) in ("Succeeded", "Failed")


def amounts(resources):
    def amount(text):
        number, suffix = re.fullmatch(r"([\d.]+)(\w*)", text).groups()
        return Fraction(number) * SUFFIXES[suffix]

    return Counter({name: amount(text) for name, text in resources.items()})


def requests_of(pod):
    """The API server has already filled in absent requests from limits."""

    def of(container):
        return amounts(dig(container, "resources", "requests", default={}))

    total = sum(map(of, pod["spec"]["containers"]), Counter(pods=1))
    for container in pod["spec"].get("initContainers", []):
        total |= of(container)
    return total


def has_gpus(pod):
    return any(name.startswith("nvidia.com/") for name in requests_of(pod))


def timestamp():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
