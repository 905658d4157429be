"""Nomad: three servers and a client, whose memory stands in for the GPUs."""

import json
import os
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dashboard.cluster import until

from ..api import Api
from ..programs import Daemon, once_answering, run
from .base import ARRAY_PATIENCE_S, CLOCK, GPUS, TRUE, Scheduler, queued_command, reading_in

MB_PER_GPU = 256
# The HTTP port of each agent. RPC and gossip take the next two.
SERVER_PORTS = (4616, 4626, 4636)
CLIENT_PORT = 4646

AGENT = """
name = "{name}"
data_dir = "{folder}/{name}"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {{
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}}
ports {{
  http = {ports[0]}
  rpc = {ports[1]}
  serf = {ports[2]}
}}
consul {{
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
"""
SERVER = f"""
server {{
  enabled = true
  bootstrap_expect = {len(SERVER_PORTS)}
  server_join {{
    retry_join = {json.dumps([f"127.0.0.1:{port + 2}" for port in SERVER_PORTS])}
    retry_interval = "1s"
  }}
}}
"""
# Left to itself, a client probes the clouds' metadata addresses.
CLIENT = f"""
client {{
  enabled = true
  servers = {json.dumps([f"127.0.0.1:{port + 1}" for port in SERVER_PORTS])}
  network_interface = "lo"
  cpu_total_compute = {GPUS * 1000}
  memory_total_mb = {GPUS * MB_PER_GPU}
  options = {{
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }}
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
"""


def batch_job(name: str, command: Sequence[str], gpus: int = 1, count: int = 1) -> object:
    task = {
        "Name": "t",
        "Driver": "raw_exec",
        "Config": {"command": command[0], "args": command[1:]},
        "Resources": {"MemoryMB": gpus * MB_PER_GPU},
    }
    group = {"Name": "g", "Count": count, "Tasks": [task]}
    return {"Job": {"ID": name, "Type": "batch", "TaskGroups": [group]}}


class Nomad(Scheduler):
    title = "Nomad"
    deep_queue = 1_000
    elects = True

    def start(self, with_standby: bool) -> None:
        os.environ["CHECKPOINT_DISABLE"] = "1"
        self.servers = [self.agent(f"server-{port}", port, SERVER) for port in SERVER_PORTS]
        self.wait_for_servers()
        # A client that finds no leader waits a long time before it tries again.
        self.agent("client", CLIENT_PORT, CLIENT)
        os.environ["NOMAD_ADDR"] = self.url(self.leader())
        until("the client is ready", lambda: any(n["Status"] == "ready" for n in self.get("nodes")))

    def agent(self, name: str, port: int, role: str) -> Daemon:
        file = self.folder / f"{name}.hcl"
        ports = range(port, port + 3)
        file.write_text(AGENT.format(name=name, folder=self.folder, ports=ports) + role)
        return self.daemon(name, self.program, "agent", f"-config={file}")

    def url(self, server: Daemon) -> str:
        return f"http://127.0.0.1:{SERVER_PORTS[self.servers.index(server)]}"

    def get(self, path: str, server: Daemon | None = None) -> Any:
        return Api(self.url(server or self.servers[0])).call(f"/v1/{path}")

    def raft(self, server: Daemon) -> Any:
        return self.get("agent/self", server)["stats"]["raft"]

    def wait_for_servers(self) -> None:
        def are_up() -> bool:
            views = [self.raft(server) for server in self.servers]
            return (
                sorted(view["state"] for view in views) == ["Follower", "Follower", "Leader"]
                and all(view["num_peers"] == "2" for view in views)
                and len({view["applied_index"] for view in views}) == 1
            )

        once_answering("the servers are up", are_up)

    def leader(self) -> Daemon:
        def look() -> Daemon | None:
            return next((it for it in self.servers if self.raft(it)["state"] == "Leader"), None)

        return until("a server leads", look)

    def term(self) -> int:
        return int(self.raft(self.leader())["term"])

    def is_settled(self) -> bool:
        return not self.get("evaluations?status=pending&per_page=1")

    def prepare(self, command: Sequence[str], gpus: int = 1, count: int = 1) -> Callable[[], str]:
        name = uuid.uuid4().hex
        file = self.folder / f"{name}.json"
        file.write_text(json.dumps(batch_job(name, command, gpus, count)))

        def launch() -> str:
            run(self.program, "job", "run", "-detach", "-json", file)
            return name

        return launch

    def submit_job(self, command: Sequence[str], gpus: int) -> str:
        return self.prepare(command, gpus)()

    def prepare_clock_job(self) -> Callable[[], str]:
        return self.prepare(CLOCK)

    def wait(self, job: str, count: int) -> None:
        def is_done() -> bool:
            summary = self.get(f"job/{job}/summary")["Summary"]["g"]
            if summary["Failed"] or summary["Lost"]:
                raise RuntimeError(f"job {job} did not succeed: {summary}")
            return bool(summary["Complete"] == count)

        until(f"job {job} has finished", is_done, ARRAY_PATIENCE_S)

    def clock_reading(self, job: str) -> int:
        self.wait(job, 1)
        allocation = self.get(f"job/{job}/allocations")[0]["ID"]
        return reading_in(self.folder / "client/alloc" / allocation, "alloc/logs/t.stdout.0")

    def run_array(self, count: int) -> float:
        launch = self.prepare([TRUE], count=count)
        launched = time.monotonic()
        self.wait(launch(), count)
        return time.monotonic() - launched

    def submitter(self, avoiding: Daemon | None = None) -> Callable[[int], str]:
        api = Api(self.url(self.entrance(avoiding)))

        def submit(number: int) -> str:
            name = f"queued-{number}"
            api.call("/v1/jobs", batch_job(name, queued_command(number)))
            return name

        return submit

    def known_jobs(self) -> set[str]:
        return {job["ID"] for job in self.get("jobs")}
