# Data-parallel PyTorch, on the CPU. The nodes need torch and the godwit package. While it runs, try:
#   godwit node preempt node-1 --in 1m
name: pytorch
run: torchrun train.py
workdir: .
gpus: 2..3
checkpoint: {every: 10s}
