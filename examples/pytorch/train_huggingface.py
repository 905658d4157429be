"""An ordinary Trainer script, which knows nothing of Godwit. It downloads nothing."""

import os
import time
from typing import Any

import torch
import transformers


class Narrator(transformers.TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        time.sleep(float(os.environ.get("STEP_SECONDS", "0.2")))
        if state.is_world_process_zero:
            total = sum(weight.abs().sum().item() for weight in kwargs["model"].parameters())
            print(f"step {state.global_step}: size of the weights {total}")


def make_trainer() -> transformers.Trainer:
    parser = transformers.HfArgumentParser(transformers.TrainingArguments)
    parser.set_defaults(use_cpu=True, disable_tqdm=True, max_steps=300, save_total_limit=1)
    (args,) = parser.parse_args_into_dataclasses()
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    # A signal may cause a save in the middle of a step, after dropout has drawn its numbers.
    config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = 0.0
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32, (256, 8))]
    model = transformers.GPT2LMHeadModel(config)
    return transformers.Trainer(model, args, train_dataset=texts, callbacks=[Narrator()])


if __name__ == "__main__":
    trainer = make_trainer()
    trainer.train(resume_from_checkpoint=trainer.args.resume_from_checkpoint or None)
