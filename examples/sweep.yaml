# Eight tasks, four at a time, each fitting with its own learning rate.
name: sweep
array: 1-8%4
labels: {experiment: rates}
workdir: .
env: {STEPS: 20, STEP_SECONDS: 0}
run: LR=0.$GODWIT_ARRAY_INDEX python3 trainer.py
checkpoint: {grace: 30s}
