# The same in Python, fitting a line. The nodes need python3 and nothing else.
name: trainer-python
run: [python3, trainer.py]
workdir: .
gpus: 1
env: {STEPS: 100, LR: 0.1}
checkpoint: {grace: 30s}
