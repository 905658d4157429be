"""Fits a small network with elastic Horovod, on the CPU.

Each step has one batch, however many workers share it, so the result does not depend on when the
job grew or shrank. Checkpoints are for when the whole job stops: a resize needs none.
"""

import os
import time
from pathlib import Path
from typing import Any

import horovod.torch as hvd
import torch

STEPS = int(os.environ.get("STEPS", "300"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.1"))
BATCH = 48
CONTROL = Path(os.environ["GODWIT_CONTROL_DIR"])


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(BATCH, 4, generator=torch.Generator().manual_seed(step))
    return inputs.double(), inputs.sin().sum(dim=1, keepdim=True).double()


def save(state: Any) -> None:
    entry = Path(os.environ["GODWIT_CHECKPOINT_DIR"], f"step-{state.step}")
    entry.mkdir(exist_ok=True)
    saved = {"model": state.model.state_dict(), "optimizer": state.optimizer.state_dict()}
    torch.save({**saved, "step": state.step}, entry / "state.pt")
    (entry / "DONE").touch()


def answer_godwit(state: Any) -> bool:
    """Saves if asked, and says whether to stop. Every worker calls this at every step."""
    # Godwit collects checkpoints from its own rank 0, which need not be Horovod's.
    saves = os.environ["GODWIT_NODE_RANK"] == "0" and hvd.local_rank() == 0
    stop = saves and (CONTROL / "stop").exists()
    if stop or (saves and (CONTROL / "save").exists()):
        save(state)
        (CONTROL / "save").unlink(missing_ok=True)
    if saves:
        (CONTROL / "progress").write_text(f'{{"step": {state.step}, "total": {STEPS}}}')
    return bool(hvd.allreduce(torch.tensor(int(stop)), op=hvd.Sum, name="stop"))


def train(state: Any) -> None:
    print(f"{os.environ['GODWIT_NODE']} is one of {hvd.size()} workers from step {state.step}")
    while state.step < STEPS:
        inputs, targets = (whole[hvd.rank() :: hvd.size()] for whole in batch(state.step))
        state.optimizer.zero_grad()
        # Horovod averages the workers' gradients.
        ((state.model(inputs) - targets).square().sum() * hvd.size() / BATCH).backward()
        state.optimizer.step()
        time.sleep(STEP_SECONDS)
        state.step += 1
        if hvd.rank() == 0 and state.step % 10 == 0:
            total = sum(weights.abs().sum() for weights in state.model.parameters())
            print(f"step {state.step}: weights {total:.6f}")
        if answer_godwit(state):
            return
        # Workers join and leave here, and come back to here when one is lost.
        state.commit()


def main() -> None:
    hvd.init()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    model = model.double()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    step = 0
    if resume_from := os.environ["GODWIT_RESUME_FROM"]:
        saved = torch.load(Path(resume_from, "state.pt"))
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    state = optimizer.state_dict()
    optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())
    # The wrapper starts with none of the optimizer's state.
    optimizer.load_state_dict(state)
    hvd.elastic.run(train)(hvd.elastic.TorchState(model, optimizer, step=step))


if __name__ == "__main__":
    main()
