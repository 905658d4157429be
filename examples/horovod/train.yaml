# Elastic Horovod: nodes join and leave while the job runs. See docs/horovod.md.
name: horovod
run: horovodrun $GODWIT_HOROVOD_FLAGS python train_horovod.py
run_on: first
resize: live
nodes: 1..3
gpus_per_node: 1
workdir: .
checkpoint: true
