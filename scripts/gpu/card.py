"""The card as nvidia-smi sees it, against which Godwit's readings are checked. It only reads."""

import shutil
import subprocess
import sys
from dataclasses import dataclass

MIB, GIB = 1 << 20, 1 << 30
SETTINGS = "mig.mode.current,mig.mode.pending,compute_mode,persistence_mode"
# What a card that is sold as 16 GB shows with error correction on.
LEAST_MEMORY = 15 * GIB


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str
    memory: int
    driver: str
    pytorch: str

    def processes(self) -> dict[int, int]:
        """The GPU memory of each process on the card."""
        rows = query("gpu_uuid,pid,used_memory", of="compute-apps")
        return {int(pid): int(used) * MIB for uuid, pid, used in rows if uuid == self.uuid}


def query(fields: str, of: str = "gpu") -> list[list[str]]:
    command = ["nvidia-smi", f"--query-{of}={fields}", "--format=csv,noheader,nounits"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"this check needs an NVIDIA GPU, and nvidia-smi says: {done.stdout.strip()}")
    return [line.split(", ") for line in done.stdout.splitlines()]


def first_usable() -> Card:
    """Exits with the reason if the checks cannot run, or would disturb somebody."""
    if not shutil.which("nvidia-smi"):
        sys.exit("this check needs an NVIDIA GPU and its driver, and nvidia-smi is not on PATH")
    rows = query("uuid,name,memory.total,driver_version,mig.mode.current")
    uuid, name, memory, driver, mig = rows[0]
    if mig == "Enabled":
        sys.exit(f"{name} is in MIG mode, where a fraction would cut a slice; use a card without")
    if int(memory) * MIB < LEAST_MEMORY:
        sys.exit(f"{name} has {memory} MiB, and this check needs a card of 16 GB or more")
    ask = "import torch; assert torch.cuda.is_available(); print(torch.__version__)"
    pytorch = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True)
    if pytorch.returncode != 0:
        sys.exit(f"{sys.executable} has no PyTorch that sees the GPU; use a Python that has")
    card = Card(uuid, name, int(memory) * MIB, driver, pytorch.stdout.strip())
    if users := card.processes():
        sys.exit(f"{name} is in use by the processes {sorted(users)}; this check needs it idle")
    return card
