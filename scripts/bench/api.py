"""The one HTTP client for every scheduler that has an API."""

import http.client
import json
from typing import Any
from urllib.parse import urlsplit

from .programs import Refused

PATIENCE_S = 60


class Api:
    """One keep-alive connection, for one thread."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_S)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, path: str, body: object = None) -> Any:
        """A POST if there is a body, and else a GET."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            self.connection.request(method, path, data, self.headers)
            response = self.connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise Refused(f"{method} {path}: {error!r}") from error
        if response.status >= 300:
            raise Refused(f"{method} {path}: {response.status} {answer.decode()}")
        return json.loads(answer)
