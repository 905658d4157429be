# A Lightning script on several ranks, with the godwit package's callback. Lightning needs the
# same number of ranks on each node.
name: lightning-gang
run: torchrun train_lightning_gang.py
workdir: .
nodes: 2
gpus_per_node: 1
checkpoint: true
