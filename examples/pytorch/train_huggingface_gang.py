"""The same Trainer with the callback, which makes several ranks save at one step."""

from train_huggingface import make_trainer

from godwit.huggingface import GodwitCallback

trainer, callback = make_trainer(), GodwitCallback()
trainer.add_callback(callback)
trainer.train(resume_from_checkpoint=callback.resume_from)
print(f"trained; the model would go to {trainer.args.output_dir}")
