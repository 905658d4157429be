"""A callback for Lightning's Trainer, whether that is `lightning` or `pytorch_lightning`."""

from __future__ import annotations

import importlib.util
import math
import sys
from typing import Any

from ._attempt import Attempt
from ._signals import leave_stops_to_polling

# Both may be installed, and each refuses the other's callbacks. The script's own is loaded.
if "lightning" not in sys.modules and (
    "pytorch_lightning" in sys.modules or importlib.util.find_spec("lightning") is None
):
    from pytorch_lightning import Callback
else:
    from lightning.pytorch import Callback

__all__ = ["GodwitCallback"]

_FILE = "model.ckpt"


class GodwitCallback(Callback):
    """Reports progress, saves when Godwit asks, and after a stop's save exits with status 0.

    Outside Godwit it does nothing.

        callback = GodwitCallback()
        trainer = Trainer(..., callbacks=[callback])
        trainer.fit(model, ckpt_path=callback.resume_from)
    """

    def __init__(self, attempt: Attempt | None = None) -> None:
        self._attempt = attempt or Attempt()

    @property
    def resume_from(self) -> str | None:
        """What to give `fit` as `ckpt_path`."""
        entry = self._attempt.resume_from
        if entry and (entry / _FILE).exists():
            return str(entry / _FILE)
        return str(entry) if entry else None

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self.resume_from and trainer.global_step == 0:
            raise RuntimeError(
                "this job has a checkpoint but is starting over; call "
                "trainer.fit(..., ckpt_path=callback.resume_from)"
            )
        self._step = trainer.global_step
        self._restore_signal = leave_stops_to_polling()
        # To find this, Lightning may set up the data loader, which all ranks must do together.
        total = trainer.estimated_stepping_batches if self._attempt.number else 0
        self._total = int(total) if 0 < total < math.inf else None

    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        # Gradients that are still being accumulated are in no checkpoint.
        if trainer.global_step == self._step:
            return
        self._step = trainer.global_step
        request = self._attempt.poll(self._step, self._total)
        if request.save:
            with self._attempt.checkpoint(f"step-{self._step}") as folder:
                trainer.save_checkpoint(folder / _FILE)
        # If `fit` returned, the script would go on to publish a half-trained model.
        if request.stop:
            raise SystemExit(0)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._restore_signal()
        self._attempt.finish()
