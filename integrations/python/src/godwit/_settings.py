"""Finding the cluster: arguments first, then variables, then the file of `godwit dev`."""

from __future__ import annotations

import json
import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import Error


def entrance(urls: str | Sequence[str] | None, token: str | None) -> tuple[list[str], str]:
    """The coordinators' URLs, and the token."""
    urls, token = urls or os.environ.get("GODWIT_URL"), token or os.environ.get("GODWIT_TOKEN")
    if not urls:
        # Its token is for its own URLs alone.
        urls, dev_token = _of_dev()
        token = token or dev_token
    token = (token or "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Error("set GODWIT_TOKEN, or pass token, to what `godwit token add` printed")
    listed = urls.split(",") if isinstance(urls, str) else urls
    return [_checked(url) for url in listed], token


def trust(ca: str | os.PathLike[str] | None) -> ssl.SSLContext:
    """Believes only this authority, given as PEM text or its path, or else the system's."""
    named = os.fspath(ca or os.environ.get("GODWIT_CA", ""))
    try:
        if "-----BEGIN" in named:
            return ssl.create_default_context(cadata=named)
        return ssl.create_default_context(cafile=named or None)
    except OSError as error:
        raise Error(f"ca (GODWIT_CA) is neither PEM text nor a file of it: {error}") from None


def _checked(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/v1")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise Error(f"{url!r} is not a coordinator's URL; write it like https://host:7700")


def _of_dev() -> tuple[list[str], str]:
    config, state = os.environ.get("GODWIT_CONFIG"), os.environ.get("XDG_STATE_HOME")
    default = Path(state or Path.home() / ".local/state") / "godwit/dev"
    file = (Path(config).parent if config else default) / "http.json"
    try:
        written = json.loads(file.read_bytes())
        return list(written["urls"]), str(written["token"])
    except (OSError, ValueError, KeyError, TypeError):
        raise Error(
            f"no cluster is configured: GODWIT_URL is not set, and {file} cannot be read. "
            "Set GODWIT_URL and GODWIT_TOKEN, or run `godwit dev`"
        ) from None
