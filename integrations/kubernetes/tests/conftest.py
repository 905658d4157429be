"""The options, the control plane that all tests share, and each test's own scene."""

import os
from pathlib import Path

import pytest
from rig.control_plane import ControlPlane
from rig.godwit import Godwit
from rig.installation import JOB_KINDS, Crds, install_rbac
from rig.processes import PATIENCE_S, REPOSITORY, output
from rig.scene import Scene

LOG_LINES = 60


def pytest_addoption(parser):
    parser.addoption(
        "--kubeflow",
        type=lambda text: Path(text).resolve(strict=True),
        metavar="FOLDER",
        help="use the real CRDs in its crds folders, and try every job manifest in it",
    )
    parser.addoption(
        "--patience",
        type=int,
        default=PATIENCE_S,
        metavar="SECONDS",
        help="how long a test waits for the bridge to act",
    )


@pytest.fixture(scope="session")
def binaries():
    """The folder of godwit and godwit-kube: GODWIT_BINARIES, or else the debug build's."""
    given = os.environ.get("GODWIT_BINARIES")
    folder = Path(given or f"{output(REPOSITORY / 'scripts/target-dir.sh').strip()}/debug")
    for program in ("godwit", "godwit-kube"):
        if not (folder / program).exists():
            pytest.exit(f"{folder} has no {program}; build it, or set GODWIT_BINARIES", 1)
    return folder.resolve()


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture(scope="session")
def crds(plane, pytestconfig):
    crds = Crds(plane.api, pytestconfig.getoption("kubeflow"))
    plane.start_controllers()
    return crds


@pytest.fixture(scope="session")
def bridge_kubeconfig(plane):
    return install_rbac(plane)


@pytest.fixture
def scene(request, binaries, plane, crds, bridge_kubeconfig, tmp_path):
    def marked(name, *default):
        marker = request.node.get_closest_marker(name)
        return marker.args if marker else default

    (mpi,) = marked("mpi", "v1")
    for kind, api_version in (JOB_KINDS | {"MPIJob": f"kubeflow.org/{mpi}"}).items():
        crds.serve(kind, api_version)
    godwit = Godwit(binaries, tmp_path, *marked("node_timeout", "5m"))
    patience_s = request.config.getoption("patience")
    with Scene(plane, crds, bridge_kubeconfig, godwit, patience_s) as scene:
        scene.start(*marked("bridge"))
        yield scene


def pytest_collection_modifyitems(items):
    """A change of CRD takes seconds, so make it once."""
    items.sort(key=lambda item: getattr(item.get_closest_marker("mpi"), "args", ("v1",)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Any test fails if the checker saw a fault, and a failure shows the whole scene."""
    scene = item.funcargs.get("scene")
    if scene is None:
        return (yield)
    try:
        result = yield
        assert not scene.faults(), scene.faults()
    except Exception:
        for bridge in scene.bridges:
            tail = bridge.log.read_text().splitlines()[-LOG_LINES:]
            item.add_report_section("call", str(bridge.log), "\n".join(tail))
        item.add_report_section("call", "scene", "\n".join([*scene.faults(), *scene.describe()]))
        raise
    return result


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    verdicts = sorted(it for report in reports for key, it in report.user_properties)
    for manifest, verdict, reason in verdicts:
        terminalreporter.line(f"{manifest}: {verdict}: {reason}")
    for verdict in sorted({verdict for _, verdict, _ in verdicts}):
        terminalreporter.line(f"{verdict}: {sum(it[1] == verdict for it in verdicts)}")
