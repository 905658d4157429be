# A Lightning script in one process.
name: lightning
run: python train_lightning.py
workdir: .
checkpoint: lightning
