"""A callback for Hugging Face's Trainer."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ._attempt import Attempt
from ._signals import leave_stops_to_polling

__all__ = ["GodwitCallback"]


class GodwitCallback(TrainerCallback):
    """Reports progress, saves when Godwit asks, and after a stop's save exits with status 0.

    Outside Godwit it does nothing.

        callback = GodwitCallback()
        trainer = Trainer(..., callbacks=[callback])
        trainer.train(resume_from_checkpoint=callback.resume_from)
    """

    def __init__(self, attempt: Attempt | None = None) -> None:
        self._attempt = attempt or Attempt()
        self._is_active = self._attempt.number is not None
        self._stopping = False

    @property
    def resume_from(self) -> str | None:
        """What to give `train` as `resume_from_checkpoint`."""
        entry = self._attempt.resume_from
        return str(entry) if entry else None

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self._is_active:
            return
        if self.resume_from and state.global_step == 0:
            raise RuntimeError(
                "this job has a checkpoint but is starting over; call "
                "trainer.train(resume_from_checkpoint=callback.resume_from)"
            )
        # Only while it trains, so that the final model goes where the script means it to.
        self._output_dir, args.output_dir = args.output_dir, str(self._attempt.checkpoint_dir)
        self._restore_signal = leave_stops_to_polling()
        self._find_best(state)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        request = self._attempt.poll(state.global_step, state.max_steps)
        self._stopping = request.stop
        if request.save:
            control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self._is_active:
            return
        self._attempt.complete(Path(args.output_dir, f"checkpoint-{state.global_step}"))
        # If `train` returned, the script would go on to publish a half-trained model.
        if self._stopping and not control.should_training_stop:
            raise SystemExit(0)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._is_active:
            args.output_dir = self._output_dir
            self._restore_signal()
            self._attempt.finish()

    def _find_best(self, state: Any) -> None:
        """The state names its best checkpoint by a path in the attempt that wrote it."""
        best, resumed = state.best_model_checkpoint, self._attempt.resume_from
        if not best or not resumed or Path(best).exists():
            return
        if Path(best).name == resumed.name:
            state.best_model_checkpoint = str(resumed)
        else:
            warnings.warn(f"{best} was not restored; the best is chosen anew", stacklevel=1)
            state.best_model_checkpoint = state.best_metric = state.best_global_step = None
