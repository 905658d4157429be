"""Saves with torch.distributed.checkpoint, on a schedule of its own, without the godwit package."""

import os
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn

STEPS = int(os.environ.get("STEPS", "300"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.1"))
SAVE_EVERY = int(os.environ.get("SAVE_EVERY", "50"))

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
# These tensors are the model's own, so saving and loading need no copies.
state = {"model": model.module.state_dict(), "step": 0}
if os.environ["GODWIT_RESUME_FROM"]:
    dcp.load(state, checkpoint_id=os.environ["GODWIT_RESUME_FROM"])

for step in range(state["step"] + 1, STEPS + 1):
    inputs = torch.randn(8, 4, generator=torch.Generator().manual_seed(step))
    model.zero_grad()
    (model(inputs) - inputs.sum(dim=1, keepdim=True)).square().mean().backward()
    for weight in model.parameters():
        weight.data -= 0.001 * weight.grad
    time.sleep(STEP_SECONDS)
    if dist.get_rank() == 0:
        print(f"step {step}: bias {model.module.bias.item()}")
    if step % SAVE_EVERY == 0:
        state["step"] = step
        dcp.save(state, checkpoint_id=f"{os.environ['GODWIT_CHECKPOINT_DIR']}/step-{step}")
dist.destroy_process_group()
