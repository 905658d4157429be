# torch.distributed.checkpoint. The script never looks for a stop, so its grace is short.
name: dcp
run: torchrun train_dcp.py
workdir: .
gpus: 2
checkpoint: {preset: dcp, grace: 2s}
