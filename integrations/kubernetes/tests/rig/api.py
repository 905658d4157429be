"""A small client of the Kubernetes API."""

import contextlib
import http.client
import json
import socket
import ssl
import threading

from .processes import PATIENCE_S

# What a call raises while the server is away.
UNREACHABLE = (OSError, http.client.HTTPException)


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


@contextlib.contextmanager
def ignoring(*codes):
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


def collection(api_version, kind, namespace=None):
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{kind.lower()}s"


def collection_of(item):
    return collection(item["apiVersion"], item["kind"], item["metadata"].get("namespace"))


def path_of(item):
    return f"{collection_of(item)}/{item['metadata']['name']}"


class Api:
    def __init__(self, port, certificate, token):
        self.port = port
        self.tls = ssl.create_default_context(cafile=certificate)
        self.token = token
        self.local = threading.local()
        self.watches = set()

    def get(self, path):
        return self.call("GET", path)

    def create(self, item):
        return self.call("POST", collection_of(item), item)

    def patch(self, item, change, part=""):
        return self.call("PATCH", path_of(item) + part, change)

    def delete(self, item, **options):
        """Never takes a later object of the same name."""
        only = {"preconditions": {"uid": item["metadata"]["uid"]}}
        with ignoring(404, 409):
            self.call("DELETE", path_of(item), {**only, **options})

    def call(self, method, path, body=None):
        kept = getattr(self.local, "connection", None)
        self.local.connection = kept or self._connect(PATIENCE_S)
        try:
            response = self._send(self.local.connection, method, path, body)
            text = response.read().decode()
        except UNREACHABLE:
            self.local.connection.close()
            self.local.connection = None
            if not kept:
                raise
            # The server may have restarted since this connection was last used.
            return self.call(method, path, body)
        is_json = response.getheader("Content-Type") == "application/json"
        answer = json.loads(text) if is_json else text
        if response.status >= 400:
            raise ApiError(response.status, answer["message"] if is_json else answer)
        return answer

    def watch(self, path, version):
        """Yields each change after that version, as its type and the object."""
        with contextlib.closing(self._connect(None)) as connection:
            response = self._send(connection, "GET", f"{path}?watch=1&resourceVersion={version}")
            if response.status >= 400:
                raise ApiError(response.status, response.read().decode())
            self.watches.add(connection.sock)
            for line in response:
                if not line.endswith(b"\n"):
                    return
                change = json.loads(line)
                if change["type"] == "ERROR":
                    raise ApiError(change["object"]["code"], change["object"]["message"])
                yield change["type"], change["object"]

    def end_watches(self):
        while self.watches:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self.watches.pop(), socket.SHUT_RDWR)

    def _connect(self, timeout):
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=self.tls, timeout=timeout
        )

    def _send(self, connection, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()
