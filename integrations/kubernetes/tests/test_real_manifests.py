"""Every job manifest under --kubeflow=FOLDER, opted in and applied. A summary has the verdicts."""

import pytest
from rig.api import ApiError
from rig.installation import JOB_KINDS, RUNTIME_KINDS, documents
from rig.objects import dig, name_of, phase_of


def objects_in(folder, kinds):
    files = [file for file in sorted(folder.glob("**/*.yaml")) if file.parent.name != "crds"]
    found = [(file, item) for file in files for item in documents(file.read_text())]
    return [(file, item) for file, item in found if item.get("kind") in kinds]


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("kubeflow")

    def case(file, job):
        version = job["apiVersion"].split("/")[1]
        marks = [pytest.mark.mpi(version)] if job["kind"] == "MPIJob" else []
        where = str(file.relative_to(folder))
        return pytest.param(where, job, id=where, marks=marks)

    cases = [case(*found) for found in objects_in(folder, JOB_KINDS)] if folder else []
    skipped = pytest.param(None, None, marks=pytest.mark.skip("it needs --kubeflow=FOLDER"))
    metafunc.parametrize(("where", "manifest"), cases or [skipped])


def mappings_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else []:
        yield from mappings_in(each)


@pytest.mark.slow
def test_it_runs_or_is_refused_with_a_reason(scene, pytestconfig, record_property, where, manifest):
    wanted = dig(manifest, "spec", "runtimeRef", "name")
    runtimes = objects_in(pytestconfig.getoption("kubeflow"), RUNTIME_KINDS)
    runtime = [item for _, item in runtimes if name_of(item) == wanted][:1]
    manifest["metadata"].setdefault("labels", {})["godwit.io/managed"] = "true"
    labels = {}
    for mapping in mappings_in([*runtime, manifest]):
        labels |= mapping.get("nodeSelector", {})
    for mapping in mappings_in(runtime if wanted else manifest):
        if "containers" in mapping:
            mapping["schedulerName"] = "godwit"
    scene.add_nodes("a", "b", gpus=8, labels=labels, cpu="64")

    try:
        job = scene.apply([*runtime, manifest])
    except ApiError as error:
        assert error.code in (400, 422)
        record_property("verdict", (where, "refused by its CRD", str(error)))
        return
    scene.until("there is a verdict", lambda: job.events("Admitted") or job.events("Refused"))
    if refusals := job.events("Refused"):
        record_property("verdict", (where, "refused", refusals[0]))
        assert not job.ever_bound()
        return

    def all_run():
        pods = job.pods()
        return pods and all(phase_of(pod) == "Running" for pod in pods) and pods

    job.attempt_runs(1)
    pods = scene.until("its pods run", all_run)
    warnings = job.ask("status")["warnings"]
    record_property("verdict", (where, "admitted", " ".join([f"{len(pods)} pods.", *warnings])))

    def has_ended():
        job.exit(0)
        return job.has_ended()

    # A later step's pods come only when an earlier step's have ended.
    scene.until("it has ended", has_ended, pause_s=0.5)
    job.becomes("succeeded")
