"""The tests take godwit and godwit-kube from the folder GODWIT_BINARIES, or from a debug build."""

import os
import shutil
import subprocess
from pathlib import Path

import images
import pytest
from containers import Network
from rig.control_plane import ControlPlane
from rig.processes import REPOSITORY, output


@pytest.fixture(scope="session")
def programs():
    if given := os.environ.get("GODWIT_BINARIES"):
        return Path(given).resolve()
    return Path(output(REPOSITORY / "scripts/target-dir.sh").strip()) / "debug"


@pytest.fixture(scope="session")
def engine():
    answers = shutil.which("docker") and not subprocess.call(
        ["docker", "info"], stdout=subprocess.DEVNULL
    )
    if not answers or os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs Docker and root")


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def network(engine):
    with Network() as network:
        yield network


@pytest.fixture(scope="session")
def shell_image(engine, tmp_path_factory):
    with images.of_a_shell(tmp_path_factory.mktemp("shell")) as image:
        yield image


@pytest.fixture(scope="session")
def debian_image(engine, tmp_path_factory):
    return images.debian(tmp_path_factory.mktemp("debian"))


@pytest.fixture(scope="session")
def release(programs, tmp_path_factory):
    """The release archive, with the programs under test in it."""
    made = output(REPOSITORY / "scripts/dist.sh", tmp_path_factory.mktemp("dist"), programs)
    return Path(made.strip())
