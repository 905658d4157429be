"""Slurm: one controller, or two that share a folder, with the settings that start jobs soonest."""

import os
import shlex
import socket
import time
from collections.abc import Callable, Sequence

from dashboard.cluster import until

from ..programs import once_answering, run
from .base import ARRAY_PATIENCE_S, CLOCK, GPUS, TRUE, Scheduler, reading_in

SETTINGS = """\
ClusterName=bench
SlurmctldHost=ctl1(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/{host}.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MaxJobCount=20000
GresTypes=gpu
# Each job takes a CPU, so the node claims one for each GPU, however many it has.
SlurmdParameters=config_overrides
NodeName=ctl1 NodeAddr=127.0.0.1 CPUs={gpus} Gres=gpu:{gpus}
PartitionName=p Nodes=ALL Default=YES
"""
STANDBY = """\
SlurmctldHost=ctl2(127.0.0.2)
SlurmctldTimeout=10
"""


class Slurm(Scheduler):
    title = "Slurm"
    deep_queue = 3_000

    def start(self, with_standby: bool) -> None:
        folder = self.folder
        socket.sethostname("ctl1")
        with open(folder / "hosts", "a") as hosts:
            hosts.write("127.0.0.1 ctl1\n127.0.0.2 ctl2\n")
        for name in ("state", "spool"):
            (folder / name).mkdir()
        for gpu in range(GPUS):
            (folder / f"gpu{gpu}").touch()
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
        for host in ("ctl1", "ctl2"):
            settings = SETTINGS.format(folder=folder, host=host, gpus=GPUS)
            (folder / f"{host}.conf").write_text(settings + (STANDBY if with_standby else ""))
        os.environ["SLURM_CONF"] = str(folder / "ctl1.conf")

        self.start_munge()
        self.servers.append(self.daemon("ctl1", "slurmctld", "-D"))
        if with_standby:
            # A controller knows its role by its host name.
            rename = ["unshare", "--uts", "sh", "-c", 'hostname ctl2 && exec "$@"', "sh"]
            self.servers.append(
                self.daemon("ctl2", *rename, "slurmctld", "-Df", folder / "ctl2.conf")
            )
        self.wait_for_servers()
        self.daemon("slurmd", "slurmd", "-D")
        until("the node is idle", lambda: run("sinfo", "-h", "-o", "%t") == "idle")

    def start_munge(self) -> None:
        key, sock = self.folder / "munge.key", self.folder / "munge.sock"
        run("mungekey", "--create", "--keyfile", key)
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.daemon("munged", "munged", "--foreground", "--force", f"--socket={sock}", *files)
        once_answering("munge answers", lambda: run("munge", "--no-input", "--socket", sock))

    def wait_for_servers(self) -> None:
        count = len(self.servers)
        once_answering(
            "the controllers are up", lambda: run("scontrol", "ping").count("UP") == count
        )

    def sbatch(
        self, command: Sequence[str], gpus: int, *flags: str, output: str = os.devnull
    ) -> str:
        # sbatch takes only scripts.
        job = [f"--gres=gpu:{gpus}", f"--output={output}", "--wrap", f"exec {shlex.join(command)}"]
        return run(self.program, "--parsable", *flags, *job)

    def submit_job(self, command: Sequence[str], gpus: int) -> str:
        return self.sbatch(command, gpus)

    def prepare_clock_job(self) -> Callable[[], str]:
        return lambda: self.sbatch(CLOCK, 1, output=f"{self.folder}/%j.out")

    def clock_reading(self, job: str) -> int:
        reading = reading_in(self.folder, f"{job}.out")
        until(f"job {job} has finished", lambda: not self.known_jobs())
        return reading

    def run_array(self, count: int) -> float:
        launched = time.monotonic()
        job = self.sbatch([TRUE], 1, f"--array=1-{count}")
        # `sbatch --wait` looks only every few seconds.
        until("the array has finished", lambda: not self.known_jobs(), ARRAY_PATIENCE_S)
        seconds = time.monotonic() - launched
        states = set(run("squeue", "-h", "--states=all", f"--jobs={job}", "-o", "%T").split())
        if states != {"COMPLETED"}:
            raise RuntimeError(f"the array's jobs ended as {states}")
        return seconds

    def known_jobs(self) -> set[str]:
        return set(run("squeue", "-h", "-o", "%A").split())
