"""Child processes, free ports, and waiting on a condition."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[4]
TOOLS = Path(os.environ.get("GODWIT_TOOLS", REPOSITORY / ".tools"))
PATIENCE_S = 180


def until(what, look, patience_s=PATIENCE_S, pause_s=0.1):
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(pause_s)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**more):
    """None of the developer's own settings, so nothing can reach a cluster of theirs."""
    theirs = ("GODWIT_", "KUBE", "HELM_", "ETCD", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    kept = {key: value for key, value in os.environ.items() if not key.upper().startswith(theirs)}
    path = os.pathsep.join([str(TOOLS / "bin"), kept["PATH"], str(TOOLS / "envs/kubernetes/bin")])
    return {**kept, "PATH": path, "KUBECONFIG": os.devnull, **more}


def output(*command, stdin=None, **variables):
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=environment(**variables), input=stdin, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} exited {done.returncode}: {done.stderr}")
    return done.stdout


class Daemon:
    """A process that can be started again, and that appends all it prints to one file."""

    def __init__(self, log, *command, **variables):
        self.log = log
        self.command = [str(word) for word in command]
        self.variables = variables
        self.start()

    def start(self):
        self.was_stopped = False
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                env=environment(**self.variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def is_running(self):
        return self.process.poll() is None

    def has_crashed(self):
        return not self.is_running() and not self.was_stopped

    def until(self, what, look):
        """Gives up at once if the process has ended."""

        def look_while_running():
            if not self.is_running():
                raise RuntimeError(f"{self.command[0]} ended:\n{self.log.read_text()[-3000:]}")
            return look()

        return until(what, look_while_running)

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        self.was_stopped = True
        self.send(number)
        return self.process.wait(PATIENCE_S)
