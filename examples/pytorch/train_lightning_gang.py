"""The same model with the callback, which makes several ranks save at one step."""

import os

import lightning
from train_lightning import OPTIONS, Model

from godwit.lightning import GodwitCallback

callback = GodwitCallback()
trainer = lightning.Trainer(
    callbacks=[callback],
    strategy="ddp",
    num_nodes=int(os.environ["GODWIT_NUM_NODES"]),
    devices=int(os.environ["LOCAL_WORLD_SIZE"]),
    **OPTIONS,
)
trainer.fit(Model(), ckpt_path=callback.resume_from)
print("trained")
