"""The bridge device that real pods are on, and a stand-in for the cluster's DNS."""

import contextlib
import socket
import socketserver
import struct
import threading

from .objects import dig
from .processes import output

DEVICE = "pods"
SUBNET = "10.88.0.0/16"
# This machine, as a pod reaches it.
GATEWAY = "10.88.0.1"
DOMAIN = "cluster.local"

A_RECORD = b"\0\1"
NO_SUCH_NAME = 3


@contextlib.contextmanager
def pod_network(api):
    output("ip", "link", "add", DEVICE, "address", "02:00:00:00:00:01", "type", "bridge")
    output("ip", "address", "add", f"{GATEWAY}/16", "dev", DEVICE)
    output("ip", "link", "set", DEVICE, "up")

    class Names(socketserver.BaseRequestHandler):
        def handle(self):
            query, line = self.request
            line.sendto(_answer(query, _addresses(api)), self.client_address)

    with socketserver.UDPServer((GATEWAY, 53), Names) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def _addresses(api):
    """The names that a headless Service gives its pods."""
    found = {}
    for service in api.get("/api/v1/services")["items"]:
        name, namespace = service["metadata"]["name"], service["metadata"]["namespace"]
        wanted = service["spec"].get("selector", {}).items()
        for pod in api.get(f"/api/v1/namespaces/{namespace}/pods")["items"]:
            is_its = wanted and wanted <= pod["metadata"].get("labels", {}).items()
            if is_its and pod["spec"].get("subdomain") == name and dig(pod, "status", "podIP"):
                host = f"{pod['spec']['hostname']}.{name}.{namespace}.svc.{DOMAIN}"
                found[host] = pod["status"]["podIP"]
    return found


def _answer(query, addresses):
    labels, at = [], 12
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode())
        at += 1 + length
    address = addresses.get(".".join(labels))
    record = b""
    if address and query[at + 1 : at + 3] == A_RECORD:
        # It points back at the question's name, and may be kept for no time.
        record = b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 0, 4) + socket.inet_aton(address)
    flags = 0x8580 | (0 if address else NO_SUCH_NAME)
    return (
        query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + query[12 : at + 5] + record
    )
