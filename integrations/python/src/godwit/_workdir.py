"""Packing a folder as the tar that a job starts in."""

from __future__ import annotations

import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import IO

from ._errors import Error


def pack(folder: Path, into: IO[bytes]) -> None:
    """Owners and times are left at zero, so that an unchanged folder is stored only once."""
    if not folder.is_dir():
        raise Error(f"the workdir {str(folder)!r} is not a folder")
    ignored = _ignored(folder)

    def plain(item: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = Path(item.name)
        if path.name == ".git" or path in ignored or item.isdev():
            return None
        if item.islnk():
            item.type, item.linkname = tarfile.REGTYPE, ""
            item.size = (folder / path).stat().st_size
        item.uid = item.gid = item.mtime = 0
        item.uname = item.gname = ""
        return item

    with tarfile.open(fileobj=into, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for child in sorted(folder.iterdir()):
            tar.add(child, child.name, filter=plain)


def _ignored(folder: Path) -> set[Path]:
    """What git would ignore. The standard library cannot read a .gitignore, so git does."""
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    if shutil.which("git"):
        git = subprocess.run(["git", "-C", str(folder), *listing], capture_output=True, check=False)
        if git.returncode == 0:
            return {Path(os.fsdecode(name)) for name in git.stdout.split(b"\0") if name}
    # What it lists may be secret or huge, so it is not shipped for want of a way to tell.
    if (folder / ".gitignore").exists():
        raise Error(f"{folder} has a .gitignore, which needs git and a repository; run git init")
    return set()
