"""An admission webhook, by which a test refuses a binding or keeps it waiting."""

import base64
import contextlib
import json
import threading

from .api import ignoring
from .processes import until
from .tls_server import tls_server


@contextlib.contextmanager
def bind_gate(plane, namespace, allows):
    """`allows` is given the pod's name, and may block."""
    is_in_force = threading.Event()

    def review(_path, body):
        asked = json.loads(body)
        request = asked.pop("request")
        is_in_force.set()
        is_allowed = request["dryRun"] or allows(request["name"])
        verdict = {"allowed": is_allowed, "status": {"message": "the gate is shut"}}
        return 200, json.dumps(asked | {"response": {"uid": request["uid"], **verdict}})

    def is_consulted():
        probe = {"metadata": {"name": "probe"}, "target": {"name": "none"}}
        path = f"/api/v1/namespaces/{namespace}/pods/probe/binding?dryRun=All"
        with ignoring(404):
            plane.api.call("POST", path, probe)
        return is_in_force.is_set()

    with tls_server(plane, review) as port:
        authority = base64.b64encode(plane.authority.read_bytes()).decode()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/binding"]}
        webhook = {
            "name": "gate.rig.test",
            "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule | {"operations": ["CREATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        configuration = plane.api.create(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": namespace},
                "webhooks": [webhook],
            }
        )
        until("the webhook is in force", is_consulted)
        try:
            yield
        finally:
            plane.api.delete(configuration)
