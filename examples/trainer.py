"""Fits a line by stochastic gradient descent, and follows the checkpoint contract.

However often it is moved, it ends with the same weights as a run that was never interrupted.
"""

from __future__ import annotations

import json
import os
import random
import time
from dataclasses import asdict, dataclass
from pathlib import Path

BATCH_SIZE = 32


@dataclass
class Model:
    """Everything that a later attempt needs in order to carry on."""

    step: int = 0
    slope: float = 0.0
    intercept: float = 0.0

    def train_step(self, rate: float) -> float:
        """Learns from one batch of noisy points on y = 3x - 1, and returns the loss."""
        # Seeding by step gives a resumed run the batches that the first would have had.
        draw = random.Random(self.step)
        xs = [draw.uniform(-1, 1) for _ in range(BATCH_SIZE)]
        errors = [self.slope * x + self.intercept - draw.gauss(3 * x - 1, 0.1) for x in xs]
        self.slope -= rate * 2 * sum(errors[i] * x for i, x in enumerate(xs)) / BATCH_SIZE
        self.intercept -= rate * 2 * sum(errors) / BATCH_SIZE
        self.step += 1
        return sum(error**2 for error in errors) / BATCH_SIZE


def restore() -> Model:
    """The last committed checkpoint, or a new model on a first start."""
    entry = os.environ["GODWIT_RESUME_FROM"]
    if not entry:
        return Model()
    model = Model(**json.loads(Path(entry, "model.json").read_text()))
    print(f"resumed after step {model.step}", flush=True)
    return model


def save(model: Model) -> None:
    """Writes a new entry in the checkpoint folder. DONE comes last, and says it is whole."""
    entry = Path(os.environ["GODWIT_CHECKPOINT_DIR"], f"step-{model.step}")
    if entry.exists():
        return
    entry.mkdir()
    (entry / "model.json").write_text(json.dumps(asdict(model)))
    (entry / "DONE").touch()
    print(f"saved after step {model.step}", flush=True)


def main() -> None:
    total = int(os.environ.get("STEPS", "100"))
    rate = float(os.environ.get("LR", "0.1"))
    pause = float(os.environ.get("STEP_SECONDS", "0.2"))
    control = Path(os.environ["GODWIT_CONTROL_DIR"])

    model = restore()
    while model.step < total:
        if (control / "stop").exists():
            save(model)
            return
        if (control / "save").exists():
            save(model)
            (control / "save").unlink()

        loss = model.train_step(rate)
        time.sleep(pause)  # Leaves time to reclaim the node by hand.
        print(f"step {model.step} of {total}: loss {loss:.4f}", flush=True)
        (control / "progress").write_text(json.dumps({"step": model.step, "total": total}))

    print(f"fitted y = {model.slope:.6f}x {model.intercept:+.6f} at rate {rate}", flush=True)
    # This exit is the real end, even if a stop was asked for during the last step.
    (control / "finished").touch()


if __name__ == "__main__":
    main()
