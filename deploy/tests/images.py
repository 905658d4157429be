"""Images that are made on this machine, so that no test pulls one."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from containers import docker, unique
from rig.processes import TOOLS, output

SUITE = "trixie"
AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


@contextlib.contextmanager
def of_a_shell(folder):
    """A shell, a few commands, and the libraries that Godwit's programs need."""
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    found = [shutil.which(name) for name in ("sh", "cat", "mkdir", "rm", "sleep")]
    for program in found:
        shutil.copy(program, root / "bin")
    libraries = re.findall(r"(/\S+) \(", output("ldd", *found))
    beside_libc = next(Path(it).parent for it in libraries if "libc." in it)
    libraries += [beside_libc / "libgcc_s.so.1", beside_libc / "libm.so.6"]
    output("cp", "--parents", "--dereference", *set(map(str, libraries)), AUTHORITIES, root)
    with _temporary(_import(root, unique("shell"))) as image:
        yield image


def debian(folder):
    """A minimal Debian. It takes minutes, so it stays for later runs."""
    image = f"godwit-test-debian:{SUITE}"
    if not docker("images", "--quiet", image):
        mirror = os.environ.get("DEBIAN_MIRROR", "").split()
        output("debootstrap", "--variant=minbase", SUITE, folder / "root", *mirror)
        output("chroot", folder / "root", "apt-get", "clean")
        _import(folder / "root", image)
    return image


def with_systemd(base, folder):
    """It stays too."""
    image = f"godwit-test-systemd:{SUITE}"
    if not docker("images", "--quiet", image):
        packages = "systemd systemd-sysv cloud-init curl"
        install = f"apt-get update && apt-get install -y --no-install-recommends {packages}"
        _build(image, folder, f"FROM {base}\nRUN {install}")
    return image


def of_tool(base, tool, folder):
    """Starts its program as the maker's image does."""
    folder.mkdir()
    shutil.copy(TOOLS / "bin" / tool, folder)
    steps = f'FROM {base}\nCOPY {tool} /usr/bin/\nENTRYPOINT ["{tool}"]'
    return _temporary(_build(unique(tool), folder, steps))


@contextlib.contextmanager
def of_godwit(base, unpacked_release):
    def build(image, *flags):
        docker(
            *("build", "--network=host", "--tag", image, *flags),
            *(f"--build-arg={name}={base}" for name in ("BASE_IMAGE", "BUILD_IMAGE")),
            *("--file", unpacked_release / "deploy/Dockerfile", unpacked_release),
        )
        return _temporary(image)

    # Without a name, the first stage would be left behind.
    with build(unique("stage"), "--target=build"), build(unique("godwit")) as image:
        yield image


def _build(image, folder, steps):
    docker("build", "--network=host", "--tag", image, "--file", "-", folder, stdin=steps)
    return image


def _import(root, image):
    archive = root.with_suffix(".tar")
    output("tar", "-C", root, "-cf", archive, ".")
    docker("import", archive, image)
    return image


@contextlib.contextmanager
def _temporary(image):
    try:
        yield image
    finally:
        docker("rmi", image)
