"""A real etcd, kube-apiserver and kube-controller-manager, on loopback.

`python -m rig.control_plane FOLDER` keeps one up until it is interrupted, and prints the path of an
admin's kubeconfig once it is ready.
"""

import contextlib
import json
import secrets
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

from .api import UNREACHABLE, Api, ApiError
from .processes import Daemon, free_port, output

# Not node-lifecycle, which would want heartbeats from every stand-in node.
CONTROLLERS = ("garbage-collector", "job", "pod-garbage-collector", "taint-eviction")

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Request", "resources": [{"group": "", "resources": ["pods/binding"]}]},
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
    ],
}


class ControlPlane(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        # One pair serves every server on 127.0.0.1, and signs the service accounts' tokens.
        self.certificate = self.folder / "loopback.pem"
        self.key = self.folder / "loopback-key.pem"
        self.authority = self.folder / "ca.pem"
        self.audit_log = self.folder / "audit.log"
        # From when until when the API server was starting again.
        self.restarts = []
        self.port = free_port()
        self.etcd_url = f"http://127.0.0.1:{free_port()}"

    def __enter__(self):
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        self._make_certificates()
        self.api = Api(self.port, self.authority, token)
        self.kubeconfig = self.write_kubeconfig("admin", token)
        try:
            self._start_etcd()
            self._start_server()
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        return self

    def wait_until_ready(self):
        def is_ready():
            with contextlib.suppress(ApiError, *UNREACHABLE):
                return self.api.get("/readyz") == "ok"

        self.server.until("the API server is ready", is_ready)

    def start_controllers(self, controllers=CONTROLLERS):
        """Install the CRDs first: the garbage collector is slow to notice new ones."""
        self.controllers = self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(f'{name}-controller' for name in controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
        )

    @contextlib.contextmanager
    def outage(self):
        """Kills the API server, and starts it again afterwards."""
        self.server.stop()
        try:
            yield
        finally:
            began = datetime.now(UTC)
            self.server.start()
            self.wait_until_ready()
            self.restarts.append((began, datetime.now(UTC)))
            # A new one need not wait out its backoff.
            self.controllers.stop()
            self.controllers.start()

    def write_kubeconfig(self, name, token):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.authority),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": name}}],
            "current-context": "rig",
        }
        file = self.folder / f"{name}.kubeconfig"
        file.touch(0o600)
        file.write_text(json.dumps(config))
        return file

    def token_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.api.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"][
            "token"
        ]

    def compact(self):
        """Makes etcd forget every version but the newest."""
        etcdctl = ["etcdctl", f"--endpoints={self.etcd_url}"]
        (member,) = json.loads(output(*etcdctl, "endpoint", "status", "--write-out=json"))
        output(*etcdctl, "compact", member["Status"]["header"]["revision"])

    def _make_certificates(self):
        request = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "rsa:2048"]
        authority_key = self.folder / "ca-key.pem"
        output(
            *(*request, "-subj", "/CN=rig", "-keyout", authority_key, "-out", self.authority),
            *("-addext", "keyUsage=keyCertSign"),
        )
        output(
            *(*request, "-subj", "/CN=loopback", "-keyout", self.key, "-out", self.certificate),
            *("-CA", self.authority, "-CAkey", authority_key),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        )

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def _start_server(self):
        self.server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=127.77.0.0/24",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            # These count on controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            # These only slow it down: the second waits on news that this etcd does not send.
            "--enable-priority-and-fairness=false",
            "--feature-gates=SizeBasedListCostEstimate=false",
            "--kubelet-preferred-address-types=InternalIP",
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=0",
        )

    def _start(self, program, *flags):
        daemon = Daemon(self.folder / f"{program}.log", program, *flags)
        self.callback(daemon.stop)
        return daemon


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), ControlPlane(sys.argv[1]) as plane:
        plane.start_controllers()
        print(plane.kubeconfig, flush=True)
        signal.pause()
