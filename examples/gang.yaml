# The command runs once on each node. Both start together, or neither does.
name: gang
nodes: 2
gpus_per_node: 8
time_limit: 5m
run: |
  echo "rank $GODWIT_NODE_RANK of $GODWIT_NUM_NODES has $GODWIT_GPUS of $GODWIT_TOTAL_GPUS GPUs"
  echo "torchrun would meet the others at $MASTER_ADDR:$MASTER_PORT"
