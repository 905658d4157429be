"""A Lightning script that saves in Godwit's folder, without the godwit package."""

import os
import time

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

OPTIONS = {"accelerator": "cpu", "max_steps": 300, "logger": False, "enable_progress_bar": False}


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, inputs: torch.Tensor) -> torch.Tensor:
        time.sleep(float(os.environ.get("STEP_SECONDS", "0.2")))
        self.print(f"step {self.global_step + 1}: bias {self.layer.bias.item()}")
        return (self.layer(inputs) - inputs.sum(dim=1, keepdim=True)).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(torch.randn(4096, 4), batch_size=8)


if __name__ == "__main__":
    saver = ModelCheckpoint(
        os.environ["GODWIT_CHECKPOINT_DIR"], every_n_train_steps=5, save_on_exception=True
    )
    trainer = lightning.Trainer(callbacks=[saver], **OPTIONS)
    trainer.fit(Model(), ckpt_path=os.environ["GODWIT_RESUME_FROM"] or None)
