# A job that survives the loss of its node. While it runs, try: godwit node preempt NODE --in 30s
name: trainer
run: sh trainer.sh
workdir: .
gpus: 1
env: {STEPS: 50}
checkpoint: {grace: 30s}
