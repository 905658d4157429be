# A quarter of a card, so that four of these share one. In place of `gpus`, try
# `gpu_memory: 10Gi` for the smallest share that holds that much, or `mig: 1g.10gb` for a slice.
name: debug
run: echo "$GODWIT_GPU_FRACTION of $CUDA_VISIBLE_DEVICES, $GODWIT_GPU_ISOLATION"
gpus: 0.25
