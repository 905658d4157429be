"""A real coordinator and nats-server with no agents, and the command line pointed at them."""

import contextlib
import json
import socket
import time

from .processes import PATIENCE_S, Daemon, free_port, output

# Each look starts a process.
PAUSE_S = 0.2


class Godwit(contextlib.ExitStack):
    def __init__(self, binaries, folder, node_timeout, host="127.0.0.1"):
        super().__init__()
        self.binaries = binaries
        self.folder = folder
        self.node_timeout = node_timeout
        self.host = host
        self.files = folder / "cluster"
        self.admin_login = self.files / "admins/admin.toml"

    def start(self):
        program, port = self.binaries / "godwit", free_port()
        output(
            *(program, "init", self.files, f"--nats={self.host}:{port}", "--coordinators=a"),
            *(f"--store={self.folder / 'store'}", f"--data-dir={self.folder / 'data'}"),
        )
        (self.folder / "store").mkdir(exist_ok=True)
        self.login = output(program, "access", "add", "bridge", "rig", "--dir", self.files).strip()

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((self.host, port)) == 0

        nats = self._start("nats", "nats-server", "--config", self.files / "nats/nats.conf")
        nats.until("NATS listens", listens)
        self.coordinator = self._start(
            "coordinator",
            *(program, "coordinator", "--config", self.files / "coordinators/a.toml"),
            f"--metrics-listen=127.0.0.1:{free_port()}",
            f"--node-timeout={self.node_timeout}",
            "--fault-cooldown=1s",
        )
        timers = ("interval=1s", "restart_cost=1s", "min_run_factor=1", "node_settle=0s")
        self.ask("policy", "set", *timers)

    def start_bridge(self, kubeconfig, identity, *flags):
        return self._start(
            f"bridge-{identity}",
            *(self.binaries / "godwit-kube", "--login", self.login),
            *("--admin-login", self.admin_login, "--identity", identity, *flags),
            KUBECONFIG=str(kubeconfig),
        )

    def ask(self, *args, stdin=None):
        settings = {"GODWIT_CONFIG": str(self.admin_login), "GODWIT_PATIENCE": f"{PATIENCE_S}s"}
        give_up = time.monotonic() + PATIENCE_S
        while True:
            try:
                return output(self.binaries / "godwit", *args, stdin=stdin, **settings).strip()
            except RuntimeError as failure:
                # On a busy machine a connection can time out, before anything has been asked.
                if "cannot connect to NATS" not in str(failure) or time.monotonic() > give_up:
                    raise

    def json(self, *args):
        return json.loads(self.ask(*args, "--json"))

    def _start(self, name, *command, **variables):
        daemon = Daemon(self.folder / f"{name}.log", *command, **variables)
        self.callback(daemon.stop)
        return daemon
