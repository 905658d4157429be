"""Data-parallel training that can be moved, resized or cut off at any step.

It ends with the same weights, within rounding, as a run that nothing disturbed, because each step
has the same global batch however many ranks share it. It also runs as plain `python train.py`.
"""

import os
import time

import torch
import torch.distributed as dist
from torch import nn

import godwit

STEPS = int(os.environ.get("STEPS", "600"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.1"))  # Leaves time to disturb it by hand.
GLOBAL_BATCH = 48


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(GLOBAL_BATCH, 4, generator=torch.Generator().manual_seed(step))
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def train(rank: int, ranks: int) -> None:
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters())
    attempt, done = godwit.Attempt(), 0
    if attempt.resume_from:
        state = torch.load(attempt.resume_from / "state.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    parallel = nn.parallel.DistributedDataParallel(model) if ranks > 1 else model

    for step in range(done + 1, STEPS + 1):
        inputs, targets = (part[rank::ranks] for part in batch(step))
        # Gradients are averaged over ranks, whose shares of the batch may differ.
        loss = (parallel(inputs) - targets).square().sum() * ranks / GLOBAL_BATCH
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(STEP_SECONDS)
        if rank == 0:
            print(f"step {step} on {ranks} ranks: loss {loss.item():.4f}")

        request = attempt.poll(step, STEPS)
        if request.save:
            with attempt.checkpoint(f"step-{step}") as folder:
                if rank == 0:
                    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                    torch.save({**state, "step": step}, folder / "state.pt")
        if request.stop:
            return

    if rank == 0:
        print("weights", nn.utils.parameters_to_vector(model.parameters()).tolist())
    attempt.finish()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        train(dist.get_rank(), dist.get_world_size())
        dist.destroy_process_group()
    else:
        train(0, 1)
