"""Every job manifest under --kubeflow=FOLDER, opted in and applied. A summary has the verdicts."""

import copy

import pytest
from rig.api import ApiError, ignoring
from rig.installation import JOB_KINDS, RUNTIME_KINDS, documents
from rig.objects import dig, name_of, phase_of


def objects_in(folder):
    files = [file for file in sorted(folder.glob("**/*.yaml")) if file.parent.name != "crds"]
    return [
        (str(it.relative_to(folder)), item) for it in files for item in documents(it.read_text())
    ]


def mappings_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else []:
        yield from mappings_in(each)


def opted_in(item):
    item = copy.deepcopy(item)
    if item["kind"] in JOB_KINDS:
        item["metadata"].setdefault("labels", {})["godwit.io/managed"] = "true"
    # A TrainJob's runtime carries the scheduler's name.
    for mapping in mappings_in(item) if item["kind"] != "TrainJob" else []:
        if "containers" in mapping:
            mapping["schedulerName"] = "godwit"
    return item


def apply(scene, manifest, runtimes):
    """In a namespace of its own, with its runtime if there is one."""
    wanted = dig(manifest, "spec", "runtimeRef", "name")
    namespace = scene.add_namespace()
    for runtime in runtimes:
        if name_of(runtime) == wanted:
            with ignoring(409):
                scene.create(opted_in(runtime), namespace)
    return scene.apply([opted_in(manifest)], namespace)


def run_to_its_end(scene, job):
    """Returns how many pods it had."""

    def has_ended():
        # A later step's pods come only when an earlier step's have ended.
        pods = [pod for pod in job.pods() if phase_of(pod) != "Succeeded"]
        if all(phase_of(pod) == "Running" for pod in pods):
            job.exit(0)
        return job.has_ended()

    job.event("Bound")
    scene.until(f"{job.name} has ended", has_ended, pause_s=0.5)
    return len(job.ever_bound())


@pytest.mark.slow
@pytest.mark.parametrize(
    "is_v2beta1", [False, pytest.param(True, marks=pytest.mark.mpi("v2beta1"))]
)
def test_each_runs_to_its_end_or_is_refused_with_a_reason(
    scene, pytestconfig, record_property, is_v2beta1
):
    folder = pytestconfig.getoption("kubeflow") or pytest.skip("it needs --kubeflow=FOLDER")
    found = objects_in(folder)
    runtimes = [item for _, item in found if item.get("kind") in RUNTIME_KINDS]
    selectors = [it.get("nodeSelector", {}) for it in mappings_in([item for _, item in found])]
    labels = {key: value for selector in selectors for key, value in selector.items()}
    scene.add_nodes("a", "b", "c", "d", gpus=16, labels=labels, cpu="128", memory="512Gi")

    jobs = []
    for where, item in found:
        if item.get("kind") in JOB_KINDS and item["apiVersion"].endswith("v2beta1") == is_v2beta1:
            try:
                jobs.append((where, apply(scene, item, runtimes)))
            except ApiError as error:
                assert error.code in (400, 422)
                record_property("verdict", (where, "refused by its CRD", str(error)))

    admitted = []
    for where, job in jobs:
        scene.until("it is judged", lambda job=job: job.events("Admitted") or job.events("Refused"))
        if refusals := job.events("Refused"):
            record_property("verdict", (where, "refused", refusals[0]))
            assert not job.ever_bound()
        else:
            reason = [f"{run_to_its_end(scene, job)} pods ran.", *job.events("NotHonoured")]
            record_property("verdict", (where, "admitted", " ".join(reason)))
            admitted.append(job)
    for job in admitted:
        job.becomes("succeeded")
