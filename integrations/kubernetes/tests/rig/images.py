"""Small container images, made from this machine's files, as archives that containerd imports."""

import hashlib
import io
import json
import platform
import re
import tarfile
from pathlib import Path

from .processes import output

PAUSE = "rig.test/pause:1"
# It has no C library at all, so Godwit must bring its own.
SHELL = "rig.test/shell:1"
GODWIT = "rig.test/godwit:1"


def build(folder, busybox, godwit):
    """Returns the three archives."""
    shell = {"bin/busybox": busybox.read_bytes()}
    shell |= {f"bin/{name}": "busybox" for name in output(busybox, "--list").split()} | shell
    output("strip", "-o", folder / "godwit", godwit)
    program = {"usr/local/bin/godwit": (folder / "godwit").read_bytes()}
    libraries = re.findall(r"/\S+", output("ldd", godwit))
    program |= {path[1:]: Path(path).read_bytes() for path in libraries}
    return [
        _image(folder / "pause.tar", PAUSE, shell, Entrypoint=["sleep", "2147483647"]),
        _image(folder / "shell.tar", SHELL, shell),
        _image(folder / "godwit.tar", GODWIT, program, User="65532:65532"),
    ]


def _image(path, name, files, **settings):
    layer = _tar(files)
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/bin"], **settings},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    texts = {"config.json": config, "manifest.json": manifest}
    path.write_bytes(
        _tar({"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in texts.items()})
    )
    return path


def _tar(files):
    """Text is the target of a link, and bytes are a file's contents."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, contents in files.items():
            item = tarfile.TarInfo(name)
            item.mode = 0o755
            if isinstance(contents, str):
                item.type, item.linkname = tarfile.SYMTYPE, contents
                archive.addfile(item)
            else:
                item.size = len(contents)
                archive.addfile(item, io.BytesIO(contents))
    return packed.getvalue()
