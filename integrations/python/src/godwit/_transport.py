"""HTTP requests, repeated at one coordinator after another until one is answered."""

from __future__ import annotations

import http.client
import io
import json
import random
import ssl
import time
import urllib.request
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from ._errors import Error, Refused, Unreachable

# Longer than a coordinator itself waits for there to be a leader.
_SILENCE_SECONDS = 15.0
_WORTH_REPEATING = (408, 429, 502, 503, 504)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Transport:
    """Every request that it is given must be safe to repeat."""

    def __init__(self, urls: list[str], token: str, trust: ssl.SSLContext, patience: float) -> None:
        self._urls, self._token, self._patience = urls, token, patience
        self._turn = 0
        # It follows no redirect, which would take the token elsewhere.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=trust))
        if any(urlsplit(url).hostname not in _LOOPBACK for url in urls):
            self._opener.add_handler(urllib.request.ProxyHandler())

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: bytes | IO[bytes] = b"",
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """The answer's JSON. Parameters that are `None` are left out."""
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{path}?{urlencode(given)}"
        source = io.BytesIO(body) if isinstance(body, bytes) else body
        deadline = time.monotonic() + self._patience
        tries, pause = 0, 0.05
        while True:
            url, least_pause = self._urls[self._turn % len(self._urls)], 0.0
            try:
                status, retry_after, answer = self._send(method, url + target, source, headers)
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                if isinstance(cause, ssl.SSLCertVerificationError):
                    advice = "set ca (GODWIT_CA) to the authority that signed it"
                    raise Error(f"{url}: {cause.verify_message}; {advice}") from None
                trouble = str(cause)
            else:
                if status not in _WORTH_REPEATING:
                    return _read(url, status, answer)
                trouble = f"{status} {answer[:300].decode(errors='replace')}"
                least_pause = float(retry_after) if retry_after.isdecimal() else 0.0
            tries, self._turn = tries + 1, self._turn + 1
            left = deadline - time.monotonic()
            if left <= 0 and tries >= len(self._urls):
                raise Unreachable(f"asked {tries} times for {path}, last at {url}: {trouble}")
            time.sleep(max(0.0, min(left, max(least_pause, pause * random.uniform(0.5, 1)))))
            pause = min(2 * pause, 1.0)

    def _send(
        self, method: str, url: str, body: IO[bytes], headers: Mapping[str, str] | None
    ) -> tuple[int, str, bytes]:
        request = urllib.request.Request(url, method=method)
        request.add_header("Authorization", f"Bearer {self._token}")
        request.add_header("Accept", "application/json")
        if method != "GET":
            request.data = body
            request.add_header("Content-Length", str(body.seek(0, io.SEEK_END)))
            body.seek(0)
        for name, value in (headers or {}).items():
            request.add_header(name, value)
        with self._opener.open(request, timeout=_SILENCE_SECONDS) as response:
            return response.status, response.headers.get("Retry-After", ""), response.read()


def _read(url: str, status: int, answer: bytes) -> Any:
    try:
        parsed = json.loads(answer)
        if status in (200, 201):
            return parsed
        error = parsed["error"]
        raise Refused(error["code"], error["field"], error["message"])
    except (ValueError, KeyError, TypeError):
        raise Error(
            f"{url} answered {status}, and not as Godwit does; is it a coordinator?"
        ) from None
