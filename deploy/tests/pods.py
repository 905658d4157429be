"""A stand-in for the workload controllers, the kubelet and the cluster's DNS.

Each pod of a release is a Docker container with the spec's command, variables, files, user and
restrictions. Only the image differs: it is a shell, with the programs mounted in it.
"""

import contextlib
import json
import os
import shutil
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from containers import docker, eventually
from rig.processes import TOOLS

ACCOUNT_FILES = "/var/run/secrets/kubernetes.io/serviceaccount"


class Pods:
    def __init__(self, network, image, programs, folder):
        self.network = network
        self.folder = folder
        mounted = [programs / "godwit", programs / "godwit-kube", TOOLS / "bin/nats-server"]
        self.image = [*(f"--volume={it.resolve()}:/bin/{it.name}:ro" for it in mounted), image]
        self.running = {}

    def follow(self, *releases):
        """Starts new pods together, and replaces each workload's changed ones one at a time."""
        workloads = [(it, workload) for it in releases for workload in it.workloads().values()]
        with ThreadPoolExecutor(len(workloads)) as pool:
            list(pool.map(lambda pair: self._follow(*pair), workloads))
        for pod in self.running.values():
            pod.wait_until_ready()

    def _follow(self, release, workload):
        for index in range(workload["spec"]["replicas"]):
            pod = Pod(self, release, workload, index)
            old = self.running.get((release.namespace, pod.name))
            if old and old.template == pod.template:
                continue
            if old:
                docker("stop", old.container.name)
            pod.start()
            self.running[release.namespace, pod.name] = pod
            if old:
                pod.wait_until_ready()


class Pod:
    def __init__(self, pods, release, workload, index):
        self.pods = pods
        self.release = release
        self.workload = workload["spec"]
        self.name = f"{workload['metadata']['name']}-{index}"
        self.template = self.workload["template"]
        self.spec = self.template["spec"]
        (self.main,) = self.spec["containers"]

    def start(self):
        self.secrets = self.release.secrets()
        self.volumes = self._volumes()
        for init in self.spec.get("initContainers", []):
            docker("run", "--rm", "--network=none", *self._words(init))
        account = self._account()
        self.container = self.pods.network.start(
            self.name, *account, *self._words(self.main), aliases=self._names()
        )
        self.address = self.container.address()
        if account:
            relay = _relay(self.container.inspect()["State"]["Pid"], self.release.plane.port)
            self.pods.network.enter_context(relay)

    def wait_until_ready(self):
        def passes():
            assert self.container.inspect()["State"]["Running"], f"{self.name} has ended"
            kinds = ("startupProbe", "livenessProbe", "readinessProbe")
            probes = [self.main[kind]["httpGet"] for kind in kinds]
            return [self.get(it["port"], it["path"]) for it in probes]

        eventually(f"{self.name} passes its probes", passes)

    def get(self, port_name, path, tls=None, headers=None):
        (port,) = [it["containerPort"] for it in self.main["ports"] if it["name"] == port_name]
        url = f"{'https' if tls else 'http'}://{self.address}:{port}{path}"
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        request = urllib.request.Request(url, headers=headers or {})
        with urllib.request.build_opener(*handlers).open(request, timeout=10) as answer:
            return answer.read().decode()

    def _words(self, container):
        pod, own = self.spec["securityContext"], container["securityContext"]
        words = [f"--user={pod['runAsUser']}:{pod['runAsGroup']}"]
        words += ["--read-only"] * own["readOnlyRootFilesystem"]
        words += [f"--cap-drop={it}" for it in own["capabilities"]["drop"]]
        for source in container.get("envFrom", []):
            variables = self.secrets[source["secretRef"]["name"]]
            words += [f"--env={name}={value}" for name, value in variables.items()]
        for variable in container.get("env", []):
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            value = {None: variable.get("value"), "metadata.name": self.name}[field]
            words.append(f"--env={variable['name']}={value}")
        for mount in container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            words.append(f"--volume={self.volumes[mount['name']]}:{mount['mountPath']}:{mode}")
        # Only NATS's container leaves the command to its image.
        command = container.get("command", ["nats-server"])
        return [*words, *self.pods.image, *command, *container.get("args", [])]

    def _volumes(self):
        folders = {}
        for claim in self.workload.get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            folders[name] = self._folder(f"{name}-{self.name}", lasts=True)
        for volume in self.spec["volumes"]:
            name = volume["name"]
            if claim := volume.get("persistentVolumeClaim"):
                assert claim["claimName"] in self.release.list("persistentvolumeclaims")
                folders[name] = self._folder(claim["claimName"], lasts=True)
                continue
            folders[name] = self._folder(f"{name}-{self.name}")
            if source := volume.get("secret"):
                self._fill(folders[name], self.secrets[source["secretName"]], source["defaultMode"])
            elif source := volume.get("projected"):
                for part in source["sources"]:
                    files = self.secrets[part["secret"]["name"]]
                    self._fill(folders[name], files, source["defaultMode"])
        return folders

    def _folder(self, name, lasts=False):
        folder = self.pods.folder / self.release.namespace / name
        if not lasts:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2770)
        return folder

    def _fill(self, folder, files, mode):
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(mode)

    def _account(self):
        name = self.spec.get("serviceAccountName")
        account = self.release.list("serviceaccounts")[name] if name else self.spec
        if not account.get("automountServiceAccountToken", True):
            return []
        plane, namespace = self.release.plane, self.release.namespace
        files = {
            "token": plane.token_of(namespace, name),
            "ca.crt": plane.authority.read_text(),
            "namespace": namespace,
        }
        folder = self._folder(f"account-{self.name}")
        self._fill(folder, files, 0o640)
        return [
            f"--volume={folder}:{ACCOUNT_FILES}:ro",
            "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
            f"--env=KUBERNETES_SERVICE_PORT={plane.port}",
        ]

    def _names(self):
        names = []
        for name, service in self.release.list("services").items():
            if service["spec"]["selector"].items() <= self.template["metadata"]["labels"].items():
                names.append(f"{name}.{self.release.namespace}.svc")
                if name == self.workload.get("serviceName"):
                    names.append(f"{self.name}.{names[-1]}.cluster.local")
        return names


class Outsider:
    """A machine outside Kubernetes, with an agent on it and people who type commands."""

    def __init__(self, pods, release, node, *variables):
        self.folder = pods.folder / node
        self.folder.mkdir()
        settings = self._keep("agent.toml", release.secrets()[f"godwit-node-{node}"]["agent.toml"])
        store = pods.folder / release.namespace / "godwit-store"
        self.container = pods.network.start(
            *(node, "--init", f"--volume={self.folder}:/files:ro", *variables),
            *[f"--volume={store}:/mnt/godwit-store"] * store.exists(),
            *(*pods.image, "godwit", "agent", f"--config={settings}", "--simulate-gpus=1"),
        )

    def _keep(self, name, text):
        (self.folder / name).touch(0o600)
        (self.folder / name).write_text(text)
        return f"/files/{name}"

    def godwit(self, login, *words, stdin=None):
        config = f"--config={self._keep('client.toml', login)}"
        return self.container.run("godwit", *words, config, stdin=stdin)

    def read(self, login, *words):
        return json.loads(self.godwit(login, *words, "--json"))


@contextlib.contextmanager
def _relay(pid, port):
    """Makes a port of this machine's loopback answer on that process's loopback too."""

    def listen():
        with open(f"/proc/{pid}/ns/net") as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        return socket.create_server(("127.0.0.1", port))

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    # A thread keeps the namespace that it enters.
    with ThreadPoolExecutor(1) as visitor:
        listener = visitor.submit(listen).result()
    with listener:
        threading.Thread(target=serve, daemon=True).start()
        yield
