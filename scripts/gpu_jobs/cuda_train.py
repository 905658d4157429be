"""Trains a transformer of 25 million weights under torchrun, with NCCL, for $STEPS steps.

Its kernels are deterministic, and its data and dropout come from the GPU's random generator, which
is saved too. So it ends with the very same weights however often it is resumed.
"""

import hashlib
import os

import torch
import torch.distributed as dist
from torch import nn
from voice import say

import godwit

STEPS = int(os.environ["STEPS"])
# How far each attempt gets before the check disturbs it.
WARM_STEPS = 20
WIDTH, LAYERS, BATCH, TOKENS = 1024, 2, 16, 256


def transformer() -> nn.Module:
    def layer() -> nn.Module:
        return nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True, norm_first=True)

    return nn.Sequential(*(layer() for _ in range(LAYERS))).cuda()


def train() -> None:
    model = transformer()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    attempt, done = godwit.Attempt(), 0
    if attempt.resume_from:
        state = torch.load(attempt.resume_from / "state.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.cuda.set_rng_state(state["random"])
        done = state["step"]
    parallel = nn.parallel.DistributedDataParallel(model)

    for step in range(done + 1, STEPS + 1):
        inputs = torch.randn(BATCH, TOKENS, WIDTH, device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss = (parallel(inputs) - inputs.sin()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == done + 1:
            say("stepping", after=done, loss=loss.item())
        if step == done + WARM_STEPS:
            say("warm", step=step, loss=loss.item())

        request = attempt.poll(step, STEPS)
        if request.save:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            state |= {"random": torch.cuda.get_rng_state(), "step": step}
            with attempt.checkpoint(f"step-{step}") as folder:
                torch.save(state, folder / "state.pt")
            say("saved", step=step)
        if request.stop:
            return

    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()
    say("done", loss=loss.item(), weights=hashlib.sha256(weights).hexdigest())
    attempt.finish()


if __name__ == "__main__":
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    train()
    dist.destroy_process_group()
