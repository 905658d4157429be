"""Small jobs of each kind, opted in to Godwit. A maker returns its objects, the job last."""

import copy

import pytest
import yaml

from .installation import TRAINER

GRACE_S = 300
# Without this a rigid job is never asked to move.
CAN_SAVE = {"checkpoint": True}


def pod(gpus=1, cpu="1", memory="1Gi", resource="nvidia.com/gpu", env=None, **spec):
    """Its grace outlasts any wait, so a test never passes because the grace ran out."""
    limits = {"cpu": cpu, "memory": memory} | ({resource: gpus} if gpus else {})
    variables = [{"name": name, "value": str(value)} for name, value in (env or {}).items()]
    container = {"image": "none", "command": ["train"], "env": variables}
    defaults = {"schedulerName": "godwit", "terminationGracePeriodSeconds": GRACE_S}
    return defaults | {"containers": [container | {"resources": {"limits": limits}}]} | spec


def pytorch(name, seats=2, each=None, restart="OnFailure", **settings):
    roles = {"Master": _role("pytorch", 1, each, restart)}
    if seats > 1:
        roles["Worker"] = _role("pytorch", seats - 1, each, restart)
    return [_job("kubeflow.org/v1", "PyTorchJob", name, settings, pytorchReplicaSpecs=roles)]


def elastic_pytorch(name, least, most, each=None, restart="OnFailure", **settings):
    spec = {
        "elasticPolicy": {"rdzvBackend": "c10d", "minReplicas": least, "maxReplicas": most},
        "pytorchReplicaSpecs": {"Worker": _role("pytorch", most, each, restart)},
    }
    return [_job("kubeflow.org/v1", "PyTorchJob", name, settings, **spec)]


def tensorflow(name, seats=2, each=None, **settings):
    roles = {
        "Chief": _role("tensorflow", 1, each),
        "Worker": _role("tensorflow", seats - 1, each),
        "PS": _role("tensorflow", 1, pod(gpus=0)),
    }
    return [_job("kubeflow.org/v1", "TFJob", name, settings, tfReplicaSpecs=roles)]


def mpi_v1(name, seats=2, each=None, launcher=None, **settings):
    roles = {
        "Launcher": _role("launcher", 1, launcher or pod(gpus=0)),
        "Worker": _role("worker", seats, each),
    }
    spec = {"slotsPerWorker": 1, "mpiReplicaSpecs": roles}
    return [_job("kubeflow.org/v1", "MPIJob", name, settings, **spec)]


def mpi_v2(*args, **settings):
    (job,) = mpi_v1(*args, **settings)
    job["spec"]["runPolicy"] = {"backoffLimit": 0}
    return [job | {"apiVersion": "kubeflow.org/v2beta1"}]


def elastic_mpi_v1(name, least, most, each=None, **settings):
    return mpi_v1(name, most, each, _horovodrun(least, most), **settings)


def elastic_mpi_v2(name, least, most, each=None, **settings):
    return mpi_v2(name, most, each, _horovodrun(least, most), **settings)


def train(name, seats=2, each=None, **settings):
    template = _role("node", seats, each)["template"]
    resources = template["spec"]["containers"][0].pop("resources")
    template["spec"]["restartPolicy"] = "Never"
    step = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    nodes = {"metadata": {"labels": step}, "spec": {"backoffLimit": 0, "template": template}}
    runtime = {
        "apiVersion": TRAINER,
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": name},
        "spec": {
            "mlPolicy": {"numNodes": 1, "torch": {}},
            "template": {"spec": {"replicatedJobs": [{"name": "node", "template": nodes}]}},
        },
    }
    trainer = {"numNodes": seats, "resourcesPerNode": resources}
    job = _job(TRAINER, "TrainJob", name, settings, runtimeRef={"name": name}, trainer=trainer)
    return [runtime, job]


def kinds(*makers, slow=()):
    """Runs a test with each of them as `make`."""

    def case(make):
        marks = [pytest.mark.slow] * (make in slow)
        marks += [pytest.mark.mpi("v2beta1")] * (make in (mpi_v2, elastic_mpi_v2))
        return pytest.param(make, id=make.__name__, marks=marks)

    return pytest.mark.parametrize("make", [case(make) for make in (*makers, *slow)])


def _horovodrun(least, most):
    launcher = pod(gpus=0)
    flags = f"-np {least} --min-np {least} --max-np {most} --host-discovery-script"
    command = ["horovodrun", *flags.split(), "/etc/mpi/discover_hosts.sh", "train"]
    launcher["containers"][0]["command"] = command
    return launcher


def _role(container, replicas, spec, restart="Never"):
    spec = copy.deepcopy(spec or pod())
    spec["containers"][0]["name"] = container
    return {"replicas": replicas, "restartPolicy": restart, "template": {"spec": spec}}


def _job(api_version, kind, name, settings, **spec):
    metadata = {"name": name, "labels": {"godwit.io/managed": "true"}}
    if settings:
        metadata["annotations"] = {"godwit.io/job": yaml.safe_dump(settings)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
